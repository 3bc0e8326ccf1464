"""delete: checks each sort of selection against the store, and says what it takes."""

import logging
import os
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import datetime, tzinfo
from functools import partial
from itertools import islice
from math import inf
from pathlib import Path
from typing import NamedTuple

from ..deleting.events import delete_events, preview_events
from ..deleting.examples import delete_examples, find_example, preview_examples
from ..deleting.labels import delete_label, known_labels, preview_label
from ..deleting.outcome import Outcome
from ..errors import AedstreamError
from ..reports.periods import WHOLE_DAY, parse_bound
from ..reports.spelling import respelled
from ..sinks.terminal import printable
from ..store import deleted_labels
from ..store.database import connect_to_any_format
from ..store.past_events import CORRECTIONS
from ..store.selection import Selection, list_events
from ..store.totals import snapshot_of
from ..text_tables import print_table
from .listening import counted

log = logging.getLogger(__name__)


class Deletion(NamedTuple):
    """subject says in words what was chosen. selection is of the events to list."""

    preview: Outcome
    carry_out: Callable[[], Outcome]
    subject: str = ""
    selection: Selection | None = None


def _of_selection(store: Path, selection: Selection, subject: str = "") -> Deletion:
    preview = preview_events(store, selection)
    return Deletion(preview, partial(delete_events, store, selection), subject, selection)


def of_events(store: Path, numbers: Sequence[int]) -> Deletion:
    selection = Selection(numbers=tuple(numbers))
    with closing(connect_to_any_format(store)) as database:
        missing = set(numbers) - {event["number"] for event in list_events(database, selection)}
    if missing:
        raise AedstreamError(
            f"the store has no event {min(missing)}; --since TIME --dry-run lists the numbers"
        )
    return _of_selection(store, selection)


def _spelled(given: str, known: set[str], what: str) -> str:
    name = respelled(given, known)
    if name is None:
        choices = ", ".join(sorted(known)) or "none"
        raise AedstreamError(f"the store has no {what} {given!r}; it has {choices}")
    return name


def of_range(
    store: Path,
    since: str | None,
    until: str | None,
    zone: tzinfo,
    source: str | None,
    labels: Sequence[str] | None,
) -> Deletion:
    since_s = -inf if since is None else parse_bound(since, zone, WHOLE_DAY)
    until_s = time.time() if until is None else parse_bound(until, zone, WHOLE_DAY)
    if since_s >= until_s:
        raise AedstreamError(f"--since must come before {'--until' if until else 'now'}")
    with snapshot_of(store) as snapshot:
        sources = set(snapshot.sources())
        known = snapshot.labels().union(*(change.labels for change in snapshot.label_changes()))
        if labels:
            known |= snapshot.new_labels() | known_labels(store)
    if source is not None:
        source = _spelled(source, sources, "source")
    chosen = tuple(_spelled(label, known, "label") for label in labels or ())

    subject = f"until {_as_text(until_s, zone)}"
    if since is not None:
        subject = f"from {_as_text(since_s, zone)} {subject}"
    return _of_selection(store, Selection((), since_s, until_s, source, chosen), subject)


def of_examples(store: Path, given: Sequence[Path]) -> Deletion:
    """Each is a path from here, or from the store's corrections/."""
    corrections = store / CORRECTIONS
    paths = []
    for path in given:
        whole = Path(os.path.abspath(path if path.exists() else corrections / path))
        is_inside = whole.parent.parent.resolve() == corrections.resolve()
        found = find_example(store, whole.parent.name, whole.name) if is_inside else None
        if not found:
            raise AedstreamError(f"{path} is no example; give a file in {corrections}/LABEL/")
        paths.append(found)
    return Deletion(preview_examples(store, paths), partial(delete_examples, store, paths))


def of_label(store: Path, given: str, with_events: bool) -> Deletion:
    # One that was deleted may still have events, or its deletion may have been interrupted.
    is_deleted = deleted_labels.holds(store, given)
    label = given if is_deleted else _spelled(given, known_labels(store), "taught label")
    preview = preview_label(store, label, with_events=with_events)
    carry_out = partial(delete_label, store, label, with_events=with_events)
    if with_events:
        return Deletion(preview, carry_out, f"of {label!r}", Selection(labels=(label,)))
    return Deletion(preview, carry_out, f"of {label!r} (its past events need --with-events)")


def _as_text(time_s: float, zone: tzinfo) -> str:
    return datetime.fromtimestamp(time_s, zone).isoformat(timespec="seconds")


def list_contents(store: Path, deletion: Deletion, zone: tzinfo, most: int | None) -> None:
    if deletion.selection and deletion.preview.n_events:
        with closing(connect_to_any_format(store)) as database:
            rows = []
            for event in islice(list_events(database, deletion.selection), most):
                began = _as_text(event["time"], zone)
                rows.append((str(event["number"]), began, event["source"], event["counted_label"]))
        print_table(["number", "time", "source", "label"], rows, align="><<<")
    for path in deletion.preview.examples[:most]:
        print(printable(str(path)))
    if most and max(deletion.preview.n_events, len(deletion.preview.examples)) > most:
        print("and more, which --dry-run lists")


def summary(outcome: Outcome, subject: str) -> str:
    counts = {
        "event": outcome.n_events,
        "clip": outcome.n_clips,
        "example": len(outcome.examples),
        "retrained model": outcome.n_models,
    }
    parts = [counted(n, noun) for noun, n in counts.items() if n]
    return f"{', '.join(parts) or 'no events or examples'} {subject}".strip()


def tell_notes(outcome: Outcome) -> None:
    for note in outcome.notes:
        log.warning("%s", note)
