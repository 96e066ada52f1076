"""Attribute values, which shops spell loosely."""

from typing import Any


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def text_of(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def key_of(value: Any) -> str:
    """Equal for values that mean the same: "Tea" and "tea ", 42 and "42"."""
    return text_of(value).strip().casefold()


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
