"""Deletes events or a range of time, with their clips and examples."""

import sqlite3
from contextlib import closing
from pathlib import Path

from ..store import erasing
from ..store.database import connect_to_any_format
from ..store.guest import Guest
from ..store.selection import Selection, count_events, count_own_clips, neighbours
from . import example_files
from .examples import note_what_was_learnt
from .outcome import Outcome, deleting_from


def preview_events(store: Path, selection: Selection) -> Outcome:
    outcome = Outcome()
    with closing(connect_to_any_format(store)) as database:
        add_selected(outcome, database, store, selection)
    note_what_was_learnt(outcome, store)
    return outcome


def delete_events(store: Path, selection: Selection) -> Outcome:
    outcome = Outcome()
    with deleting_from(store, outcome) as guest:
        erase_selected(outcome, guest, selection)
        note_what_was_learnt(outcome, store)
    return outcome


def add_selected(
    outcome: Outcome, database: sqlite3.Connection, store: Path, selection: Selection
) -> None:
    outcome.n_events += count_events(database, selection)
    outcome.n_clips += count_own_clips(database, store, selection)
    outcome.n_clips += len(neighbours(database, store, selection))
    examples = example_files.selected(database, store, selection)
    outcome.examples = sorted({*outcome.examples, *examples})


def erase_selected(outcome: Outcome, guest: Guest, selection: Selection) -> None:
    add_selected(outcome, guest.database, guest.folder, selection)
    # Examples go first, because after an interruption only their events could find them.
    example_files.remove(guest.folder, outcome.examples)
    erasing.erase(guest, selection)
