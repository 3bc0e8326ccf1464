"""Audio files, decoded by FFmpeg a block at a time."""

import logging
import re
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from os import PathLike
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from ..errors import AedstreamError
from .resample import Resampler, to_mono

log = logging.getLogger(__name__)
_BLOCK_SAMPLES = 1 << 16
# PyAV 18, the last for Python 3.11, refuses tags that are not UTF-8. Later ones drop the option.
_LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "19" else {}
# Only a folder's files are chosen by suffix. A file that is named is always tried.
_AUDIO_SUFFIX = re.compile(
    r"\.(3gp|aac|e?ac3|aif[cf]?|amr|ape|au|avi|bwf|caf|dts|flac|flv|gsm|m4[abv]|mk[av]|mov|mp[234]"
    r"|mpe?g|m?ts|og[agv]|opus|rf64|snd|sp[hx]|tta|voc|w64|wave?|webm|wm[av]|wv)",
    re.IGNORECASE,
)


def find_audio(folder: Path) -> list[Path]:
    """List the audio files under a folder, in order, leaving out hidden ones."""
    return sorted(
        path
        for path in folder.rglob("*")
        if _AUDIO_SUFFIX.fullmatch(path.suffix)
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and path.is_file()
    )


def read_blocks(path: str | PathLike[str], sample_rate_hz: int) -> Iterator[np.ndarray]:
    """Yield the first audio track as mono float32 blocks, in fixed memory."""
    n_samples = 0
    try:
        if Path(path).is_file() and not Path(path).stat().st_size:
            raise AedstreamError("the file is empty; record or copy it again")
        # Without the protocol, FFmpeg reads a name such as 12:30.wav as a URL.
        with av.open(f"file:{path}", **_LENIENT_TAGS) as container:
            if not container.streams.audio:
                raise AedstreamError("the file has no audio track; give an audio or video file")
            # Files that were joined end to end can change format on the way.
            for (rate_hz, *_), frames in groupby(_decode(container, path), _format_of):
                for block in _convert(frames, Resampler(rate_hz, sample_rate_hz)):
                    n_samples += block.size
                    yield block
        if not n_samples:
            raise AedstreamError("the file holds no audio; record or copy it again")
    except AedstreamError as error:
        raise AedstreamError(f"{path}: {error}") from None
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise AedstreamError(f"{path}: {error.strerror}; check the path") from None
    except (av.FFmpegError, OSError) as error:
        problem = f"damaged after {n_samples / sample_rate_hz:.1f} s" if n_samples else "not audio"
        raise AedstreamError(
            f"{path}: {problem} ({error.strerror}); give a file that FFmpeg can decode"
        ) from None


def read_audio(path: str | PathLike[str], sample_rate_hz: int) -> np.ndarray:
    """Return a whole file as mono float32."""
    return np.concatenate(list(read_blocks(path, sample_rate_hz)))


def _decode(container: InputContainer, path: str | PathLike[str]) -> Iterator[av.AudioFrame]:
    """Go on past packets that do not decode, as players do."""
    frames: list[av.AudioFrame] = []
    n_damaged, any_good = 0, False
    for packet in container.demux(container.streams.audio[0]):
        try:
            frames = packet.decode()
            any_good |= bool(frames)
        except av.FFmpegError:
            n_damaged += 1  # the last good frames stand in for it, which keeps later times true
        yield from frames
    if n_damaged and any_good:
        log.warning("%r: skipped %d damaged packets", str(path), n_damaged)


def _format_of(frame: av.AudioFrame) -> tuple[int, str, str]:
    return frame.sample_rate, frame.format.name, frame.layout.name


def _gather(frames: Iterable[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    """Join small frames, because converting one costs as much as decoding it."""
    fifo = av.AudioFifo()
    for frame in frames:
        frame.pts = None
        fifo.write(frame)
        while block := fifo.read(_BLOCK_SAMPLES):
            yield block
    if rest := fifo.read():
        yield rest


def _convert(frames: Iterable[av.AudioFrame], resampler: Resampler) -> Iterator[np.ndarray]:
    to_float = av.AudioResampler("flt")
    for frame in chain(_gather(frames), [None]):
        for block in to_float.resample(frame):
            yield resampler.push(to_mono(block.to_ndarray().reshape(block.samples, -1)))
    yield resampler.flush()
