"""A bound on what is remembered of jobs that have gone."""

from collections import OrderedDict
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")

_KEPT = 8192


def remember(recent: OrderedDict[K, V], key: K, default: V) -> V:
    """Like `setdefault`, but beyond the bound the key that was least recently used is forgotten."""
    value = recent.setdefault(key, default)
    recent.move_to_end(key)
    if len(recent) > _KEPT:
        recent.popitem(last=False)
    return value
