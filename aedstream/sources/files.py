"""Audio files, decoded by FFmpeg a block at a time."""

import logging
import os
import re
import wave
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

import av
import numpy as np
from av.container import InputContainer

from ..errors import AedstreamError
from .channels import Downmixer
from .headers import find_ogg_link, has_stale_length
from .holes import Hole, HoleFinder, start_of
from .packet_decoder import (
    KEEP_TRACKS,
    LENIENT_TAGS,
    FloatConverter,
    PacketDecoder,
    format_of,
    is_end_marker,
)
from .resample import Resampler

log = logging.getLogger(__name__)
# Half an hour of float32 at 16 kHz takes 115 MB.
MAX_CLIP_S = 1800
_BLOCK_SAMPLES = 1 << 16
# Only a folder's files are chosen by suffix. A file that is named is always tried.
_AUDIO_SUFFIX = re.compile(
    r"\.(3gp|aac|e?ac3|aif[cf]?|amr|ape|au|avi|bwf|caf|dts|flac|flv|gsm|m4[abv]|mk[av]|mov|mp[234]"
    r"|mpe?g|m?ts|og[agv]|opus|rf64|snd|sp[hx]|tta|voc|w64|wave?|webm|wm[av]|wv)",
    re.IGNORECASE,
)


def is_audio(path: Path) -> bool:
    return bool(_AUDIO_SUFFIX.fullmatch(path.suffix))


def find_files(folder: Path, suffix: re.Pattern[str]) -> list[Path]:
    """List the files under a folder, in order, leaving out hidden ones. Links are followed."""
    found = []
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        found += [path for path in paths if suffix.fullmatch(path.suffix) and path.is_file()]
    return sorted(found)


def find_audio(folder: Path) -> list[Path]:
    return find_files(folder, _AUDIO_SUFFIX)


class Header(NamedTuple):
    """length_s is 0 if the file does not state it."""

    sample_rate_hz: int
    length_s: float


def probe(path: str | PathLike[str]) -> Header:
    with _one_line_errors(path, lambda: 0.0), _open(path) as container:
        track = container.streams.audio[0]
        length_s = (container.duration or 0) / av.time_base
        if "ignore_length" in container.container_options and track.bit_rate:
            length_s = 8 * Path(path).stat().st_size / track.bit_rate
        return Header(track.rate, length_s)


class Tags(NamedTuple):
    """A file's metadata, by FFmpeg's names for it in lower case."""

    texts: dict[str, str]
    length_s: float


def read_tags(path: str | PathLike[str]) -> Tags:
    with _one_line_errors(path, lambda: 0.0), _open(path) as container:
        texts = container.streams.audio[0].metadata | container.metadata
        length_s = (container.duration or 0) / av.time_base
        return Tags({name.lower(): text for name, text in texts.items()}, length_s)


class MarkedBlock(NamedTuple):
    samples: np.ndarray
    is_hole: bool


def read_blocks(
    path: str | PathLike[str],
    sample_rate_hz: int,
    channel: int | None = None,
    block_samples: int = _BLOCK_SAMPLES,
) -> Iterator[np.ndarray]:
    """Yield the first audio track as mono float32 blocks, in fixed memory.

    Holes become silence, so that every sample is where a player would have it.
    """
    for block in _read_marked(path, sample_rate_hz, channel, block_samples, warn=True):
        yield block.samples


def read_again(path: str | PathLike[str], sample_rate_hz: int) -> Iterator[MarkedBlock]:
    """As read_blocks, with the holes marked, and without repeating its warnings."""
    return _read_marked(path, sample_rate_hz, None, _BLOCK_SAMPLES, warn=False)


def _read_marked(
    path: str | PathLike[str],
    sample_rate_hz: int,
    channel: int | None,
    block_samples: int,
    *,
    warn: bool,
) -> Iterator[MarkedBlock]:
    n_samples = 0
    with _one_line_errors(path, lambda: n_samples / sample_rate_hz):
        # Files that were joined end to end can change format on the way.
        for kind, pieces in groupby(_Reader(path).pieces(warn=warn), _kind_of):
            if kind is Hole:
                seconds = sum(hole.seconds for hole in cast(Iterator[Hole], pieces))
                blocks = _silence(round(seconds * sample_rate_hz), block_samples)
            else:
                frames = _gather(cast(Iterator[av.AudioFrame], pieces), block_samples)
                blocks = _to_mono(frames, sample_rate_hz, channel)
            for block in blocks:
                n_samples += block.size
                yield MarkedBlock(block, kind is Hole)
        if not n_samples:
            raise AedstreamError("the file holds no audio; record or copy it again")


def read_clip(path: str | PathLike[str], sample_rate_hz: int) -> np.ndarray:
    """Return a file from a label's folder, which must be short enough to search whole."""
    blocks = []
    n_samples = 0
    for block in read_blocks(path, sample_rate_hz):
        blocks.append(block)
        n_samples += block.size
        if n_samples > MAX_CLIP_S * sample_rate_hz:
            raise AedstreamError(
                f"{path}: a clip may last {MAX_CLIP_S // 60} minutes; split it, or use a label file"
            )
    return np.concatenate(blocks)


def write_clip(target: str | PathLike[str] | BinaryIO, samples: np.ndarray, rate_hz: int) -> None:
    """Write mono floats as 16-bit WAV."""
    whole = np.round(np.nan_to_num(samples).clip(-1, 32767 / 32768) * 32768).astype("<i2")
    with wave.open(os.fspath(target) if isinstance(target, PathLike) else target, "wb") as file:
        file.setparams((1, 2, rate_hz, whole.size, "NONE", ""))
        file.writeframes(whole.tobytes())


def read_audio(path: str | PathLike[str], sample_rate_hz: int) -> np.ndarray:
    """Return a whole file as mono float32."""
    return np.concatenate(list(read_blocks(path, sample_rate_hz)))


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


def _open(path: str | PathLike[str], first_byte: int = 0) -> InputContainer:
    options = KEEP_TRACKS | {"skip_initial_bytes": str(first_byte)}
    if Path(path).is_file():  # a pipe can be read only once
        if not Path(path).stat().st_size:
            raise AedstreamError("the file is empty; record or copy it again")
        if has_stale_length(Path(path)):
            options["ignore_length"] = "1"
    # Without the protocol, FFmpeg reads a name such as 12:30.wav as a URL.
    container = av.open(f"file:{path}", "r", container_options=options, **LENIENT_TAGS)
    if not container.streams.audio:
        container.close()
        raise AedstreamError("the file has no audio track; give an audio or video file")
    return container


class _Reader:
    """Reads one file's frames and holes, and warns of what was wrong with it."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self._path = path
        self._next_link_byte: int | None = 0

    def pieces(self, *, warn: bool) -> Iterator[av.AudioFrame | Hole]:
        holes = HoleFinder()
        n_damaged = 0
        while self._next_link_byte is not None:
            first_byte = self._next_link_byte
            self._next_link_byte = None
            with _open(self._path, first_byte) as container:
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
    converter = FloatConverter()
    mixer = Downmixer(channel)
    resampler = None
    for frame in frames:
        if resampler is None:
            resampler = Resampler(frame.sample_rate, sample_rate_hz)
        yield resampler.push(mixer.push(converter.convert(frame)))
    if resampler is not None:
        yield resampler.flush()
