"""Looks into a file's bytes for audio that FFmpeg would stop short of, and for metadata."""

import mmap
import re
import struct
from collections.abc import Container, Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO

_CHUNK_HEADER = struct.Struct("<4sI")
_RIFF_HEADER_BYTES = 12
# Far more than a recorder writes. They bound the work on a damaged file.
_MAX_CHUNKS = 1000
_MAX_METADATA_BYTES = 1 << 16
_CHUNK_NAME = re.compile(rb"[\w ]{4}")
_TAG_NAMES = (b"ID3", b"TAG", b"APETAGEX")
# Integers, floats, and the extensible form, which recorders use for more bits or channels.
_PCM_FORMAT_TAGS = (b"\x01\x00", b"\x03\x00", b"\xfe\xff")
# Writers pad a file to a disk block, which is not worth reading as audio.
_MAX_PADDING_BYTES = 4096
# An Ogg page's mark, its version, and the flag for the beginning of a stream.
_OGG_FIRST_PAGE = b"OggS\x00\x02"


def _chunks(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Yield each chunk's name and size, with the file at the first byte of its content."""
    while True:
        header = file.read(_CHUNK_HEADER.size)
        if len(header) < _CHUNK_HEADER.size:
            return
        name, n_bytes = _CHUNK_HEADER.unpack(header)
        next_byte = file.tell() + n_bytes + n_bytes % 2
        yield name, n_bytes
        file.seek(next_byte)


def read_chunks(path: Path, names: Container[bytes]) -> dict[bytes, bytes]:
    """The contents of those chunks, if it is a WAV file and has them."""
    with path.open("rb") as file:
        if not file.read(_RIFF_HEADER_BYTES).endswith(b"WAVE"):
            return {}
        return {
            name: file.read(min(n_bytes, _MAX_METADATA_BYTES))
            for name, n_bytes in islice(_chunks(file), _MAX_CHUNKS)
            if name in names
        }


def is_pcm_wav(path: Path) -> bool:
    """Whether it is a WAV file whose samples are stored as they are, with no codec."""
    return read_chunks(path, [b"fmt "]).get(b"fmt ", b"").startswith(_PCM_FORMAT_TAGS)


def has_stale_length(path: Path) -> bool:
    """Whether a WAV file has audio beyond its stated length, as when its recorder was cut off."""
    with path.open("rb") as file:
        riff = file.read(_RIFF_HEADER_BYTES)
        if not (riff.startswith(b"RIFF") and riff.endswith(b"WAVE")):
            return False
        n_bytes = next((size for name, size in _chunks(file) if name == b"data"), None)
        if n_bytes is None:
            return False
        audio_ends = file.tell() + n_bytes
        n_left = path.stat().st_size - audio_ends
        if n_left <= _MAX_PADDING_BYTES:
            return False
        file.seek(audio_ends)
        following = file.read(_CHUNK_HEADER.size + 1)
    # Not every writer pads audio of odd length.
    return not (_is_metadata(following, n_left) or _is_metadata(following[1:], n_left))


def _is_metadata(header: bytes, n_left: int) -> bool:
    name, n_bytes = _CHUNK_HEADER.unpack_from(header)
    is_chunk = bool(_CHUNK_NAME.fullmatch(name)) and n_bytes <= n_left
    return is_chunk or header.startswith(_TAG_NAMES)


def find_ogg_link(path: Path, after_byte: int) -> int | None:
    """Where the next of several Ogg streams that were joined end to end begins."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        position = content.find(_OGG_FIRST_PAGE, after_byte + 1)
    return position if position >= 0 else None
