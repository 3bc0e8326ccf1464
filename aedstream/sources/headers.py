"""Looks into a file's bytes for audio that FFmpeg would stop short of."""

import mmap
import re
import struct
from pathlib import Path

_CHUNK_HEADER = struct.Struct("<4sI")
_RIFF_HEADER_BYTES = 12
_CHUNK_NAME = re.compile(rb"[\w ]{4}")
_TAG_NAMES = (b"ID3", b"TAG", b"APETAGEX")
# Writers pad a file to a disk block, which is not worth reading as audio.
_MAX_PADDING_BYTES = 4096
# An Ogg page's mark, its version, and the flag for the beginning of a stream.
_OGG_FIRST_PAGE = b"OggS\x00\x02"


def has_stale_length(path: Path) -> bool:
    """Whether a WAV file has audio beyond its stated length, as when its recorder was cut off."""
    with path.open("rb") as file:
        riff = file.read(_RIFF_HEADER_BYTES)
        if not (riff.startswith(b"RIFF") and riff.endswith(b"WAVE")):
            return False
        name = b""
        while name != b"data":
            header = file.read(_CHUNK_HEADER.size)
            if len(header) < _CHUNK_HEADER.size:
                return False
            name, n_bytes = _CHUNK_HEADER.unpack(header)
            audio_ends = file.tell() + n_bytes
            file.seek(audio_ends + n_bytes % 2)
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
