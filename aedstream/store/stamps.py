"""Tells cheaply whether a file has changed."""

from pathlib import Path
from typing import NamedTuple


class Stamp(NamedTuple):
    inode: int
    modified_ns: int
    n_bytes: int


def stamp_of(path: Path) -> Stamp | None:
    """None if the file is missing or out of reach."""
    try:
        facts = path.stat()
    except OSError:
        return None
    return Stamp(facts.st_ino, facts.st_mtime_ns, facts.st_size)
