"""Cuts each event's clip from its source's audio history, and silences the speech around it."""

import io
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from ..detector.detector import Detector, finished, push_together
from ..messages.events import Event
from ..model.file import load_model
from ..model.model import Model
from ..sinks.settings import Clips, is_speech
from ..sinks.store import Clip
from ..sources.files import write_clip
from .audio_history import CATCH_UP_S, AudioHistory, Block, samples_between

# An event's start can come this long after its onset, when a pattern must first be confirmed.
_LATEST_START_S = 14.0
# How many of the latest starts and ends of speech are remembered.
_SPEECH_EVENTS = 100


class _Interval(NamedTuple):
    first_s: float
    last_s: float


def _speech_label(model: Model) -> str | None:
    return next(filter(is_speech, model.labels), None)


@cache
def _built_in_model() -> Model:
    return load_model()


def _find_speech(model: Model, samples: np.ndarray, rate_hz: int) -> list[_Interval]:
    """By the source's own model if that knows speech, whatever labels the source reports."""
    if not _speech_label(model):
        model = _built_in_model()
    detector = Detector(model, sample_rate_hz=rate_hz, labels=_speech_label(model))
    (events,) = push_together([detector], [samples])  # with the kernel that a daemon has loaded
    events = finished(events + detector.flush())
    return [_Interval(event.onset, event.offset or event.onset) for event in events]


@dataclass(frozen=True)
class _PendingClip:
    """A clip that has yet to be encoded. That happens on an output's thread, not the source's.

    Times are on the source's clock. Without speech_model, only known_speech is silenced.
    """

    blocks: Sequence[Block]
    rate_hz: int
    clip: _Interval
    event: _Interval
    known_speech: Sequence[_Interval]
    speech_model: Model | None

    def encode(self) -> bytes:
        """Speech before and after the event is silenced."""
        samples = samples_between(self.blocks, self.rate_hz, self.clip.first_s, self.clip.last_s)
        for speech in self._speech():
            self._silence(samples, speech.first_s, min(speech.last_s, self.event.first_s))
            self._silence(samples, max(speech.first_s, self.event.last_s), speech.last_s)
        file = io.BytesIO()
        write_clip(file, samples, self.rate_hz)
        return file.getvalue()

    def _speech(self) -> list[_Interval]:
        speech = list(self.known_speech)
        if self.speech_model and self.blocks:
            first_s = max(self.blocks[0].start_s, self.clip.first_s - CATCH_UP_S)
            last_s = self.clip.last_s + CATCH_UP_S
            samples = samples_between(self.blocks, self.rate_hz, first_s, last_s)
            for found in _find_speech(self.speech_model, samples, self.rate_hz):
                speech.append(_Interval(first_s + found.first_s, first_s + found.last_s))
        return speech

    def _silence(self, samples: np.ndarray, first_s: float, last_s: float) -> None:
        first = max(0, round((first_s - self.clip.first_s) * self.rate_hz))
        last = max(0, round((last_s - self.clip.first_s) * self.rate_hz))
        samples[first:last] = 0


class ClipRecorder:
    """Call advance after each block joins the history, and clip_for with every event."""

    def __init__(self, settings: Clips, history: AudioHistory) -> None:
        self._settings = settings
        self._history = history
        self._keep_s = _LATEST_START_S + settings.lead_in_s
        self._model: Model | None = None
        # By event id: the starts of open events, and the clips of those that outlasted max_clip_s.
        self._recording: dict[int, Event] = {}
        self._full: dict[int, tuple[Event, Clip]] = {}
        self._speech: deque[Event] = deque(maxlen=_SPEECH_EVENTS)

    def advance(self) -> float:
        """Cut the clips that are full. Return the earliest time that a clip may yet need."""
        earliest_s = self._history.blocks[-1].start_s
        for start in list(self._recording.values()):
            if self._history.now_s > start.onset + self._settings.max_clip_s:
                del self._recording[start.id]
                self._full[start.id] = start, self._cut(start)
            earliest_s = min(earliest_s, start.onset)
        return earliest_s - self._keep_s

    def clip_for(self, event: Event, model: Model) -> Clip | None:
        """Answer an end with its clip, if that label's are kept."""
        self._model = model
        if not self._settings.keeps_clip(event.label):
            if is_speech(event.label):
                self._speech.append(event)
            return None
        if event.phase == "start":
            self._recording[event.id] = event
            return None
        self._recording.pop(event.id, None)
        if event.id in self._full:
            _, clip = self._full.pop(event.id)
            return clip
        return self._cut(event)

    def take_full(self) -> list[tuple[Event, Clip]]:
        """The starts whose clips are full, for a caller that cannot wait for their ends."""
        full = list(self._full.values())
        self._full.clear()
        return full

    def _cut(self, event: Event) -> Clip:
        blocks = list(self._history.blocks)
        oldest_s = blocks[0].start_s if blocks else 0
        first_s = max(oldest_s, event.onset - self._settings.lead_in_s)
        last_s = min(self._history.now_s, event.onset + self._settings.max_clip_s)
        # An end replaces its start.
        speech_by_id = {speech.id: self._interval_of(speech) for speech in self._speech}
        pending = _PendingClip(
            blocks,
            self._history.rate_hz,
            clip=_Interval(first_s, last_s),
            event=self._interval_of(event),
            known_speech=list(speech_by_id.values()),
            speech_model=None if self._settings.keeps_clip("speech") else self._model,
        )
        return Clip(first_s, pending.encode)

    def _interval_of(self, event: Event) -> _Interval:
        return _Interval(event.onset, event.offset or self._history.now_s)
