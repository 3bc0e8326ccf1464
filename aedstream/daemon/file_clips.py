"""Cuts clips from a file whose events are known, by the same rules as from a live source."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from ..messages.events import Event
from ..model.model import Model
from ..sinks.settings import Storage
from ..store.clips import Clip
from .audio_history import AudioHistory
from .clip_recorder import ClipRecorder


def cut_clips(
    blocks: Iterable[np.ndarray], events: Iterable[Event], model: Model, storage: Storage
) -> Iterator[tuple[Event, Clip]]:
    """Yield each end that keeps a clip. blocks are at the model's rate, and all are drawn.

    Each start and end is shown to the recorder at the sample where it was decided.
    """
    rate_hz = model.features.sample_rate_hz
    history = AudioHistory()
    recorder = ClipRecorder(storage, history)
    waiting = deque(sorted(events, key=lambda event: event.decided))
    n_samples = 0
    for block in blocks:
        while block.size:
            n_wanted = round(waiting[0].decided * rate_hz) - n_samples if waiting else block.size
            piece, block = np.split(block, [max(1, n_wanted)])
            history.add(n_samples / rate_hz, piece, rate_hz)
            history.drop_before(recorder.advance())
            n_samples += piece.size
            while waiting and round(waiting[0].decided * rate_hz) <= n_samples:
                event = waiting.popleft()
                clip = recorder.clip_for(event, model)
                if clip:
                    yield event, clip
