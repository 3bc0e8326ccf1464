"""The file behind --resume: a heading, then one line of JSON for each audio file that is done."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ..errors import AedstreamError
from ..messages import wire
from ..messages.events import Event

_VERSION = 1
_HEADING = json.dumps({"aedstream progress": _VERSION}).encode() + b"\n"


class Journal:
    """An entry holds until its audio file changes, or the settings that digest stands for do."""

    def __init__(self, path: Path, digest: str) -> None:
        self._digest = digest
        # Where each key's line begins, in bytes. The events stay on the disk until they are wanted.
        self._positions: dict[str, int] = {}
        try:
            self._file = path.open("a+b")
            self._file.seek(0)
            heading = self._file.readline(len(_HEADING))
            if not heading:
                self._file.write(_HEADING)
            elif heading != _HEADING:
                raise AedstreamError(f"{path} is not a progress file; give --resume another name")
            self._index_lines()
        except OSError as error:
            raise AedstreamError(f"{path}: {error.strerror}; give --resume another name") from None

    def _index_lines(self) -> None:
        for line in self._file:
            position = self._file.tell() - len(line)
            if not line.endswith(b"\n"):  # a run was killed while writing it
                self._file.truncate(position)
                return
            with suppress(ValueError, LookupError, TypeError):
                self._positions[json.loads(line)["key"]] = position

    def key_of(self, file: str) -> str | None:
        """None if the file cannot be found."""
        try:
            stat = os.stat(file)
            return f"{os.path.abspath(file)} {stat.st_size} {stat.st_mtime_ns} {self._digest}"
        except OSError:
            return None

    def read(self, key: str) -> list[Event] | None:
        """None if nothing was written under the key."""
        if key not in self._positions:
            return None
        self._file.seek(self._positions[key])
        entry = json.loads(self._file.readline())
        messages = [wire.from_plain(Event, body) for body in entry["events"]]
        return [message for message in messages if isinstance(message, Event)]

    def write(self, key: str, events: Iterable[Event]) -> None:
        line = json.dumps({"key": key, "events": [wire.as_plain(event) for event in events]})
        self._file.write(line.encode() + b"\n")
        self._file.flush()

    def close(self) -> None:
        self._file.close()
