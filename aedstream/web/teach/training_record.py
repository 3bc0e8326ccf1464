"""What a retraining learnt from, and how well. The model carries it, so it goes where that goes."""

import hashlib
from typing import Literal

import msgspec

from ...labels.spans import label_key
from ...model.model import Model

# The record's key in a model's about.
RECORD = "record of the page's training"
Stage = Literal["reading", "learning", "checking", "switching"]
# The training process writes this before the name of each stage that it reaches.
STAGE_PREFIX = "stage: "


class Explanation(msgspec.Struct):
    """Sentences about one label's result."""

    findings: list[str]
    advice: list[str]


class Record(msgspec.Struct, kw_only=True):
    """trained_s is Unix time, and explanations are by digest_of their label.

    It names no label that the user taught, so none is left here when one is deleted.
    """

    version: Literal[1]
    trained_s: float
    example_keys: list[str]
    explanations: dict[str, Explanation]


def digest_of(label: str) -> str:
    return hashlib.sha256(label_key(label).encode(errors="replace")).hexdigest()[:12]


def record_of(model: Model) -> Record | None:
    """None unless the page made the model, in a version that keeps this record."""
    try:
        return msgspec.json.decode(model.about.get(RECORD, ""), type=Record)
    except msgspec.DecodeError:
        return None
