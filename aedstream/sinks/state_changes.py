"""Picks out the changes of a source's state that are worth telling."""

from dataclasses import dataclass
from math import inf

from ..messages.events import State

# Silences closer together than this are a noise gate's. It is longer than a pause in speech.
STEADY_S = 30.0


@dataclass
class _History:
    told: State | None = None
    last_silent_s: float = -inf
    is_gated: bool = False


class StateChanges:
    """Bad news is told at once. A gated source is "listening" again only once it has stayed so."""

    def __init__(self) -> None:
        self._sources: dict[str, _History] = {}

    def is_news(self, source: str, state: State, now_s: float) -> bool:
        """Call this with every status, since a change that was held back is news later."""
        history = self._sources.setdefault(source, _History())
        was_just_silent = now_s - history.last_silent_s < STEADY_S
        if state == "silent":
            if history.told != "silent":
                history.is_gated = was_just_silent
            history.last_silent_s = now_s
        is_waking = history.told == "silent" and state == "listening"
        if state == history.told or (is_waking and history.is_gated and was_just_silent):
            return False
        history.told = state
        return True
