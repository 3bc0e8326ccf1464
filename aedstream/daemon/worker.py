"""Sources at work, each on its own thread."""

import threading
import time
from collections.abc import Collection
from dataclasses import dataclass

from ..sinks.alerts import SourceInfo
from ..urls import is_url
from .choices import Selection
from .listener import Listener
from .settings import SourceSettings

# A source's thread that has not finished this long after a stop is stuck.
_STOP_WAIT_S = 2.0
# Sources that began together would all want the processor at the same moments.
_STAGGER_S = 0.001


@dataclass
class Worker:
    """One source's listener, and the thread that runs it.

    configured is what its settings ask for, before any choices made on the page.
    """

    settings: SourceSettings
    configured: Selection
    listener: Listener
    thread: threading.Thread

    def serves(self, settings: SourceSettings) -> bool:
        """Whether it can go on under these settings. One that has failed is opened afresh."""
        failed = self.listener.closed and self.listener.state == "lost"
        return not failed and self.settings.audio_part() == settings.audio_part()

    def info(self) -> SourceInfo:
        labels = self.listener.detector.labels
        address = self.settings.input
        is_named = bool(self.settings.name)
        if not address:
            return SourceInfo(labels, "device", self.listener.source.name, is_named)
        if address == "-":
            return SourceInfo(labels, "stdin", address, is_named)
        return SourceInfo(labels, "stream" if is_url(address) else "file", address, is_named)

    def stop(self) -> None:
        self.listener.close("shutdown")
        self.listener.source.stop()


def start_all(workers: Collection[Worker]) -> None:
    """Those that have not been started."""
    for worker in workers:
        if not worker.thread.ident:
            worker.thread.start()
            time.sleep(_STAGGER_S)


def stop_all(workers: Collection[Worker]) -> bool:
    """Return whether every thread has finished."""
    for worker in workers:
        worker.stop()
    deadline = time.monotonic() + _STOP_WAIT_S
    for worker in workers:
        worker.thread.join(max(0, deadline - time.monotonic()))
    return not any(worker.thread.is_alive() for worker in workers)
