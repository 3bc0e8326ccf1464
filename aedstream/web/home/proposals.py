"""What the daemon and its tuning process tell each other: a task, audio, and then a proposal."""

import struct

from msgspec import Struct

from ...daemon.settings import PerLabel

# Before each piece of float32 audio: the number of its unbroken stretch, its rate, and its size.
PIECE_HEADER = struct.Struct("<III")


class Task(Struct, frozen=True, kw_only=True):
    """A source's model and settings, as listening begins."""

    source: str
    store: str
    model: str
    labels: tuple[str, ...]
    sensitivity: dict[str, float]
    merge_gap_s: PerLabel | None


class LabelChange(Struct, frozen=True, kw_only=True):
    """sensitivity is None to turn it off. At its limit, tune would have made it stricter still.

    Each pair is before and after: the false alarms, and how many of the user's examples are found.
    usual_recall_ratio is what the change would do to a typical label's recall.
    """

    label: str
    sensitivity: float | None
    is_at_limit: bool
    n_false: tuple[int, int]
    usual_recall_ratio: float
    n_examples: int
    n_found: tuple[int, int]


class Proposal(Struct, frozen=True, kw_only=True):
    """The fields after changes are as in tune's Outcome, with times in seconds."""

    changes: list[LabelChange]
    heard_s: float
    needed_s: float
    wanted_per_day: float
    n_false: tuple[int, int]
    is_met: bool
    raised_and_kept: list[str]
    raised_though_tuned: list[str]
