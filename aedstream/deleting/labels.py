"""Deletes a taught label: its examples, and its place in every retrained model.

The label is cut out of the latest model instead of training a new one. That takes a moment, cannot
fail for want of examples, and leaves every other label and correction exactly as it was.
"""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from ..errors import AedstreamError
from ..labels.spans import label_key
from ..model.file import load_model
from ..model.model import Model
from ..store import deleted_labels, erasing, models
from ..store.database import as_storable, connect_to_any_format
from ..store.models import RetrainedModels, taught_labels
from ..store.selection import Selection
from . import example_files
from .events import add_selected, erase_selected
from .examples import note_what_was_learnt
from .outcome import Outcome, deleting_from
from .untaught import without_label


class _Holder(NamedTuple):
    """A model's file that has the label, spelled as it is there."""

    path: Path
    label: str
    is_latest: bool
    is_by_templates: bool


def _own_labels(store: Path, path: Path, model: Model) -> list[str]:
    """A taught label that the built-in model has since gained is no longer the user's alone."""
    if path.parent != RetrainedModels(store, None).folder():
        return list(taught_labels(model))
    built_in = load_model().labels
    return [label for label in taught_labels(model) if label not in built_in]


def _taught(store: Path) -> list[_Holder]:
    """Every taught label of every model. Each folder's latest model comes after its others."""
    holders = []
    for family in models.families(store):
        for path in family:
            try:
                model = load_model(path)
            except AedstreamError:
                continue  # it is damaged, and never used
            is_latest = path == family[-1] and not models.is_undone(path)
            for label in _own_labels(store, path, model):
                holders.append(_Holder(path, label, is_latest, label in model.template_labels))
    return holders


def _holders_of(store: Path, label: str) -> list[_Holder]:
    return [holder for holder in _taught(store) if label_key(holder.label) == label_key(label)]


def known_labels(store: Path) -> set[str]:
    """Those that have examples, or that a model was taught."""
    labels = set(map(example_files.label_of, example_files.folders(store)))
    return labels | {holder.label for holder in _taught(store)}


def _examples_of(store: Path, label: str) -> list[Path]:
    own = [each for each in example_files.folders(store) if example_files.is_about(each, [label])]
    return [path for folder in own for path in example_files.all_within(folder)]


def _events_of(label: str, holders: list[_Holder]) -> Selection:
    spellings = {label, *(holder.label for holder in holders)}
    return Selection(labels=tuple(map(as_storable, spellings)))


def preview_label(store: Path, label: str, *, with_events: bool) -> Outcome:
    holders = _holders_of(store, label)
    outcome = Outcome(examples=_examples_of(store, label), n_models=len(holders))
    if with_events:
        with closing(connect_to_any_format(store)) as database:
            add_selected(outcome, database, store, _events_of(label, holders))
    if not holders:
        note_what_was_learnt(outcome, store)
    return outcome


def delete_label(
    store: Path, label: str, *, with_events: bool, reload: Callable[[], None] = lambda: None
) -> Outcome:
    """reload is called once the models have changed. After an interruption, call this again."""
    outcome = Outcome()
    with deleting_from(store, outcome) as guest:
        outcome.examples = _examples_of(store, label)
        example_files.remove(store, outcome.examples)
        # From here on, no training can add a model that has the label.
        if outcome.examples:
            models.outdate_trainings(store)
        holders = _holders_of(store, label)
        outcome.n_models = len(holders)
        if holders:
            _remove_from_models(store, holders, outcome)
            reload()
        else:
            note_what_was_learnt(outcome, store)
        if with_events:
            selection = _events_of(label, holders)
            erase_selected(outcome, guest, selection)
            for spelling in selection.labels:
                if deleted_labels.holds(store, spelling):
                    erasing.erase_name(guest, spelling)
    return outcome


def _remove_from_models(store: Path, holders: list[_Holder], outcome: Outcome) -> None:
    has_examples = any(map(example_files.all_within, example_files.folders(store)))
    has_traces = False
    for holder in holders:
        # First, so that a daemon whose settings name the label can start at any moment.
        deleted_labels.add(store, holder.label)
        if not holder.is_latest:
            models.remove(holder.path)
            continue
        rest = without_label(load_model(holder.path), holder.label)
        if taught_labels(rest) or has_examples:
            models.supersede(holder.path, rest, has_traces=not holder.is_by_templates)
            has_traces |= not holder.is_by_templates
        else:
            models.remove(holder.path)
    # Again, to tell a running daemon that the models are ready.
    deleted_labels.add(store, holders[-1].label)
    if has_traces:
        outcome.notes.append(
            "The sound is no longer listened for. It was learnt together with your other examples,"
            " so the model keeps traces of it until the next retraining."
        )
