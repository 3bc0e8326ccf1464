"""What one source's audio is kept for: the store's clips, and those that notifications attach."""

from collections.abc import Callable

import numpy as np

from ..messages.events import Event
from ..model.model import Model
from ..sinks.settings import Clips, Storage
from ..sinks.store import Clip
from .audio_history import CATCH_UP_S, AudioHistory
from .clip_recorder import ClipRecorder

Attach = Callable[[Event, Clip], None]
# Enough to tell what a sound is, and small enough for any service.
_ATTACHED_CLIPS = Clips(max_clip_s=10)


class KeptAudio:
    """history holds as much as any clip may yet need. Without storage, the store gets none."""

    def __init__(self, storage: Storage | None) -> None:
        self.history = AudioHistory()
        self._recorder = ClipRecorder(storage, self.history) if storage else None
        self._attachment_recorder: ClipRecorder | None = None
        self._attach: Attach | None = None

    def send_attachments_to(self, attach: Attach | None) -> None:
        self._attach = attach
        if not attach:
            self._attachment_recorder = None
        elif not self._attachment_recorder:
            self._attachment_recorder = ClipRecorder(_ATTACHED_CLIPS, self.history)

    def add(self, start_s: float, mono: np.ndarray, rate_hz: int) -> None:
        self.history.add(start_s, mono, rate_hz)
        needed_s = start_s - CATCH_UP_S
        if self._recorder:
            needed_s = self._recorder.advance()
        if self._attach and self._attachment_recorder:
            needed_s = min(needed_s, self._attachment_recorder.advance())
            for start, clip in self._attachment_recorder.take_full():
                self._attach(start, clip)
        self.history.drop_before(needed_s)

    def clip_for(self, event: Event, model: Model) -> Clip | None:
        """The store's. Call it with every event."""
        return self._recorder.clip_for(event, model) if self._recorder else None

    def attach_to(self, event: Event, model: Model) -> None:
        """Call it with every event, once that has been sent."""
        if self._attach and self._attachment_recorder:
            attachment = self._attachment_recorder.clip_for(event, model)
            # At the end of a long event, the history no longer holds its beginning.
            if attachment and attachment.start_s < event.onset + _ATTACHED_CLIPS.max_clip_s / 2:
                self._attach(event, attachment)
