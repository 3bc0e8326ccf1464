"""Deletes single examples."""

from collections.abc import Iterable
from pathlib import Path

from ..errors import AedstreamError
from ..sources.files import is_audio
from ..store import models
from ..store.clips import is_plain_name
from ..store.past_events import CORRECTIONS
from . import example_files
from .outcome import Outcome, deleting_from


def find_example(store: Path, folder_name: str, name: str) -> Path | None:
    if not (is_plain_name(folder_name) and is_plain_name(name) and is_audio(Path(name))):
        raise AedstreamError("an example is an audio file in one of the folders in corrections")
    folder = store / CORRECTIONS / folder_name
    if folder.is_symlink():
        raise AedstreamError(
            f"{folder_name} is a link to a folder outside the store; delete the file there"
        )
    return folder / name if (folder / name).is_file() else None


def preview_examples(store: Path, paths: Iterable[Path]) -> Outcome:
    outcome = Outcome(examples=sorted(set(paths)))
    note_what_was_learnt(outcome, store)
    return outcome


def delete_examples(store: Path, paths: Iterable[Path]) -> Outcome:
    """paths are those that find_example gave."""
    outcome = preview_examples(store, paths)
    with deleting_from(store, outcome):
        example_files.remove(store, outcome.examples)
    return outcome


def note_what_was_learnt(outcome: Outcome, store: Path) -> None:
    if outcome.examples and any(models.families(store)):
        outcome.notes.append(
            "The model keeps whatever it learnt from a deleted example until the next retraining."
        )
