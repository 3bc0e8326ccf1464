"""Saves a source's last seconds as an example, if they hold a sound."""

import threading
from typing import NamedTuple

from ...daemon.listener import Listener
from ...errors import AedstreamError
from ..corrections import Corrections

_SHORTEST_S = 0.5


class _Saved(NamedTuple):
    """Up to when, on its clock, a listener's audio has been saved."""

    listener: Listener
    clock_s: float


class Takes:
    """No audio is saved twice under one label, so a repeated request is harmless."""

    def __init__(self, corrections: Corrections) -> None:
        self._corrections = corrections
        self._lock = threading.Lock()
        # By source and label.
        self._saved: dict[tuple[str, str], _Saved] = {}

    def save(self, listener: Listener, label: str, seconds: float) -> str | None:
        """Return advice about the take, if there is any."""
        from ...labels.take_quality import find_fault, trim

        # What a lost source has in memory is from long ago.
        if listener.state not in ("listening", "silent"):
            raise AedstreamError(f"no audio is coming from “{listener.name}”, so nothing was saved")
        with self._lock:
            clock_s = listener.detector.clock_s
            last = self._saved.get((listener.name, label))
            new_s = clock_s - last.clock_s if last and last.listener is listener else seconds
            samples, rate_hz = listener.last(min(seconds, new_s))
            is_short = samples.size < _SHORTEST_S * rate_hz
            fault = "faint" if is_short else find_fault(samples, rate_hz)
            if fault == "faint" and new_s < seconds:
                raise AedstreamError("there has been no new sound since the last example")
            if fault == "faint":
                raise AedstreamError(
                    "no sound stood out from the room, so nothing was saved. Make it louder, or"
                    " nearer to the microphone. If it is a steady sound, start it while recording"
                )
            if fault == "silent":
                raise AedstreamError(
                    f"“{listener.name}” was silent, so nothing was saved. It may be muted"
                )
            if fault != "clipped":
                samples = trim(samples, rate_hz)
            self._corrections.add_example(label, samples, rate_hz)
            self._saved[listener.name, label] = _Saved(listener, clock_s)
        if fault == "clipped":
            return "It was so loud that it is distorted. One from further away would be better."
        return None
