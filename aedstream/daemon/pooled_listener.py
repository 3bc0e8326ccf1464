"""One of many sources. Its own thread only reads, and the pool analyses it with the others."""

import threading
import time
from typing import Any

import numpy as np

from ..detector.detector import push_together
from ..errors import AedstreamError
from ..messages.events import Reason
from ..sources.base import Audio
from ..sources.playback import Playback
from .listener import Listener
from .pool import Pool

# A source that holds this much analyses it itself, so that it cannot outrun the pool.
_MAX_HELD_S = 2.0
# A file that is shed, or whose disk is slow, is looked at again after this long.
_RETRY_S = 0.2
# PyAV lets go of the GIL a dozen times for each packet. Hundreds of readers that had fallen behind
# would fill the processor with handing it on, so those that are this late queue for each packet.
_QUEUED_FROM_LATE_S = 0.05
_late_readers = threading.Lock()


class PooledListener(Listener):
    """The other arguments are Listener's. is_stream says that the source can connect again."""

    def __init__(self, pool: Pool["PooledListener"], *arguments: Any, is_stream: bool) -> None:
        super().__init__(*arguments)
        self._pool = pool
        # A file is read ahead, and the pool takes what is due, which spares its thread most wakes.
        self._playback = self.source if isinstance(self.source, Playback) else None
        self.is_stream = is_stream
        self._is_in_pool = False
        self._failure: AedstreamError | None = None
        # The audio that has gone unheard since it was shed.
        self._unheard_s = 0.0
        self._may_go_on = threading.Event()
        # While a stream queues to be read: how old its latest audio was.
        self.queued_late_s = 0.0

    def run(self) -> None:
        if self._playback:
            self._play(self._playback)
        elif self.is_stream:
            self._follow_stream()
        else:
            super().run()
        if self._failure:
            raise self._failure

    def shed(self) -> None:
        """Leave its audio unheard until resume. Meanwhile it is lost, as outputs must assume."""
        with self._lock:
            if not self.closed:
                self._flush("lost")
                self.is_shed = True
                self._may_go_on.clear()
                self._health.state = "lost"
                self._send_status()

    def resume(self) -> None:
        with self._lock:
            self.is_shed = False
            self._may_go_on.set()

    def close(self, reason: Reason) -> None:
        with self._lock:
            self._count_unheard()
        super().close(reason)
        self._may_go_on.set()

    def _count_unheard(self) -> None:
        if self._unheard_s:
            self._restart(self._unheard_s, self.detector.sample_rate_hz)
            self._unheard_s = 0.0

    def _follow_stream(self) -> None:
        """Reading a stream costs more than analysing it, so one that is shed is disconnected."""
        while not self.closed:
            for audio in self.source.blocks():
                self._hear(audio)
                self._queue_if_late(audio)
                if self.is_shed:
                    break
            else:
                return
            self._may_go_on.wait()

    def _queue_if_late(self, audio: Audio) -> None:
        ended_at = audio.captured_at + len(audio.samples) / audio.sample_rate_hz
        late_s = time.monotonic() - ended_at
        if late_s > _QUEUED_FROM_LATE_S:
            self.queued_late_s = late_s
            with _late_readers:
                time.sleep(0)  # the more threads want the GIL, the longer this takes
            self.queued_late_s = 0.0

    def _play(self, playback: Playback) -> None:
        playback.start()
        self._pool.add(self, playback.due)
        try:
            if not playback.read_ahead():
                return
        except AedstreamError as error:
            self._failure = error
        with self._lock:
            audio = playback.take_rest()
            if audio and not self.closed:
                self._receive(audio)

    def _receive(self, audio: Audio) -> None:
        if self.is_shed:
            duration_s = len(audio.samples) / audio.sample_rate_hz
            self._health.note_audio(duration_s, time.monotonic())
            self._unheard_s += audio.gap_s + duration_s
            return
        if self._unheard_s:
            self._count_unheard()
            self._health.state = None  # so that the log has no line for each source
        super()._receive(audio)

    def _have_analysed(self) -> None:
        if self._wanted_s < -_MAX_HELD_S:
            self._analyse_held()
        elif self._held and not self._is_in_pool:
            self._is_in_pool = True
            self._pool.add(self, time.monotonic())

    def _note_pause(self, pause_s: float) -> None:
        is_waiting_for_pool = self._playback and self._playback.has_audio
        if not is_waiting_for_pool:
            super()._note_pause(pause_s)

    def _take_due(self, now: float) -> np.ndarray | None:
        """Return the block to analyse, if there is one."""
        try:
            if self._playback and not self.closed:
                audio = self._playback.take(now)
                if audio:
                    self._receive(audio)
            return self._take_held() if self._held else None
        except AedstreamError as error:
            self._failure = error
            self.source.stop()
            return None

    def _leave_pool(self, now: float) -> None:
        self._is_in_pool = False
        self.source.wanted_s = self._wanted_s
        if self._playback and not self.closed:
            due = self._playback.due
            if self.is_shed or not self._playback.has_audio:
                due = now + _RETRY_S
            self._pool.add(self, due)


def analyse_together(listeners: list[PooledListener]) -> None:
    """The pool's work. A listener is never in two batches, so their locks cannot cross."""
    for listener in listeners:
        listener._lock.acquire()
    try:
        now = time.monotonic()
        heard = []
        blocks = []
        for listener in listeners:
            block = listener._take_due(now)
            if block is not None:
                heard.append(listener)
                blocks.append(block)
        detectors = [listener.detector for listener in heard]
        for listener, events in zip(heard, push_together(detectors, blocks), strict=True):
            listener._finish(events)
        for listener in listeners:
            listener._leave_pool(now)
    finally:
        for listener in listeners:
            listener._lock.release()
