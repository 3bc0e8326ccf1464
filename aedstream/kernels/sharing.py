"""Tables that all of a model's streams share, so that each further stream costs only its state."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

Tables = TypeVar("Tables")


def shared(build: Callable[..., Tables]) -> Callable[..., Tables]:
    """Remember build's results for as long as its first argument lives."""
    built: WeakKeyDictionary[Any, dict[Any, Tables]] = WeakKeyDictionary()

    @wraps(build)
    def get(owner: Any, *settings: Any) -> Tables:
        known = built.setdefault(owner, {})
        if settings not in known:
            known[settings] = build(owner, *settings)
        return known[settings]

    return get
