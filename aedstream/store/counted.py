"""Events as a report counts them, after their marks, and as they stood at one moment."""

import json
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import NamedTuple

from .database import FIRST_IMPORTED, connect
from .history import Page, Place, page_of
from .selection import COUNTED_LABEL

# An event that was marked wrong counts as what it was said to be, or else not at all.
IS_COUNTED = "verdict IS NOT 'wrong'"
OF_SOURCE = "(:source IS NULL OR source = :source)"
# The pluses keep SQLite to the index by time.
IS_SEEN = f"(+number <= :last_live OR +number BETWEEN {FIRST_IMPORTED} AND :last_imported)"
_MATCHES = (
    f"{OF_SOURCE} AND (verdict IS 'wrong') = :is_wrong"
    f" AND (:label IS NULL OR {COUNTED_LABEL} = :label)"
)


class Seen(NamedTuple):
    """The highest numbers that a store had given out. Later events have higher ones."""

    last_live: int
    last_imported: int


EVERYTHING = Seen(FIRST_IMPORTED - 1, 2**63 - 1)


@dataclass(frozen=True)
class EventFilter:
    """Times are Unix seconds. is_wrong selects the events that no report counts."""

    since_s: float = -inf
    until_s: float = inf
    label: str | None = None
    source: str | None = None
    is_wrong: bool = False


class CountedEvents:
    """Each question opens its own connection, on any thread."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _ask(self, query: str, values: dict[str, object]) -> list[sqlite3.Row]:
        with closing(connect(self._folder)) as database:
            return database.execute(query, values).fetchall()

    def latest(self) -> tuple[str, Seen]:
        """The store's id, and how far it has got."""
        [(store_id, last_live, last_imported)] = self._ask(
            "SELECT id, max((SELECT coalesce(max(seq), 0) FROM sqlite_sequence),"
            f" (SELECT coalesce(max(number), 0) FROM events WHERE number < {FIRST_IMPORTED})),"
            " next_imported - 1 FROM about",
            {},
        )
        return store_id, Seen(last_live, last_imported)

    def page(
        self,
        wanted: EventFilter,
        seen: Seen,
        before: Place | None,
        limit: int,
        also: Sequence[int] = (),
    ) -> Page:
        """Events whose numbers are in also are kept in it, whatever they have been marked."""
        before = before or Place(wanted.until_s, 0)
        values = {**vars(wanted), **seen._asdict(), **before._asdict()}
        rows = self._ask(
            f"SELECT *, {COUNTED_LABEL} AS counted_label,"
            " (SELECT name FROM recordings WHERE recordings.number = recording) AS recording_name"
            " FROM events WHERE time >= :since_s AND time <= :time_s"
            f" AND (+time, number) < (:time_s, :number) AND {IS_SEEN}"
            f" AND ({_MATCHES} OR +number IN (SELECT value FROM json_each(:also)))"
            " ORDER BY time DESC, number DESC LIMIT :limit + 1",
            values | {"also": json.dumps(also), "limit": limit},
        )
        return page_of(rows, limit)

    def count_new(self, wanted: EventFilter, seen: Seen) -> int:
        """It reads only the events that have come since."""
        matching = f"FROM events WHERE +time >= :since_s AND +time < :until_s AND {_MATCHES}"
        [(n_new,)] = self._ask(
            f"SELECT (SELECT count(*) {matching}"
            f" AND number > :last_live AND number < {FIRST_IMPORTED})"
            f" + (SELECT count(*) {matching} AND number > :last_imported)",
            {**vars(wanted), **seen._asdict()},
        )
        return n_new

    def count_unended(self, seen: Seen) -> int:
        [(n_unended,)] = self._ask(
            f"SELECT count(*) FROM events WHERE end_position IS NULL AND {IS_SEEN}", seen._asdict()
        )
        return n_unended
