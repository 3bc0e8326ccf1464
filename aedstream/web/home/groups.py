"""The groups that discover found in a store. They only refer to its events, and hold no audio."""

import sqlite3
from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ...store.past_events import example_name_for

# Two groups are one if they share this much of the smaller.
_SHARED = 0.5
Events = Mapping[int, sqlite3.Row]


class Sound(Struct, frozen=True, array_like=True):
    """number, run and id are its event's. The times are from the start of that event's clip."""

    number: int
    run: str
    id: int
    onset_s: float
    offset_s: float

    @property
    def example_name(self) -> str:
        return example_name_for(self.run, self.id)

    def is_in(self, events: Events) -> bool:
        """A number can come round again in a restored database."""
        event = events.get(self.number)
        return event is not None and (event["run"], event["id"]) == (self.run, self.id)


class Group(Struct, frozen=True, kw_only=True):
    """typical are among sounds, and from different events.

    A group that was named has a label, which may be a denial, and the names of the examples that
    were saved in a folder of the corrections.
    """

    id: str
    heard_as: str | None
    sounds: list[Sound]
    typical: list[Sound]
    is_ignored: bool = False
    label: str | None = None
    folder: str = ""
    examples: list[str] = []

    @property
    def is_answered(self) -> bool:
        return self.is_ignored or self.label is not None

    def unanswered(self) -> "Group":
        return replace(self, is_ignored=False, label=None, folder="", examples=[])


class Findings(Struct, frozen=True, kw_only=True):
    """searched_at is the Unix time of the last search, which heard n_clips."""

    version: Literal[1] = 1
    searched_at: float | None = None
    n_clips: int = 0
    groups: list[Group] = []


def still_in(events: Events, groups: Sequence[Group]) -> list[Group]:
    """Without the sounds that have been deleted or have expired, and the groups that this ends."""
    kept = []
    for group in groups:
        sounds = [sound for sound in group.sounds if sound.is_in(events)]
        typical = [sound for sound in group.typical if sound.is_in(events)]
        if typical or (sounds and group.is_answered):
            kept.append(replace(group, sounds=sounds, typical=typical))
    return kept


def _is_same(first: Group, second: Group) -> bool:
    n_shared = len(set(first.sounds) & set(second.sounds))
    return n_shared >= _SHARED * min(len(first.sounds), len(second.sounds))


def with_answers_of(earlier: Sequence[Group], found: Sequence[Group]) -> list[Group]:
    """The groups that were named or ignored stay, and take in the new ones that are the same.

    Any other that is found again keeps its id, so that a page can still answer it.
    """
    answered = {group.id: group for group in earlier if group.is_answered}
    unanswered: dict[str, Group] = {}
    for new in found:
        old = next((group for group in [*answered.values(), *earlier] if _is_same(group, new)), new)
        if old.is_answered:
            grown = answered[old.id]
            sounds = list(dict.fromkeys(grown.sounds + new.sounds))
            answered[old.id] = replace(grown, sounds=sounds, typical=grown.typical or new.typical)
        else:
            group_id = new.id if old.id in unanswered else old.id
            unanswered[group_id] = replace(new, id=group_id)
    return [*unanswered.values(), *answered.values()]
