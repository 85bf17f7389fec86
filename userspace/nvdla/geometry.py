"""Arithmetic on sizes."""


def ceil_div(value: int, step: int) -> int:
    return -(-value // step)
