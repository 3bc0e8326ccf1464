"""Digests of the taught labels that were deleted, so that settings may go on naming them."""

from pathlib import Path

from .. import safe_files
from .deletions import digest_of
from .stamps import Stamp, stamp_of

_FILE = "deleted-labels.txt"
_HEADING = "aedstream deleted labels 1"


def _read(folder: Path) -> set[str]:
    try:
        return set((folder / _FILE).read_text(errors="replace").splitlines()[1:])
    except FileNotFoundError:
        return set()


def add(folder: Path, label: str) -> None:
    """Each call changes the stamp."""
    digests = sorted(_read(folder) | {digest_of(label)})
    safe_files.write_file(folder / _FILE, "\n".join([_HEADING, *digests, ""]).encode())


def holds(folder: Path, label: str) -> bool:
    return digest_of(label) in _read(folder)


def stamp(folder: Path) -> Stamp | None:
    return stamp_of(folder / _FILE)
