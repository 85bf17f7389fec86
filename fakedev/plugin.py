"""Devices as plug-ins: how one is described, found by name, and given its options."""

import difflib
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from typing import Any

from fakedev.errors import FakedevError

ENTRY_POINT_GROUP = "fakedev.devices"


@dataclass(frozen=True)
class Device:
    """A kind of device. An entry point in the group `fakedev.devices` names one of these."""

    probe: Callable[..., None]
    """Adds one device to the Kernel that is its first argument. The variant and the options come as keywords."""
    variants: tuple[str, ...] = ()
    """If there are any, the first is the default and `probe` gets `variant=`."""
    options: Mapping[str, Callable[[str], Any]] = field(default_factory=dict)
    """For each option, the function that reads its text or raises ValueError. Defaults belong in `probe`."""


def parse_device(spec: str) -> tuple[Device, dict[str, Any]]:
    """The device that NAME[:VARIANT][,key=value...] names, and the keywords for its `probe`."""
    head, *settings = (part.strip() for part in spec.split(","))
    name, _, variant = head.partition(":")
    installed = entry_points(group=ENTRY_POINT_GROUP)
    if name not in installed.names:
        raise FakedevError(unknown("device", name, installed.names))
    try:
        device: Device = installed[name].load()
    except Exception as error:
        raise FakedevError(f"the plug-in for device {name} does not load: {error!r}") from error

    keywords: dict[str, Any] = {}
    if variant and variant not in device.variants:
        raise FakedevError(unknown(f"{name} variant", variant, device.variants))
    if device.variants:
        keywords["variant"] = variant or device.variants[0]
    for setting in filter(None, settings):
        key, _, text = (part.strip() for part in setting.partition("="))
        if key not in device.options:
            raise FakedevError(unknown(f"{name} option", key, device.options))
        try:
            keywords[key] = device.options[key](text)
        except ValueError as error:
            raise FakedevError(f"{name} option {key}={text!r}: {error}") from None
    return device, keywords


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """The message for a name that is not among the known ones, with the nearest that is."""
    names = sorted(known)
    if not names:
        return f"unknown {what} {name!r}: there are none"
    nearest = difflib.get_close_matches(name.lower(), names, n=1)
    hint = f"did you mean {nearest[0]}? " if nearest else ""
    return f"unknown {what} {name!r}: {hint}{'The' if hint else 'the'} choices are {', '.join(names)}"


def one_of(**meanings: Any) -> Callable[[str], Any]:
    """An option reader for a fixed set of words."""

    def read(text: str) -> Any:
        if text.lower() not in meanings:
            raise ValueError(f"expected {' or '.join(meanings)}")
        return meanings[text.lower()]

    return read


def integer(text: str) -> int:
    """An option reader for a whole number, in decimal or with 0x."""
    try:
        return int(text, 16 if text.lower().startswith("0x") else 10)
    except ValueError:
        raise ValueError("expected a whole number") from None


def byte_size(text: str) -> int:
    """An option reader for 4096, 0x1000, 64K, 16MiB or 1G."""
    found = re.fullmatch(r"(0x[0-9a-f]+|\d+) ?(?:([kmg])i?)?b?", text.lower())
    if not found or not (size := integer(found[1]) << 10 * " kmg".index(found[2] or " ")):
        raise ValueError("expected a size above zero, such as 4096, 64K, 16M or 1G")
    return size
