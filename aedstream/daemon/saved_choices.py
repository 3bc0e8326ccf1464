"""Keeps the page's choices in a file, by the source's name, whether or not it is there today."""

import logging
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import msgspec

from .. import safe_files
from ..settings_file import Settings
from ..store.lock import make_folder
from .choices import Choices, Selection

log = logging.getLogger(__name__)
FILE_NAME = "choices.json"


class _File(Settings, frozen=True, kw_only=True):
    version: Literal[1]
    sources: dict[str, Choices]


class SavedChoices:
    """Without a folder they last until the daemon stops. One thread at a time may change them."""

    def __init__(self, folder: Path | None) -> None:
        self._path = folder / FILE_NAME if folder else None
        self._by_source: dict[str, Choices] = {}
        self.is_unreadable = False

    def of(self, source: str) -> Choices:
        return self._by_source.get(source, Choices())

    def change(self, source: str, choices: Choices) -> None:
        """Or raise OSError, and change nothing."""
        if choices != self.of(source):
            by_source = self._by_source | {source: choices}
            self._write(by_source)
            self._by_source = by_source

    def refresh(self, configured: Mapping[str, Selection]) -> None:
        """Read the file, and forget what these sources' settings have outdated. It never fails."""
        saved = self._read()
        current = dict(saved)
        for source in saved.keys() & configured.keys():
            current[source] = saved[source].without_outdated(configured[source])
        self._by_source = current
        n_outdated = sum(len(saved[source]) - len(current[source]) for source in saved)
        if n_outdated:
            log.info("newer settings replace %d of the choices made on the page", n_outdated)
            try:
                self._write(current)
            except OSError as error:
                log.warning("%s cannot be brought up to date: %s", self._path, error.strerror)
        self._log_those_in_force(configured)

    def _log_those_in_force(self, configured: Mapping[str, Selection]) -> None:
        for name, each in configured.items():
            if not self.of(name).labels_from(each):
                log.warning("%s follows the settings, as the page's choices leave no label", name)
        n_in_force = sum(len(self.of(name).in_force(each)) for name, each in configured.items())
        if n_in_force:
            place = self._path or "memory"
            log.info("choices made on the page are in force (%d), from %s", n_in_force, place)

    def _read(self) -> dict[str, Choices]:
        """If the file is unreadable, those that are in use stay so."""
        if not self._path:
            return self._by_source
        try:
            text = self._path.read_text(encoding="utf-8-sig")
            sources = msgspec.json.decode(text, type=_File).sources
        except FileNotFoundError:
            sources = {}
        except (OSError, UnicodeError, msgspec.DecodeError, RecursionError) as error:
            log.warning(
                "passing over the page's choices in %s (%s); mend it, or choose again on the page",
                self._path,
                error,
            )
            self.is_unreadable = True
            return self._by_source
        self.is_unreadable = False
        return sources

    def _write(self, by_source: Mapping[str, Choices]) -> None:
        """An unreadable file is kept under another name, since it may be mended or be newer."""
        if not self._path:
            return
        sources = {source: choices for source, choices in by_source.items() if choices}
        content = msgspec.json.format(msgspec.json.encode(_File(version=1, sources=sources)))
        make_folder(self._path.parent)
        with safe_files.replacing(self._path) as partial:
            partial.write_bytes(content)
            if self.is_unreadable and self._path.exists():
                name = f"choices-unreadable-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}.json"
                safe_files.move(self._path, self._path.with_name(name))
        self.is_unreadable = False
