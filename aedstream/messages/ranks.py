"""How much each label matters to a household. Notifications and the page share this ranking."""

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
_VISITOR_WORDS = frozenset({"bell", "buzzer", "doorbell", "intercom", "knock"})


def rank_of(label: str) -> Rank:
    """A taught label whose last word is alarm, such as gas_alarm, is a warning."""
    words = re.split(r"[\s_-]+", label.casefold())
    key = "_".join(words)
    if key in WARNINGS or words[-1] == "alarm":
        return Rank.WARNING
    if key in _ATTENTION or not _VISITOR_WORDS.isdisjoint(words):
        return Rank.ATTENTION
    return Rank.EVERYDAY
