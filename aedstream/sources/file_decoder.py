"""Decodes a file's audio with FFmpeg, through damage, holes and joins."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import cast

import av
import numpy as np
from av.container import InputContainer

from ..errors import AedstreamError
from .channels import Downmixer
from .headers import find_ogg_link, has_stale_length, is_pcm_wav
from .holes import Hole, HoleFinder, start_of
from .packet_decoder import (
    KEEP_TRACKS,
    LENIENT_TAGS,
    PacketDecoder,
    format_of,
    is_end_marker,
    samples_of,
)
from .resample import Resampler

log = logging.getLogger(__name__)
# FFmpeg cuts a WAV file into packets of under 0.1 s, which cost far more to handle than to decode.
# It searches the first 32 for a hidden codec such as DTS, and one large packet holds as much.
_LARGE_PACKETS = {"max_size": str(1 << 17), "max_probe_packets": "1"}
# Smaller blocks are asked for to save memory, which large packets would take.
_MIN_BLOCK_FOR_LARGE_PACKETS = 1 << 15


@contextmanager
def open_file(path: str | PathLike[str]) -> Iterator[InputContainer]:
    """Open a file that has an audio track, to look at its header."""
    with _one_line_errors(path, lambda: 0.0), _open(path) as container:
        yield container


def stated_length_s(container: InputContainer) -> float:
    return (container.duration or 0) / av.time_base


def decode_blocks(
    path: str | PathLike[str],
    sample_rate_hz: int,
    channel: int | None,
    block_samples: int,
    *,
    warn: bool,
) -> Iterator[tuple[np.ndarray, bool]]:
    """Yield mono float32 blocks, each with whether it is the silence of a hole."""
    reader = _Reader(path, large_packets=block_samples >= _MIN_BLOCK_FOR_LARGE_PACKETS)
    n_samples = 0
    with _one_line_errors(path, lambda: n_samples / sample_rate_hz):
        # Files that were joined end to end can change format on the way.
        for kind, pieces in groupby(reader.pieces(warn=warn), _kind_of):
            if kind is Hole:
                seconds = sum(hole.seconds for hole in cast(Iterator[Hole], pieces))
                blocks = _silence(round(seconds * sample_rate_hz), block_samples)
            else:
                frames = _gather(cast(Iterator[av.AudioFrame], pieces), block_samples)
                blocks = _to_mono(frames, sample_rate_hz, channel)
            for block in blocks:
                n_samples += block.size
                yield block, kind is Hole
        if not n_samples:
            raise AedstreamError("the file holds no audio; record or copy it again")


@contextmanager
def _one_line_errors(
    path: str | PathLike[str], seconds_read: Callable[[], float]
) -> Iterator[None]:
    try:
        yield
    except AedstreamError as error:
        raise AedstreamError(f"{path}: {error}") from None
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise AedstreamError(f"{path}: {error.strerror}; check the path") from None
    except (av.FFmpegError, OSError) as error:
        problem = f"damaged after {seconds_read():.1f} s" if seconds_read() else "not audio"
        raise AedstreamError(
            f"{path}: {problem} ({error.strerror}); give a file that FFmpeg can decode"
        ) from None


def _open(
    path: str | PathLike[str], first_byte: int = 0, *, large_packets: bool = False
) -> InputContainer:
    options = KEEP_TRACKS | {"skip_initial_bytes": str(first_byte)}
    if Path(path).is_file():  # a pipe can be read only once
        if not Path(path).stat().st_size:
            raise AedstreamError("the file is empty; record or copy it again")
        if has_stale_length(Path(path)):
            options["ignore_length"] = "1"
        if large_packets and is_pcm_wav(Path(path)):
            options |= _LARGE_PACKETS
    # Without the protocol, FFmpeg reads a name such as 12:30.wav as a URL.
    container = av.open(f"file:{path}", "r", container_options=options, **LENIENT_TAGS)
    if not container.streams.audio:
        container.close()
        raise AedstreamError("the file has no audio track; give an audio or video file")
    return container


class _Reader:
    """Reads one file's frames and holes, and warns of what was wrong with it."""

    def __init__(self, path: str | PathLike[str], *, large_packets: bool) -> None:
        self._path = path
        self._large_packets = large_packets
        self._next_link_byte: int | None = 0

    def pieces(self, *, warn: bool) -> Iterator[av.AudioFrame | Hole]:
        holes = HoleFinder()
        n_damaged = 0
        while self._next_link_byte is not None:
            first_byte = self._next_link_byte
            self._next_link_byte = None
            with _open(self._path, first_byte, large_packets=self._large_packets) as container:
                decoder = PacketDecoder(container)
                frames = self._frames(container, decoder, first_byte)
                start_s = None if first_byte else start_of(container)
                yield from holes.mark(frames, decoder.tick_s, start_s)
                n_damaged += decoder.n_damaged
        if not warn:
            return
        if n_damaged and holes.audio_s:
            log.warning("%r: skipped %d damaged packets", str(self._path), n_damaged)
        holes.warn(str(self._path))

    def _frames(
        self, container: InputContainer, decoder: PacketDecoder, first_byte: int
    ) -> Iterator[av.AudioFrame]:
        packet = None
        try:
            for packet in container.demux(decoder.track):
                if is_end_marker(packet):
                    break
                yield from decoder.push(packet)
        except av.FFmpegError:
            # FFmpeg gives up where one Ogg stream is followed by another in a different format.
            if container.format.name == "ogg" and packet is not None and Path(self._path).is_file():
                reached_byte = max(first_byte, packet.pos or 0)
                self._next_link_byte = find_ogg_link(Path(self._path), reached_byte)
            if self._next_link_byte is None:
                raise
        yield from decoder.flush()


def _kind_of(piece: av.AudioFrame | Hole) -> object:
    return Hole if isinstance(piece, Hole) else format_of(piece)


def _silence(n_samples: int, block_samples: int) -> Iterator[np.ndarray]:
    for first in range(0, n_samples, block_samples):
        yield np.zeros(min(block_samples, n_samples - first), np.float32)


def _gather(frames: Iterable[av.AudioFrame], n_samples: int) -> Iterator[av.AudioFrame]:
    """Join small frames, because converting one costs as much as decoding it."""
    fifo = av.AudioFifo()
    for frame in frames:
        frame.pts = None
        fifo.write(frame)
        while fifo.samples >= n_samples:
            yield cast(av.AudioFrame, fifo.read(n_samples))
    rest = fifo.read()
    if rest:
        yield rest


def _to_mono(
    frames: Iterable[av.AudioFrame], sample_rate_hz: int, channel: int | None
) -> Iterator[np.ndarray]:
    """Mix and resample frames of one format."""
    mixer = Downmixer(channel)
    resampler = None
    for frame in frames:
        if resampler is None:
            resampler = Resampler(frame.sample_rate, sample_rate_hz)
        yield resampler.push(mixer.push(samples_of(frame)))
    if resampler is not None:
        yield resampler.flush()
