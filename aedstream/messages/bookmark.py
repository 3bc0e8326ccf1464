"""The file in which a subscriber keeps how far it has read each store."""

import json
import logging
from pathlib import Path

from .. import safe_files
from ..errors import AedstreamError

log = logging.getLogger(__name__)
_VERSION = 1


class Bookmark:
    """For each store's id, the position of the last message read, and its session if known."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.positions: dict[str, int] = {}
        self.sessions: dict[str, int] = {}
        try:
            if path.exists():
                self._read()
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise AedstreamError(f"{path}: cannot resume ({error}); give another file") from None
        self._saved = b""
        self.save()

    def _read(self) -> None:
        content = self._path.read_bytes()
        # A power cut leaves a file that was never synced empty, or full of zeros.
        if not content.strip(b"\0"):
            log.warning("%s is empty; resuming from the oldest stored event", self._path)
            return
        saved = json.loads(content)
        if saved["v"] != _VERSION:
            raise ValueError(f"format {saved['v']}")
        self.positions = {store: int(at) for store, at in saved["positions"].items()}
        self.sessions = {store: int(at) for store, at in saved.get("sessions", {}).items()}

    def move(self, store: str, position: int, session: int | None) -> None:
        self.positions[store] = position
        if session is None:
            self.sessions.pop(store, None)
        else:
            self.sessions[store] = session

    def save(self) -> None:
        """Put the place where it outlives this process, without waiting for the disk.

        Text of the same length is written over the old in one call, so that a kill or a power
        cut leaves one or the other.
        """
        saved = {"v": _VERSION, "positions": self.positions, "sessions": self.sessions}
        content = json.dumps(saved).encode()
        is_same_length = len(content) == len(self._saved)
        self._saved = content
        if not is_same_length:
            self.sync()
            return
        try:
            with self._path.open("r+b", buffering=0) as file:
                file.write(content)
        except OSError:
            self.sync()

    def sync(self) -> None:
        """Put the place that was last saved on the disk."""
        try:
            safe_files.write_file(self._path, self._saved)
        except OSError as error:
            raise AedstreamError(
                f"{self._path}: cannot keep the place ({error.strerror}); give another file"
            ) from None
