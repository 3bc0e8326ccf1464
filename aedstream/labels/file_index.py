"""Finds the recording that a label file means by a name."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from unicodedata import normalize

from ..errors import AedstreamError
from ..sources.files import is_audio


class _Likeness(NamedTuple):
    """How well a file suits a name. An earlier field outweighs the later ones."""

    is_exact: bool
    n_shared_folders: int
    is_beside: bool


def as_path(name: str) -> Path:
    """A name may have been written on Windows."""
    return Path(name.replace("\\", "/"))


def _parts(name: str) -> tuple[str, ...]:
    return PurePosixPath(normalize("NFC", name).replace("\\", "/").casefold()).parts


def _key(name: str) -> str:
    """The name without its folders, whatever its case."""
    parts = _parts(name)
    return parts[-1] if parts else ""


def _stems(name: str) -> list[str]:
    """For a.b.c, these are a.b and a."""
    pieces = name.split(".")
    return [".".join(pieces[:n_pieces]) for n_pieces in range(len(pieces) - 1, 0, -1)]


def _shared_tail(first: Sequence[str], second: Sequence[str]) -> int:
    n_shared = 0
    for one, other in zip(reversed(first), reversed(second), strict=False):
        if one != other:
            break
        n_shared += 1
    return n_shared


def _closest(files: Iterable[Path], name: str, folder: Path) -> list[Path]:
    likeness = {
        file: _Likeness(
            is_exact=file == folder / as_path(name),
            n_shared_folders=_shared_tail(_parts(name)[:-1], _parts(str(file.parent))),
            is_beside=file.parent == folder,
        )
        for file in files
    }
    best = max(likeness.values(), default=None)
    return [file for file, score in likeness.items() if score == best]


class FileIndex:
    """Finds the file whose path ends most like a name, which may lack its suffix."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._by_name = defaultdict(list)
        self._by_stem = defaultdict(list)
        self._by_folder = defaultdict(list)
        for file in files:
            for name in {file.name, file.stem}:
                self._by_name[_key(name)].append(file)
            for stem in _stems(file.name):
                self._by_stem[_key(stem)].append(file)
            self._by_folder[file.parent].append(file)

    def candidates(self, name: str, folder: Path) -> list[Path]:
        """The files that suit the name best. It was written in a file in folder."""
        return _closest(self._by_name.get(_key(name), ()), name, folder)

    def loose_candidates(self, name: str, folder: Path) -> list[Path]:
        """Failing a better match, a.wav finds a.flac, and a finds a.Mix-Headset.wav."""
        found = self.candidates(name, folder)
        if not found and is_audio(as_path(name)):
            found = self.candidates(name.rpartition(".")[0], folder)
        return found or _closest(self._by_stem.get(_key(name), ()), name, folder)

    def find(self, name: str, folder: Path, where: str) -> Path:
        found = self.loose_candidates(name, folder)
        if len(found) != 1:
            problem = "matches several files" if found else "is not"
            raise AedstreamError(f"{where}: {name!r} {problem} in {folder}; correct the name")
        return found[0]

    def named_like(self, path: Path) -> list[Path]:
        """The audio that a label file such as a.txt or a.Table.1.selections.txt belongs to."""
        for stem in _stems(path.name):
            found = self.candidates(str(path.parent / stem), path.parent)
            if found:
                return found
        beside = self._by_folder.get(path.parent, [])
        # Tools that write .label files give each recording a folder, and the two other names.
        if path.suffix.lower() == ".label" and len(beside) == 1:
            return beside
        return []
