"""One source at work."""

import threading
from dataclasses import dataclass

from ..sinks.alerts import SourceInfo
from ..urls import is_url
from .choices import Selection
from .listener import Listener
from .settings import SourceSettings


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
