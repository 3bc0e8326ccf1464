"""Times `aedstream report`, start-up included, on a small store and on a year's million events."""

import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from aedstream import load_model
from aedstream.store.database import open_for_writing
from aedstream.text_tables import print_markdown

_DAY_S = 86_400
_FIRST_S = 1_767_225_600  # the beginning of 2026
# Events, and the days that they are spread over.
_SIZES = ((1000, 7), (1_000_000, 30), (1_000_000, 365))
_QUESTIONS = (
    "--by night",
    "--by night --format html",
    "--by hour --labels dog_bark --format html",
    "--by hour --format csv",
)


def fill(folder: Path, n_events: int, n_days: int) -> None:
    """Every built-in label, from three sources that are each lost for a minute a day."""
    rng = np.random.default_rng(0)
    sources = ("hall", "bedroom", "yard")
    last_s = _FIRST_S + n_days * _DAY_S
    events = zip(
        rng.choice(sources, n_events).tolist(),
        rng.choice(load_model().labels, n_events).tolist(),
        np.sort(rng.uniform(_FIRST_S, last_s, n_events)).tolist(),
        rng.lognormal(0, 1.5, n_events).tolist(),
        rng.uniform(-60, -10, n_events).round(1).tolist(),
        strict=True,
    )
    with closing(open_for_writing(folder, verify=False)) as database, database:
        database.executemany(
            "INSERT INTO events (source, label, time, offset, level_dbfs, onset, end_position,"
            " run, id, confidence, reason) VALUES (?, ?, ?, ?, ?, 0, 0, 'f00d', 1, 1, 'offset')",
            events,
        )
        for day_s in range(_FIRST_S, last_s, _DAY_S):
            for source in sources:
                changes = [(source, "lost", day_s), (source, "listening", day_s + 60)]
                database.executemany("INSERT INTO states VALUES (NULL, ?, ?, ?)", changes)
        database.execute("UPDATE about SET alive = ?", [last_s])


def _best_time_s(store: str, question: str) -> float:
    command = [sys.executable, "-m", "aedstream", "report", store, *question.split()]
    times_s = []
    for _ in range(3):
        began_s = time.perf_counter()
        subprocess.run([*command, "--timezone", "Europe/Paris"], check=True, capture_output=True)
        times_s.append(time.perf_counter() - began_s)
    return min(times_s)


def main() -> None:
    rows = []
    for n_events, n_days in _SIZES:
        with TemporaryDirectory() as store:
            fill(Path(store), n_events, n_days)
            times_s = [_best_time_s(store, question) for question in _QUESTIONS]
        rows.append([f"{n_events:,} in {n_days} days", *times_s])
    print_markdown("Seconds for a report", ["Events", *_QUESTIONS], rows)


if __name__ == "__main__":
    main()
