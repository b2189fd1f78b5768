"""JSON from outside."""

import json
from typing import TypeAlias

Value: TypeAlias = "dict[str, Value] | list[Value] | str | int | float | bool | None"

_decode = json.JSONDecoder().raw_decode


def read_object(data: bytes) -> dict[str, Value]:
    """Returns the object in data, or an empty one if it holds anything else."""
    try:
        text = data.decode().strip()
        value, end = _decode(text)
    except (ValueError, RecursionError):
        return {}
    return value if end == len(text) and isinstance(value, dict) else {}
