"""What a deletion takes, and the last step of each."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ..store import past_events, scrubbing
from ..store.database import require_store
from ..store.guest import Guest, visit

# An empty file in the store, from before the first row goes until the last copy has.
_UNDER_WAY = "deletion-under-way"


@dataclass
class Outcome:
    """What went, or would go. notes are sentences about what stays, with no paths in them."""

    n_events: int = 0
    n_clips: int = 0
    examples: list[Path] = field(default_factory=list)
    n_models: int = 0
    notes: list[str] = field(default_factory=list)


@contextmanager
def deleting_from(store: Path, outcome: Outcome, *, however_long: bool = False) -> Iterator[Guest]:
    """Afterwards, clear the database's files of what went, and note whatever may still hold it."""
    require_store(store)
    with visit(store) as guest:
        (store / _UNDER_WAY).touch(0o600)
        yield guest
        with guest.transaction() as database:
            past_events.forget_those_without_examples(database, store)
        if not scrubbing.rewrite(guest, however_long=however_long):
            outcome.notes.append(
                "The database is too large to rewrite now, or the disk is full. Pieces of deleted"
                " rows may stay in its unused space: aedstream delete --compact clears them."
            )
        if not scrubbing.empty_log(guest):
            outcome.notes.append(
                "Another program is reading the database, whose files hold the deleted rows until"
                " it has finished."
            )
        (store / _UNDER_WAY).unlink()
    if any(store.glob("damaged-*.sqlite*")):
        outcome.notes.append(
            "The store also has damaged-*.sqlite files, which were not touched. Nor were their"
            " clips, or any backups."
        )


def was_interrupted(store: Path) -> bool:
    """Whether rows that are gone may still lie in the database's files."""
    return (store / _UNDER_WAY).exists()


def compact(store: Path) -> Outcome:
    """Rewrite the database whatever its size. A daemon holds its events in memory meanwhile."""
    outcome = Outcome()
    with deleting_from(store, outcome, however_long=True):
        return outcome
