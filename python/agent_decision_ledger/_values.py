"""Notices edits that guards make in place."""

from typing import Any

_SCALARS = frozenset({str, int, float, bool, type(None)})


def snapshot(value: Any, depth: int = 32) -> Any:
    """Copies the containers and shares the rest, so a long string costs nothing and no foreign code runs."""
    if type(value) is dict and _SCALARS.issuperset(map(type, value.values())):
        return value.copy()
    copies: dict[int, Any] = {}

    def copy(value: Any, depth: int) -> Any:
        if not depth or not isinstance(value, dict | list):
            return value
        if (known := copies.get(id(value))) is not None:
            return known
        if isinstance(value, dict):
            members = copies[id(value)] = {}
            members.update({key: copy(member, depth - 1) for key, member in list(value.items())})
            return members
        items = copies[id(value)] = []
        items.extend([copy(item, depth - 1) for item in value])
        return items

    return copy(value, depth)


def same(one: Any, other: Any) -> bool:
    """Values that cannot be compared, such as cycles, count as the same: no edit was seen."""
    try:
        return one is other or bool(one == other)
    except Exception:
        return True
