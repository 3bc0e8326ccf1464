"""Questions about what a store holds. Each opens its own connection, on any thread."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from .database import connect

HOUR_S = 3600
# Times are stored to the microsecond, so this is later than any that equals a given one.
_INSTANT_S = 1e-3


class Place(NamedTuple):
    """Where a row comes in the history."""

    time_s: float
    number: int


@dataclass(frozen=True)
class Query:
    """Times are Unix seconds. before is the place of the last row already seen."""

    label: str | None = None
    source: str | None = None
    since: float | None = None
    until: float | None = None
    before: Place | None = None
    limit: int = 50


class Page(NamedTuple):
    """Rows, newest first. next continues from them, whatever has been added meanwhile."""

    rows: list[sqlite3.Row]
    next: Place | None


class Replay(NamedTuple):
    """Messages in order, each with its position and its session."""

    store: str
    events: list[dict[str, Any]]


def page_of(rows: list[sqlite3.Row], limit: int) -> Page:
    """A row beyond the limit shows that there is a next page."""
    if len(rows) <= limit:
        return Page(rows, None)
    last = rows[limit - 1]
    return Page(rows[:limit], Place(last["time"], last["number"]))


def _conditions(query: Query, time_column: str) -> str:
    """They name the query's fields as parameters."""
    conditions = {
        "label": "label = :label",
        "source": "source = :source",
        "since": f"{time_column} >= :since",
        "until": f"{time_column} < :until",
    }
    used = [text for name, text in conditions.items() if getattr(query, name) is not None]
    return " AND ".join(used) or "1"


class History:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _execute(self, statement: str, values: dict[str, Any]) -> list[sqlite3.Row]:
        with closing(connect(self._folder)) as database, database:
            return database.execute(statement, values).fetchall()

    def event(self, number: int) -> sqlite3.Row | None:
        rows = self._execute("SELECT * FROM events WHERE number = :number", {"number": number})
        return rows[0] if rows else None

    def set_verdict(self, number: int, verdict: str | None) -> None:
        self._execute(
            "UPDATE events SET verdict = :verdict WHERE number = :number",
            {"verdict": verdict, "number": number},
        )

    def events(self, query: Query) -> Page:
        return self._page("events", query)

    def states(self, query: Query) -> Page:
        """Each change of a source's state. The query has no label."""
        return self._page("states", query)

    def _page(self, table: str, query: Query) -> Page:
        if query.before:
            # One upper bound, which the index can use, instead of two.
            until = query.before.time_s + _INSTANT_S
            query = replace(query, until=until if query.until is None else min(until, query.until))
        where = _conditions(query, "time")
        values = dict(vars(query))
        if query.before:
            # The plus keeps SQLite from choosing its index by this condition.
            where += " AND (+time, number) < (:time_s, :number)"
            values |= query.before._asdict()
        rows = self._execute(
            f"SELECT * FROM {table} WHERE {where} ORDER BY time DESC, number DESC LIMIT :limit + 1",
            values,
        )
        return page_of(rows, query.limit)

    def hours(self, query: Query, most: int) -> list[sqlite3.Row]:
        """The latest whole hours that have matching events, as hour and total, oldest first."""
        if query.since is not None:
            query = replace(query, since=query.since // HOUR_S)
        if query.until is not None:
            query = replace(query, until=query.until / HOUR_S)
        rows = self._execute(
            f"SELECT hour, sum(count) AS total FROM hours WHERE {_conditions(query, 'hour')}"
            " GROUP BY hour HAVING total ORDER BY hour DESC LIMIT :most",
            {**vars(query), "most": most},
        )
        return rows[::-1]

    def replay(self, after: int, session: int | None, most: int) -> Replay:
        """The messages that follow the one that a reader last had, from the session given."""
        with closing(connect(self._folder)) as database:
            database.execute("BEGIN")  # so that all the answers are about one moment
            store = database.execute("SELECT id FROM about").fetchone()["id"]
            rows = database.execute(
                "SELECT position, body, (SELECT id FROM sessions WHERE after < position"
                " ORDER BY after DESC LIMIT 1) AS session"
                " FROM messages WHERE position > ? ORDER BY position LIMIT ?",
                (_last_shared_position(database, after, session), most),
            ).fetchall()
        events = []
        for row in rows:
            try:
                body = json.loads(row["body"])
            except ValueError:
                continue  # SQLite does not notice damage inside a text; the reader sees a gap
            events.append(body | {"position": row["position"], "session": row["session"]})
        return Replay(store, events)


def _last_shared_position(database: sqlite3.Connection, after: int, session: int | None) -> int:
    """How far a reader's past is also this database's.

    A store that is restored from a backup gives out some positions a second time. It does so in
    a new session, so a reader that is beyond that session's start goes back to it.
    """

    def ask(query: str) -> int | None:
        return database.execute(query, {"session": session}).fetchone()[0]

    latest_start = ask("SELECT max(after) FROM sessions") or 0
    if session is None:
        last_position = ask("SELECT max(seq) FROM sqlite_sequence") or 0
        return after if after <= last_position else latest_start
    session_start = "SELECT max(after) FROM sessions WHERE id = :session"
    if ask(session_start) is not None:
        next_start = ask(f"SELECT min(after) FROM sessions WHERE after > ({session_start})")
        return after if next_start is None else min(after, next_start)
    # The reader's session began after the backup was made, and before the restore.
    restored_at = ask("SELECT min(after) FROM sessions WHERE id > :session")
    return min(after, latest_start if restored_at is None else restored_at)
