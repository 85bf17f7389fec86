"""Columns of text."""

from collections.abc import Iterator, Sequence


def columns(rows: Sequence[Sequence[object]], align: str) -> Iterator[str]:
    """`align` has < or > for each column. A column that is empty under its heading is left out."""
    cells = [list(map(str, row)) for row in rows]
    used = [index for index in range(len(align)) if any(row[index] for row in cells[1:])]
    widths = {index: max(len(row[index]) for row in cells) for index in used}
    for row in cells:
        yield "  ".join(f"{row[index]:{align[index]}{widths[index]}}" for index in used).rstrip()
