"""Every sound in the recordings. Its times stay in memory, and its embedding waits on the disk."""

from collections.abc import Callable, Iterator, Sequence
from tempfile import TemporaryFile

import numpy as np

from ....detector.builder import build
from ....detector.pipeline import Pipeline
from ....errors import AedstreamError
from ....messages.events import UNCLAIMED
from ....model.model import Model
from ....sources.resample import Resampler
from ..playback import EventLog, file_steps, overlaps_any
from ..roles import is_commonplace
from .recordings import Recording
from .sounds import JOIN_S, Sound, SoundFinder

# recording and heard_as are indices into the catalogue's recordings and labels.
SOUND = np.dtype(
    [
        ("recording", np.int32),
        ("onset_s", np.float64),
        ("offset_s", np.float64),
        ("speech_log_odds", np.float32),
        ("heard_as", np.int16),
    ]
)
# The index of UNCLAIMED among the labels.
NO_LABEL = 0
_STORED = np.dtype(np.float16)
# Embeddings are read back this many at a time, which is 3 MB.
_BATCH_SOUNDS = 4096


class _OwnModel:
    """Runs the user's model beside the built-in one, on the same blocks."""

    def __init__(self, model: Model, rate_hz: int) -> None:
        self._resampler = Resampler(rate_hz, model.features.sample_rate_hz)
        self._pipeline = Pipeline(model)

    def push(self, block: np.ndarray) -> np.ndarray:
        return self._pipeline.push(self._resampler.push(block[0])[None])

    def flush(self) -> np.ndarray:
        self._resampler.flush()  # what it holds back is only the padding
        return self._pipeline.flush()


class Catalogue:
    """The built-in net finds the sounds. They are heard as model's labels, or else as its own."""

    def __init__(self, built_in: Model, model: Model | None = None) -> None:
        self.recordings: list[Recording] = []
        self.labels = [UNCLAIMED]
        self.seconds = 0.0
        self.rate_hz = built_in.features.sample_rate_hz
        self._built_in = built_in
        self._model = model or built_in
        self._own_model = _OwnModel(model, self.rate_hz) if model else None
        self._chain = build(built_in, stop_after="nets" if model else "patterns")
        self._finder = SoundFinder(built_in)
        self._records = bytearray()
        self._embeddings = TemporaryFile()  # noqa: SIM115 (close closes it)

    @property
    def sounds(self) -> np.ndarray:
        """SOUND records, in the order of the recordings and then of time."""
        return np.frombuffer(self._records, SOUND)

    def embeddings(self) -> Iterator[np.ndarray]:
        """Yield batches (sound, value), in the order of sounds."""
        size = self._finder.embedding_size
        self._embeddings.seek(0)
        while batch := self._embeddings.read(_BATCH_SOUNDS * size * _STORED.itemsize):
            yield np.frombuffer(batch, _STORED).reshape(-1, size).astype(np.float32)

    def close(self) -> None:
        self._embeddings.close()

    def add(self, recording: Recording, on_progress: Callable[[float], object]) -> None:
        """on_progress is given the seconds of each block. What precedes any damage is kept."""
        steps = file_steps(recording.path, self._built_in)
        events = EventLog(self._model)
        n_earlier = self.sounds.size
        self._chain.reset()
        self._finder.reset(recording.first_s, recording.last_s)
        failure = None
        try:
            for block in steps:
                self._hear(block, events)
                on_progress(block.size / self.rate_hz)
        except AedstreamError as error:
            failure = error
        if steps.seconds:
            self._keep(self._finder.flush())
            events.add((self._own_model or self._chain).flush())
            self._describe(self.sounds[n_earlier:], recording, events.take(), steps.seconds)
            self.recordings.append(recording)
            self.seconds += steps.seconds
        if failure:
            raise failure

    def _hear(self, block: np.ndarray, events: EventLog) -> None:
        outputs = dict(self._chain.run(block))
        self._keep(self._finder.push(outputs["nets"][0], outputs["spectrum"][0]))
        if self._own_model:
            events.add(self._own_model.push(block))
        else:
            events.add(self._chain.decisions_in(outputs))

    def _keep(self, sounds: Sequence[Sound]) -> None:
        for sound in sounds:
            times_s = sound.onset_s, sound.offset_s
            fields = len(self.recordings), *times_s, sound.speech_log_odds, NO_LABEL
            self._records += np.array(fields, SOUND).tobytes()
            self._embeddings.write(sound.embedding.astype(_STORED).tobytes())

    def _describe(
        self, sounds: np.ndarray, recording: Recording, events: np.ndarray, length_s: float
    ) -> None:
        """Finish one recording's sounds, in place. Of several labels, the most specific wins."""
        for field in ("onset_s", "offset_s"):
            sounds[field] = sounds[field].clip(max=length_s)
        if recording.heard_as:
            sounds["heard_as"] = self._index_of(recording.heard_as)
        # An event names only the sound with which it begins, and not all that is heard over music.
        beginnings = events.copy()
        beginnings["offset_s"] = np.minimum(events["offset_s"], events["onset_s"] + JOIN_S)
        # Commonplace labels go first. Taught ones come late in a model, so they overwrite the rest.
        found = [self._model.all_labels[index] for index in np.unique(events["label"])]
        for label in sorted(found, key=is_commonplace, reverse=True):
            if label != UNCLAIMED:
                of_label = beginnings[events["label"] == self._model.all_labels.index(label)]
                sounds["heard_as"][overlaps_any(sounds, of_label)] = self._index_of(label)

    def _index_of(self, label: str) -> int:
        if label not in self.labels:
            self.labels.append(label)
        return self.labels.index(label)
