"""Detects in many files at once: on threads, processes or a Dask cluster, and resumably."""

import hashlib
import json
import os
import signal
import threading
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..backends import require
from ..errors import AedstreamError
from ..messages import wire
from ..messages.events import Event
from ..model.file import BUILT_IN, load_model
from ..model.model import Model
from .detector import Detector, Run

_JOURNAL_VERSION = 1
# A file's events, and the failure that cut them short, if any.
Outcome = tuple[list[Event], str]
_loading = threading.Lock()


@lru_cache(2)
def _model(path: Path | None, _digest: str) -> Model:
    return load_model(path)


def _detect(path: str, settings: Mapping[str, Any], digest: str) -> Outcome:
    events: list[Event] = []
    try:
        with _loading:
            model = _model(settings["model"], digest)
        events.extend(Detector(**{**settings, "model": model}).read(path))
    except AedstreamError as error:
        return events, str(error)
    return events, ""


class _Journal:
    """One line of JSON for each finished file, which holds while the file and the settings do."""

    def __init__(self, path: Path, digest: str) -> None:
        self._digest, self._places = digest, {}
        heading = json.dumps({"aedstream progress": _JOURNAL_VERSION}).encode() + b"\n"
        try:
            self._file = path.open("a+b")
            self._file.seek(0)
            if (first := self._file.readline(100)) not in (b"", heading):
                raise AedstreamError(f"{path} is not a progress file; give --resume another name")
            self._file.write(b"" if first else heading)
            while line := self._file.readline():
                place = self._file.tell() - len(line)
                if not line.endswith(b"\n"):  # a run was killed while writing it
                    self._file.truncate(place)
                with suppress(ValueError, LookupError, TypeError):
                    self._places[json.loads(line)["key"]] = place
        except OSError as error:
            raise AedstreamError(f"{path}: {error.strerror}; give --resume another name") from None

    def key(self, file: str) -> str:
        with suppress(OSError):
            facts = os.stat(file)
            return f"{os.path.abspath(file)} {facts.st_size} {facts.st_mtime_ns} {self._digest}"
        return ""

    def recall(self, key: str) -> Outcome | None:
        if key not in self._places:
            return None
        self._file.seek(self._places[key])
        events = [
            wire.from_plain(Event, body) for body in json.loads(self._file.readline())["events"]
        ]
        return [event for event in events if isinstance(event, Event)], ""

    def note(self, key: str, events: Iterable[Event]) -> None:
        line = json.dumps({"key": key, "events": [wire.as_plain(event) for event in events]})
        self._file.write(line.encode() + b"\n")
        self._file.flush()

    def close(self) -> None:
        self._file.close()


@contextmanager
def _workers(jobs: int, cluster: str | None, compute: str) -> Iterator[tuple[Executor, int]]:
    """Yield an executor, and how many files to keep under way."""
    if cluster:
        require("distributed", "--cluster", "cluster")
        from distributed import Client

        try:
            client = Client(cluster, timeout=10)
        except (OSError, ValueError):
            raise AedstreamError(f"no Dask scheduler answers at {cluster}; check it") from None
        with client:
            yield client.get_executor(pure=False), 4 * max(jobs, sum(client.nthreads().values()))
        return
    # Threads share one copy of the net on the GPU, which batches whatever they send it.
    executor: Executor = (
        ThreadPoolExecutor(jobs)
        if compute == "cuda" or jobs == 1
        else ProcessPoolExecutor(
            jobs, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_DFL)
        )
    )
    try:
        yield executor, 8 * jobs
    finally:
        executor.shutdown(cancel_futures=True)


def detect_all(
    files: Sequence[str],
    settings: Mapping[str, Any],
    *,
    jobs: int,
    cluster: str | None,
    resume: Path | None,
) -> Iterator[tuple[str, list[Event], str]]:
    """Yield each file in order with its Outcome, numbered as if one detector had read them all."""
    path = (settings["model"] or BUILT_IN).absolute()
    load_model(path)
    deciding = [settings[key] for key in ("labels", "sensitivity", "merge_gap_s")]
    digest = hashlib.sha256(path.read_bytes() + json.dumps(deciding).encode()).hexdigest()[:16]
    settings = {**settings, "model": settings["model"] and path}
    Detector(**{**settings, "model": _model(settings["model"], digest)}).warm_up()
    run, counts = Run(), Counter[str]()
    with ExitStack() as opened:
        journal = resume and opened.enter_context(closing(_Journal(resume, digest)))
        executor, n_ahead = opened.enter_context(_workers(jobs, cluster, settings["compute"]))
        under_way: deque[tuple[str, str, Future[Outcome] | Outcome]] = deque()
        for at in range(len(files) + n_ahead):
            if at < len(files):
                key = journal.key(files[at]) if journal else ""
                name = os.path.abspath(files[at]) if cluster else files[at]
                known = journal and journal.recall(key)
                under_way.append(
                    (files[at], key, known or executor.submit(_detect, name, settings, digest))
                )
            if at >= n_ahead and under_way:
                file, key, outcome = under_way.popleft()
                events, failure = outcome.result() if isinstance(outcome, Future) else outcome
                if journal and key and isinstance(outcome, Future) and not failure:
                    journal.note(key, events)
                ids = {event.id: next(run.ids) for event in events if event.phase == "start"}
                for i, event in enumerate(events):
                    counts[event.label] += 1
                    events[i] = replace(
                        event, run=run.name, id=ids[event.id], seq=counts[event.label], source=file
                    )
                yield file, events, failure
