"""Finds many events at once, by their numbers."""

import json
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from .database import connect


def events_with_clips(folder: Path, numbers: Iterable[int]) -> dict[int, sqlite3.Row]:
    """By number. One that is gone, or whose clip is, is left out."""
    with closing(connect(folder)) as database:
        rows = database.execute(
            "SELECT * FROM events"
            " WHERE number IN (SELECT value FROM json_each(?)) AND clip_bytes IS NOT NULL",
            (json.dumps(list(numbers)),),
        )
        return {row["number"]: row for row in rows}
