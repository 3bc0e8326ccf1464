"""Finds the places where a recording's timestamps run ahead of its audio."""

import logging
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import av
from av.container import InputContainer

log = logging.getLogger(__name__)
# Rounded timestamps and a codec's priming stay below this.
_MIN_HOLE_S = 0.1
# Timestamps that step back by more than this have started afresh, as in joined recordings.
_RESTART_S = 1.0
# The silence in one recording is limited, so that absurd timestamps cost little time and memory.
_FREE_SILENCE_S = 3600.0
_SILENCE_PER_AUDIO_S = 10.0


class Hole(NamedTuple):
    seconds: float


def start_of(container: InputContainer) -> float | None:
    """The timestamp, in seconds, that a player shows as zero."""
    if container.start_time is None:
        return None
    return container.start_time / av.time_base


class HoleFinder:
    """Keeps one recording's clock. Audio is never dropped, even where its timestamps overlap."""

    def __init__(self) -> None:
        self.audio_s = 0.0
        self._silence_s = 0.0
        self._n_holes = 0
        self._holes_s = 0.0
        self._first_hole_at_s = 0.0
        self._first_ignored_at_s: float | None = None

    def mark(
        self, frames: Iterable[av.AudioFrame], tick_s: float, start_s: float | None
    ) -> Iterator[av.AudioFrame | Hole]:
        """Yield the frames, with holes between them. start_s is the timestamp that is due first."""
        due_s = start_s
        previous_ahead_s = 0.0
        # A frame that jumps waits for the next, which tells whether its timestamp alone is wrong.
        held_frame = None
        jump_s = 0.0
        for frame in frames:
            pts = frame.pts
            ahead_s = None
            if pts is not None:
                if due_s is None:
                    due_s = pts * tick_s
                ahead_s = pts * tick_s - due_s
            if held_frame is not None:
                assert due_s is not None
                is_taken_back = ahead_s is not None and ahead_s / jump_s < 0.5
                if not is_taken_back:
                    yield from self._jump(jump_s)
                    due_s += jump_s
                    previous_ahead_s = 0.0
                    if ahead_s is not None:
                        ahead_s -= jump_s
                self.audio_s += held_frame.samples / held_frame.sample_rate
                yield held_frame
                held_frame = None
            length_s = frame.samples / frame.sample_rate
            if due_s is not None:
                due_s += length_s
            if ahead_s is not None:
                if ahead_s > _MIN_HOLE_S or ahead_s < previous_ahead_s - _RESTART_S:
                    held_frame = frame
                    jump_s = ahead_s
                    continue
                previous_ahead_s = ahead_s
            self.audio_s += length_s
            yield frame
        if held_frame is not None:
            yield from self._jump(jump_s)
            yield held_frame

    def _jump(self, seconds: float) -> Iterator[Hole]:
        if seconds < 0:
            return
        at_s = self.audio_s + self._silence_s
        if self._silence_s + seconds > _FREE_SILENCE_S + _SILENCE_PER_AUDIO_S * self.audio_s:
            if self._first_ignored_at_s is None:
                self._first_ignored_at_s = at_s
            return
        self._silence_s += seconds
        if self.audio_s:  # audio that starts after the video has lost nothing
            if not self._n_holes:
                self._first_hole_at_s = at_s
            self._n_holes += 1
            self._holes_s += seconds
        yield Hole(seconds)

    def warn(self, name: str) -> None:
        if self._n_holes:
            log.warning(
                "%r: %.1f s of audio is missing, first at %.1f s; it counts as silence",
                name,
                self._holes_s,
                self._first_hole_at_s,
            )
        if self._first_ignored_at_s is not None:
            log.warning(
                "%r: the timestamps jump too far at %.1f s; later times leave the jump out",
                name,
                self._first_ignored_at_s,
            )
