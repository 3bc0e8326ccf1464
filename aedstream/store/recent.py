"""Quick questions about a store, which its table of hours answers whatever its size."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from .database import connect


def stored_labels(folder: Path) -> set[str]:
    with closing(connect(folder)) as database:
        rows = database.execute("SELECT DISTINCT label FROM hours WHERE count")
        return {row["label"] for row in rows}


def latest_onsets(
    folder: Path, since_s: float, most_of: Callable[[str], int]
) -> dict[tuple[str, str], list[float]]:
    """By source and label, newest first. Events that were marked wrong are left out."""
    onsets_s = {}
    with closing(connect(folder)) as database:
        kinds = database.execute(
            "SELECT DISTINCT source, label FROM hours WHERE hour >= ? AND count", [since_s // 3600]
        ).fetchall()
        for source, label in kinds:
            rows = database.execute(
                "SELECT time FROM events WHERE (source, label) = (?, ?) AND time >= ?"
                " AND coalesce(verdict, 'right') = 'right' ORDER BY time DESC LIMIT ?",
                (source, label, since_s, most_of(label)),
            )
            onsets_s[source, label] = [row["time"] for row in rows]
    return onsets_s
