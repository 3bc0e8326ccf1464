"""What a retraining learnt from, and how well. The model carries it, so it goes where that goes."""

from typing import Literal

import msgspec

from ..model.model import Model

# The record's key in a model's about.
RECORD = "record of the page's training"
Stage = Literal["reading", "learning", "checking", "switching"]
# The training process writes this before the name of each stage that it reaches.
STAGE_PREFIX = "stage: "


class Result(msgspec.Struct, kw_only=True):
    """before and after count the folder's clips that raise its label.

    expected is the share of new sounds that should be found, or for mistakes, silenced.
    """

    folder: str
    clips: int
    before: int
    after: int
    is_template: bool = False
    expected: float | None = None
    false_alarms_per_hour: tuple[int, int] | None = None
    advice: str = ""


class Record(msgspec.Struct, kw_only=True):
    """trained_s is Unix time."""

    version: Literal[1]
    trained_s: float
    example_keys: list[str]
    results: list[Result]


def record_of(model: Model) -> Record | None:
    """None unless the page made the model, in a version that keeps this record."""
    try:
        return msgspec.json.decode(model.about.get(RECORD, ""), type=Record)
    except msgspec.DecodeError:
        return None
