"""Runs a thread for each source, sends their status, and stops them cleanly."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue

from ..errors import AedstreamError
from ..sinks.wire import Message
from ..sinks.zeromq import Publisher
from ..sources.base import Source
from ..stream import Detector
from .listener import Listener

log = logging.getLogger(__name__)
_STATUS_S = 1.0
_STOP_WAIT_S = 2.0


class Daemon:
    """Joins sources to detectors, and those to the publisher and then to each of sinks."""

    def __init__(self, inputs: Sequence[tuple[Source, Detector]], publisher: Publisher) -> None:
        self.sinks: list[Callable[[Message], None]] = []
        self.stuck = False
        self._publisher = publisher
        self._listeners = [
            Listener(source, detector.warm_up(), self._send) for source, detector in inputs
        ]
        self._n_running = len(inputs)
        self._failures: list[Exception] = []
        # Unlike a lock or an Event, this is safe to use in a signal handler.
        self._news: SimpleQueue[Listener | None] = SimpleQueue()

    def levels(self) -> dict[str, float]:
        return {listener.name: listener.level_dbfs for listener in self._listeners}

    def stop(self) -> None:
        """Make run return. Any thread or signal handler may call this."""
        self._news.put(None)

    def run(self) -> None:
        """Listen until stopped, or until every source has ended. stuck then says if one hung."""
        threads = [
            threading.Thread(target=self._listen, args=(listener,), name=listener.name, daemon=True)
            for listener in self._listeners
        ]
        for thread in threads:
            thread.start()
        log.info(
            "listening to %s; publishing on %s", ", ".join(self.levels()), self._publisher.endpoint
        )
        try:
            self._supervise()
        finally:
            for listener in self._listeners:
                listener.close("shutdown")
                listener.source.stop()
            deadline = time.monotonic() + _STOP_WAIT_S
            for thread in threads:
                thread.join(max(0, deadline - time.monotonic()))
            self.stuck = any(thread.is_alive() for thread in threads)
        if self._failures:
            raise self._failures[-1]

    def _supervise(self) -> None:
        due = awake_since = time.monotonic()
        while self._n_running:
            with suppress(Empty):
                if self._news.get(timeout=max(0, due - time.monotonic())) is None:
                    return
                self._n_running -= 1
                continue
            now = time.monotonic()
            if now - due > _STATUS_S / 2:
                # The whole process was paused, so the sources have had no chance to deliver.
                due = awake_since = now
            due += _STATUS_S
            for listener in self._listeners:
                listener.check(now - awake_since)
                listener.report()

    def _listen(self, listener: Listener) -> None:
        try:
            listener.run()
            listener.close("offset")
        except AedstreamError as error:
            listener.close("lost")
            if len(self._listeners) > 1:
                log.error("%s", error)
                error = AedstreamError(f"{listener.name} had failed; see above")
            self._failures.append(error)
        except Exception as bug:
            self._failures.append(bug)
            self.stop()
        self._news.put(listener)

    def _send(self, message: Message) -> None:
        message = self._publisher.send(message)
        for sink in self.sinks:
            sink(message)
