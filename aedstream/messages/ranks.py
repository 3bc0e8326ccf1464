"""How much each label matters to a household, and what it is called, on a phone or the page."""

import re
from enum import IntEnum

from .events import WARNINGS


class Rank(IntEnum):
    """Lower comes first. ATTENTION is for visitors, cries and the like."""

    WARNING = 0
    ATTENTION = 1
    EVERYDAY = 2


_ATTENTION = frozenset({"baby_cry", "glass_break", "low_battery", "phone_ring", "siren"})
# These words also rank taught labels, such as front_bell.
_VISITOR_WORDS = frozenset(
    {"bell", "buzzer", "cry", "door", "doorbell", "gate", "intercom", "knock", "ringtone"}
)
# Each of these says more about an alarm than those before it, and raises the first too.
_VAGUE_TO_EXACT = ("alarm", "smoke_alarm", "co_alarm")
_NAMES = {
    "baby_cry": "Crying baby",
    "cat_meow": "Meowing cat",
    "co_alarm": "Carbon monoxide alarm",
    "dog_bark": "Barking dog",
    "glass_break": "Breaking glass",
    "low_battery": "Low-battery chirp",
    "phone_ring": "Ringing phone",
    "sound": "Unnamed sound",
}


def rank_of(label: str) -> Rank:
    """A taught label whose last word is alarm, such as gas_alarm, is a warning."""
    words = re.split(r"[\s_-]+", label.casefold())
    key = "_".join(words)
    if key in WARNINGS or words[-1] == "alarm":
        return Rank.WARNING
    if key in _ATTENTION or not _VISITOR_WORDS.isdisjoint(words):
        return Rank.ATTENTION
    return Rank.EVERYDAY


def is_warning(label: str) -> bool:
    return rank_of(label) is Rank.WARNING


def family_of(label: str) -> str:
    """The labels that one alarm may raise have one family."""
    return _VAGUE_TO_EXACT[0] if label in _VAGUE_TO_EXACT else label


def exactness(label: str) -> int:
    return _VAGUE_TO_EXACT.index(label) if label in _VAGUE_TO_EXACT else 0


def name_of(label: str) -> str:
    """In words, as a sentence would begin."""
    name = _NAMES.get(label) or label.replace("_", " ")
    return name[:1].upper() + name[1:]
