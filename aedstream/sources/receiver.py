"""Joins the connections to one stream into one run of audio, each moment of it given once."""

import threading
import time
from collections.abc import Iterator
from math import inf

import av
import numpy as np

from .base import MAX_BURST_PAUSE_S, Audio
from .connection import Connection
from .holes import Hole, HoleFinder, start_of
from .packet_decoder import samples_of
from .repeats import RepeatFilter
from .timeline import STREAM_JITTER_S, Clock, Stamper, StreamTimeline

# A hole in a recording is played as silence, in blocks of this length.
_SILENCE_BLOCK_S = 0.1


class Receiver:
    """A recording is played at its real pace. Live audio is passed on as soon as it comes."""

    def __init__(self, name: str, stopping: threading.Event) -> None:
        self._name = name
        self._stopping = stopping
        self._stamper = Stamper()
        self._repeats = RepeatFilter()
        self.was_live = False
        # Of the current connection: the seconds of new audio, and its rate once there is some.
        self.new_audio_s = 0.0
        self._rate_hz = 0
        # The timestamps of the last packet that was new, and of the frame that should come next.
        self._last_packet_s = -inf
        self._due_s: float | None = None

    def receive(self, connection: Connection) -> Iterator[Audio]:
        """Yield the connection's audio, less what was given already, until it ends or fails."""
        self.new_audio_s = 0.0
        self._rate_hz = 0
        self._repeats.reconnect()
        try:
            if connection.is_recording and not (self.was_live and connection.is_playlist):
                yield from self._play(connection)
            else:
                yield from self._follow(connection)
        except (av.FFmpegError, OSError):
            yield from self._stamper.release()
            raise
        yield from self._stamper.release()

    def _new_frames(self, connection: Connection) -> Iterator[av.AudioFrame]:
        is_new = False
        for packet in connection.packets():
            if self._stopping.is_set():
                return
            # Repeats are decoded too, since a packet's sound depends on those before it.
            frames = connection.decoder.push(packet)
            is_new = not self._is_repeat(connection, packet, after_new=is_new)
            if is_new:
                if connection.time_s is not None:
                    self._last_packet_s = connection.time_s
                yield from frames
        if is_new:
            yield from connection.decoder.flush()

    def _is_repeat(self, connection: Connection, packet: av.Packet, *, after_new: bool) -> bool:
        if connection.format_name == "rtsp":
            return False  # it always starts from the present
        # A live playlist that has finished is read from its top, which may never have been
        # received, so only timestamps can tell what is old.
        has_finished = self.was_live and connection.length_s > 0
        is_old = connection.time_s is None or connection.time_s <= self._last_packet_s
        if has_finished and is_old and not after_new:
            return True
        return self._repeats.is_repeat(packet, time.monotonic())

    def _play(self, connection: Connection) -> Iterator[Audio]:
        is_first = self._last_packet_s == -inf
        start_s = start_of(connection.container) if is_first else None
        holes = HoleFinder()
        began = None
        hole_s = 0.0
        for piece in holes.mark(self._new_frames(connection), connection.decoder.tick_s, start_s):
            if isinstance(piece, Hole):
                hole_s += piece.seconds
                continue
            if began is None:
                began = time.monotonic()
            if piece.sample_rate != self._rate_hz:
                gap_s = 0.0 if self._rate_hz or self._repeats.is_seamless else None
                self._rate_hz = piece.sample_rate
                self._stamper.restart(self._rate_hz, clock=Clock, gap_s=gap_s)
            for samples in self._blocks_of(piece, hole_s):
                self.new_audio_s += len(samples) / self._rate_hz
                if self._stopping.wait(began + self.new_audio_s - time.monotonic()):
                    return
                yield from self._stamper.stamp(samples, time.monotonic())
            hole_s = 0.0
        holes.warn(self._name)

    def _blocks_of(self, frame: av.AudioFrame, hole_s: float) -> Iterator[np.ndarray]:
        """The silence before a frame, and then its samples."""
        samples = samples_of(frame)
        n_silent = round(hole_s * frame.sample_rate)
        block_samples = round(_SILENCE_BLOCK_S * frame.sample_rate)
        for first in range(0, n_silent, block_samples):
            yield np.zeros((min(block_samples, n_silent - first), samples.shape[1]), np.float32)
        yield samples

    def _follow(self, connection: Connection) -> Iterator[Audio]:
        clock = Clock if connection.has_timestamps else StreamTimeline
        for frame in self._new_frames(connection):
            self.was_live = True
            now = time.monotonic()
            time_s = None if frame.pts is None else frame.pts * connection.decoder.tick_s
            gap_s = self._gap_before(connection, time_s, now)
            if gap_s != 0 or frame.sample_rate != self._rate_hz:
                yield from self._stamper.release()
                self._rate_hz = frame.sample_rate
                self._stamper.restart(self._rate_hz, clock=clock, gap_s=gap_s)
            length_s = frame.samples / frame.sample_rate
            self.new_audio_s += length_s
            if time_s is not None:
                self._due_s = time_s
            if self._due_s is not None:
                self._due_s += length_s
            yield from self._stamper.stamp(samples_of(frame), now)

    def _gap_before(self, connection: Connection, time_s: float | None, now: float) -> float | None:
        """The seconds lost before a live frame, or None if only the time that passed can tell."""
        is_reconnection = not self._rate_hz
        if is_reconnection and self._repeats.is_seamless:
            return 0.0
        # Only a playlist's timestamps run on from one connection to the next.
        can_compare = connection.is_playlist if is_reconnection else connection.has_timestamps
        if can_compare and time_s is not None and self._due_s is not None:
            jump_s = time_s - self._due_s
            if abs(jump_s) <= STREAM_JITTER_S:
                return 0.0
            # No more can have been lost than time has passed. A longer jump is a clock being set.
            passed_s = self._stamper.quiet_s(now) + connection.longest_pause_s
            if connection.format_name != "rtsp":
                passed_s += MAX_BURST_PAUSE_S  # what a server had stored may have holes too
            if 0 < jump_s <= passed_s + STREAM_JITTER_S:
                return jump_s
        return None if is_reconnection else 0.0
