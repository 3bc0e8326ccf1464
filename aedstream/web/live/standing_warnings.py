"""The warnings that nobody has dismissed yet, and the file that keeps them through a restart."""

import logging
import secrets
from pathlib import Path
from typing import Literal

import msgspec

from ... import safe_files
from ...messages.ranks import exactness, family_of
from ...sinks.alerts import Alert
from ...store.lock import make_folder

log = logging.getLogger(__name__)
FILE_NAME = "warnings.json"
# An alarm that sounds again within this time is the same one.
_SAME_WITHIN_S = 60
# One that was dismissed is shown again if it resumes after a longer pause than any between beeps.
_RESUMED_AFTER_S = 10
_MAX_KEPT = 200


class StandingWarning(msgspec.Struct):
    """One alarm, under the most exact of the labels that it raised. Times are Unix seconds.

    changed_s is when a label last stopped. in_doubt holds those whose audio broke off instead.
    """

    id: str
    source: str
    label: str
    began_s: float
    changed_s: float
    sounding: set[str] = set()
    in_doubt: set[str] = set()
    is_dismissed: bool = False

    @property
    def state(self) -> Literal["sounding", "cut_off", "ended"]:
        if self.sounding:
            return "sounding"
        return "cut_off" if self.in_doubt else "ended"


class _File(msgspec.Struct):
    version: Literal[1]
    warnings: list[StandingWarning]


class StandingWarnings:
    """One that is dismissed while it sounds is still shown until it stops."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME
        self._warnings = _read(self._path)
        for warning in self._warnings:
            warning.in_doubt |= warning.sounding
            warning.sounding = set()

    def shown(self) -> list[StandingWarning]:
        """Those that are sounding come first, then the most exact, then the latest."""
        shown = [each for each in self._warnings if each.sounding or not each.is_dismissed]
        return sorted(shown, key=_urgency, reverse=True)

    def note(self, alert: Alert, now_s: float) -> None:
        event = alert.event
        warning = self._latest(event.source, event.label)
        if alert.state == "on":
            onset_s = event.time.timestamp() if event.time else now_s
            if not warning or (not warning.sounding and now_s - warning.changed_s > _SAME_WITHIN_S):
                warning = self._begin(event.source, event.label, onset_s, now_s)
            is_resumed = not warning.sounding and now_s - warning.changed_s > _RESUMED_AFTER_S
            is_worse = exactness(event.label) > exactness(warning.label)
            if is_worse:
                warning.label = event.label
            if is_resumed or is_worse:
                warning.is_dismissed = False
            warning.sounding.add(event.label)
            warning.in_doubt.clear()
        elif warning:
            if event.label in warning.sounding:
                warning.sounding.remove(event.label)
                warning.changed_s = now_s
            if alert.state == "unknown":
                warning.in_doubt.add(event.label)
            else:
                warning.in_doubt.discard(event.label)  # it has since been listened for, in vain

    def dismiss(self, ids: set[str]) -> None:
        for warning in self._warnings:
            if warning.id in ids:
                warning.is_dismissed = True

    def _latest(self, source: str, label: str) -> StandingWarning | None:
        for warning in reversed(self._warnings):
            if warning.source == source and family_of(warning.label) == family_of(label):
                return warning
        return None

    def _begin(self, source: str, label: str, onset_s: float, now_s: float) -> StandingWarning:
        self._warnings = [
            each
            for each in self._warnings
            if each.sounding or not each.is_dismissed or now_s - each.changed_s < _SAME_WITHIN_S
        ]
        if len(self._warnings) >= _MAX_KEPT:
            self._warnings.remove(min(self._warnings, key=_urgency))
        warning = StandingWarning(secrets.token_hex(6), source, label, onset_s, changed_s=now_s)
        self._warnings.append(warning)
        return warning

    def encode(self) -> bytes:
        kept = [warning for warning in self._warnings if not warning.is_dismissed]
        return msgspec.json.encode(_File(1, kept))

    def save(self, encoded: bytes) -> None:
        make_folder(self._path.parent)
        safe_files.write_file(self._path, encoded)


def _urgency(warning: StandingWarning) -> tuple[bool, int, float]:
    return bool(warning.sounding), exactness(warning.label), warning.began_s


def _read(path: Path) -> list[StandingWarning]:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_File).warnings
    except FileNotFoundError:
        return []
    except (OSError, msgspec.DecodeError) as error:
        log.warning("%s cannot be read (%s), so earlier warnings are not shown", path, error)
        return []
