"""NVDLA's two register maps: "full" for nv_full, "small" for nv_small and nv_large. The facts are in registers.txt."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from kdrv.abi.registers import Field, Register, RegisterMap

_MAPS = ("full", "small")
_FIELD = re.compile(r"(?P<name>\w+?)(?:(?P<first>\d+)\.\.(?P<last>\d+))?:(?P<places>[\d+|]+)(?:\((?P<values>.*)\))?")


@cache
def register_map(name: str) -> RegisterMap:
    """The map that `Config.register_map` names."""
    return RegisterMap(_registers(_MAPS.index(name)))


def _registers(column: int) -> Iterator[Register]:
    text = Path(__file__).with_suffix(".txt").read_text()
    unit, base = "", "-"
    for line in text.replace("\n    ", " ").splitlines():
        match line.split():
            case ["#", *_] | []:
                pass
            case ["unit", unit, *bases]:
                base = bases[column]
            case [offset, name, *fields] if base != "-":
                parsed = (field for token in fields for field in _fields(token, column))
                yield Register(unit, name, int(base, 16) + int(offset, 16), parsed)


def _fields(token: str, column: int) -> Iterator[Field]:
    found = _FIELD.fullmatch(token)
    assert found, token
    places = found["places"].split("|")
    shift, _, bits = places[column % len(places)].partition("+")
    if found["first"]:
        for step, number in enumerate(range(int(found["first"]), int(found["last"]) + 1)):
            yield Field(f"{found['name']}{number}", int(shift) + step, 1)
        return
    named = (value.partition("=") for value in found["values"].split(",")) if found["values"] else ()
    values = {name: int(number or position) for position, (name, _, number) in enumerate(named)}
    yield Field(found["name"], int(shift), int(bits or 1), values)
