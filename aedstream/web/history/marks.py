"""Marks an event right or wrong, and saves it as an example where training can use one."""

import sqlite3
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from ...errors import AedstreamError
from ...labels.dataset import folder_for
from ...messages.ranks import name_of
from ...reports.spelling import respelled
from ...store import clips
from ...store.history import History
from ..bodies import VerdictBody
from ..corrections import Corrections


class ModelLabels(NamedTuple):
    """Of every source's model. Those in fixed are found by patterns, which cannot learn."""

    known: Collection[str]
    fixed: Collection[str]


class Marked(NamedTuple):
    """verdict is as the store keeps it, and note says what came of it."""

    verdict: str | None
    note: str


def mark(folder: Path, event: sqlite3.Row, body: VerdictBody, labels: ModelLabels) -> Marked:
    if event["offset"] is None:
        raise AedstreamError("that sound has not ended yet; mark it once it has")
    corrections = Corrections(folder)
    verdict = body.verdict
    label = None
    if verdict == "wrong" and body.label:
        folder_for(corrections.folder, body.label)  # it refuses what cannot be a label
        label = respelled(body.label, {*labels.known, event["label"]}) or body.label.strip()
    if label == event["label"]:
        verdict, label = "right", None

    if event["label"] in labels.fixed:
        # An earlier version may have saved examples of it, which this removes.
        corrections.set_verdict(event, None, None)
    else:
        corrections.set_verdict(event, verdict, None if label in labels.fixed else label)
    stored = f"wrong: {label}" if label else verdict
    History(folder).set_verdict(event["number"], stored)

    if verdict is None:
        return Marked(None, "The mark is taken back.")
    if label:
        outcome = f"It now counts as {name_of(label)}."
    elif verdict == "wrong":
        outcome = "Marked wrong, so it is no longer counted."
    else:
        outcome = "Marked right."
    return Marked(stored, f"{outcome} {_what_is_learnt(folder, event, label, labels)}")


def _what_is_learnt(
    folder: Path, event: sqlite3.Row, label: str | None, labels: ModelLabels
) -> str:
    detected = name_of(event["label"])
    if event["label"] in labels.fixed:
        return f"{detected} is found by a fixed rule, which does not learn."
    if not clips.find(folder, event):
        return "It has no audio, so there is nothing to learn from."
    if label and label in labels.fixed:
        return f"That has a fixed rule, so training learns only that it was not {detected}."
    return "Train in the Teach view to learn from it."
