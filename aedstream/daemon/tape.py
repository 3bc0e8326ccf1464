"""A source's last seconds, in memory: for clips, examples, and a new model to catch up on."""

import io
from bisect import bisect
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from operator import itemgetter

import numpy as np

from ..detector.detector import Detector, finished
from ..messages.events import Event
from ..model.file import load_model
from ..model.model import Model
from ..sinks.settings import Storage
from ..sinks.store import Clip
from ..sources.files import write_clip

CATCH_UP_S = 3.0
EXAMPLE_S = 10.0
# An event's start can come this long after its onset, when a pattern must first be confirmed.
_LATEST_START_S = 12.0
Interval = tuple[float, float]
Blocks = Sequence[tuple[float, np.ndarray]]


def _join(blocks: Blocks, rate_hz: int, first_s: float, last_s: float) -> np.ndarray:
    if not blocks:
        return np.empty(0, np.float32)
    first, last = (max(0, round((time_s - blocks[0][0]) * rate_hz)) for time_s in (first_s, last_s))
    return np.concatenate([samples for _, samples in blocks])[first:last]


def _speech_label(model: Model) -> str | None:
    return next((label for label in model.labels if label.casefold() == "speech"), None)


@cache
def _built_in_model() -> Model:
    return load_model()


def _find_speech(model: Model, samples: np.ndarray, rate_hz: int) -> list[Interval]:
    """By the source's own model if that knows speech, whatever labels the source reports."""
    if not _speech_label(model):
        model = _built_in_model()
    detector = Detector(model, sample_rate_hz=rate_hz, labels=_speech_label(model))
    events = finished(detector.push(samples) + detector.flush())
    return [(event.onset, event.offset or event.onset) for event in events]


@dataclass(frozen=True)
class _Cut:
    """A clip that has yet to be encoded. That happens on the store's thread, not the source's.

    Times are on the source's clock. Without speech_model, only known_speech is silenced.
    """

    blocks: Blocks
    rate_hz: int
    clip: Interval
    event: Interval
    known_speech: Sequence[Interval]
    speech_model: Model | None

    def encode(self) -> bytes:
        """Speech before and after the event is silenced."""
        samples = _join(self.blocks, self.rate_hz, *self.clip)
        onset_s, offset_s = self.event
        for first_s, last_s in self._speech():
            samples[self._sample(first_s) : self._sample(min(last_s, onset_s))] = 0
            samples[self._sample(max(first_s, offset_s)) : self._sample(last_s)] = 0
        file = io.BytesIO()
        write_clip(file, samples, self.rate_hz)
        return file.getvalue()

    def _speech(self) -> list[Interval]:
        speech = list(self.known_speech)
        if self.speech_model and self.blocks:
            start_s = max(self.blocks[0][0], self.clip[0] - CATCH_UP_S)
            samples = _join(self.blocks, self.rate_hz, start_s, self.clip[1] + CATCH_UP_S)
            for first_s, last_s in _find_speech(self.speech_model, samples, self.rate_hz):
                speech.append((start_s + first_s, start_s + last_s))
        return speech

    def _sample(self, time_s: float) -> int:
        return max(0, round((time_s - self.clip[0]) * self.rate_hz))


class Tape:
    """Holds unbroken mono audio. Without storage, it keeps only what a new model needs."""

    def __init__(self, storage: Storage | None) -> None:
        self._storage = storage
        self._keep_s = _LATEST_START_S + storage.lead_in_s if storage else CATCH_UP_S
        self._blocks: deque[tuple[float, np.ndarray]] = deque()
        self.rate_hz, self._now_s = 1, 0.0
        self._model: Model | None = None
        self._recording: dict[int, Event] = {}
        self._finished: dict[int, Clip] = {}
        self._speech: deque[Event] = deque(maxlen=100)

    def clear(self) -> None:
        self._blocks.clear()

    def add(self, start_s: float, samples: np.ndarray, rate_hz: int) -> None:
        self._blocks.append((start_s, samples))
        self.rate_hz, self._now_s = rate_hz, start_s + samples.size / rate_hz
        oldest_s = start_s - self._keep_s
        for start in list(self._recording.values()) if self._recording else ():
            assert self._storage
            if self._now_s > start.onset + self._storage.max_clip_s:
                self._finished[start.id] = self._cut(self._recording.pop(start.id))
            oldest_s = min(oldest_s, start.onset - self._keep_s)
        while len(self._blocks) > 1 and self._blocks[1][0] <= oldest_s:
            self._blocks.popleft()

    def last(self, seconds: float) -> np.ndarray:
        n_blocks = len(self._blocks) - bisect(
            self._blocks, self._now_s - seconds, key=itemgetter(0)
        )
        blocks = list(self._blocks)[-n_blocks - 1 :]
        return _join(blocks, self.rate_hz, self._now_s - seconds, self._now_s)

    def clip_for(self, event: Event, model: Model) -> Clip | None:
        """Show it every event. It answers an end with the clip, if that label's are kept."""
        if not self._storage:
            return None
        self._model = model
        if not self._storage.keeps_clip(event.label):
            if event.label.casefold() == "speech":
                self._speech.append(event)
            return None
        if event.phase == "start":
            self._recording[event.id] = event
            return None
        self._recording.pop(event.id, None)
        return self._finished.pop(event.id, None) or self._cut(event)

    def _cut(self, event: Event) -> Clip:
        assert self._storage
        blocks, end_s = list(self._blocks), event.offset or self._now_s
        first_s = max(blocks[0][0] if blocks else 0, event.onset - self._storage.lead_in_s)
        last_s = min(self._now_s, event.onset + self._storage.max_clip_s)
        speech = {heard.id: (heard.onset, heard.offset or self._now_s) for heard in self._speech}
        keeps_speech = self._storage.keeps_clip("speech")
        cut = _Cut(
            blocks,
            self.rate_hz,
            clip=(first_s, last_s),
            event=(event.onset, end_s),
            known_speech=list(speech.values()),
            speech_model=None if keeps_speech else self._model,
        )
        return Clip(first_s, cut.encode)
