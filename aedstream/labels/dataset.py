"""Finds a data set's recordings and what is in them: a folder for each label, or label files."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from unicodedata import normalize
from urllib.parse import unquote

from ..errors import AedstreamError
from ..sources.files import find_audio, find_files, is_audio
from .spans import Span, label_key
from .tables import NotLabelsError, Table, first_mention, read_table, read_text

log = logging.getLogger(__name__)
BACKGROUND = "background"
# A folder whose name has this before a label holds sounds that were mistaken for that label.
DENIAL = "not_"
# Either of these holds all of a folder's labels, whatever else lies there.
_MASTER_TABLES = ("reference.tsv", "meta.txt")
_LABEL_SUFFIX = re.compile(r"\.(ann|csv|jsonl|rttm|tsv|txt)", re.IGNORECASE)
_SPLITS = {"train": "train", "training": "train", "test": "test", "evaluate": "test"}
_MAX_SPLIT_BYTES = 100 << 20
# Label files round their times, and codecs trim a little.
_OVERHANG_S = 0.5
Located = dict[Path, list[Span]]


@dataclass(frozen=True)
class Recording:
    """A clip has its folder's label, a labelled recording has spans, and others have neither."""

    path: Path
    spans: Sequence[Span] | None = None
    label: str | None = None

    def check_length(self, duration_s: float) -> None:
        for span in self.spans or ():
            if span.offset_s > duration_s + _OVERHANG_S:
                raise AedstreamError(
                    f"{span.where}: {span.offset_s:g} s is past the end of {self.path.name}, "
                    f"which lasts {duration_s:.1f} s; correct that row"
                )


def folder_for(data: Path, label: str) -> Path:
    """Where a label's clips go. What a folder's name cannot hold is written as in a URL."""
    name = re.sub(r'^\.|[%/\\:*?"<>|]', lambda found: f"%{ord(found[0]):02X}", label.strip())
    if not (0 < len(name.encode(errors="replace")) <= 200 and label.isprintable()):
        raise AedstreamError("a label is one short line of text")
    return data / name


def _parts(name: str) -> tuple[str, ...]:
    return PurePosixPath(normalize("NFC", name).replace("\\", "/").casefold()).parts


def _shared_tail(a: Sequence[str], b: Sequence[str]) -> int:
    pairs = zip(reversed(a), reversed(b), strict=False)
    return next((n for n, (x, y) in enumerate(pairs) if x != y), min(len(a), len(b)))


class _Index:
    """Finds the file whose path ends most like a name, which may lack its suffix."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._files = defaultdict(list)
        for file in files:
            for name in {file.name, file.stem}:
                self._files["".join(_parts(name))].append(file)

    def candidates(self, name: str, folder: Path) -> list[Path]:
        parts = _parts(name)
        likeness = {
            file: (
                file == folder / name,
                _shared_tail(parts[:-1], _parts(str(file.parent))),
                file.parent == folder,
            )
            for file in self._files.get("".join(parts[-1:]), ())
        }
        closest = max(likeness.values(), default=None)
        return [file for file, score in likeness.items() if score == closest]

    def find(self, name: str, folder: Path, where: str) -> Path:
        found = self.candidates(name, folder)
        if len(found) != 1:
            problem = "matches several files" if found else "is not"
            raise AedstreamError(f"{where}: {name!r} {problem} in {folder}; correct the name")
        return found[0]

    def named_like(self, path: Path) -> list[Path]:
        """The audio that a label file such as a.txt or a.Table.1.selections.txt belongs to."""
        name = path.name
        while name := name.rpartition(".")[0]:
            if found := self.candidates(str(path.parent / name), path.parent):
                return found
        return []


def _locate(path: Path, table: Table, index: _Index, folder: Path, own: Sequence[Path]) -> Located:
    """own holds the recording that the table is named for, if there is one."""
    located: Located = {file: [] for file in own if not table}
    for name, spans in table.items():
        if not name and len(own) != 1:
            raise AedstreamError(
                f"{path}: {'several recordings have' if own else 'no recording has'} this name; "
                "name it like its audio file, or add a filename column"
            )
        file = index.find(name, folder, first_mention(table, name)) if name else own[0]
        located.setdefault(file, []).extend(spans)
    return located


def _read_label_files(
    folder: Path, index: _Index, label_column: str | None, but_for: Path | None = None
) -> Located:
    located: Located = {}
    for path in find_files(folder, _LABEL_SUFFIX):
        if but_for and path.resolve().is_relative_to(but_for.resolve()):
            continue
        own = index.named_like(path)
        try:
            table = read_table(path, label_column)
        except NotLabelsError:
            if own:
                raise
            if path.suffix.lower() != ".txt":
                log.warning("%s is not a table of events in UTF-8, and was left out", path)
            continue
        for file, spans in _locate(path, table, index, folder, own).items():
            # A data set may list its events twice: all together, and beside each recording.
            known = set(located.setdefault(file, []))
            fresh = [span for span in spans if span not in known]
            said = {span.label: span.where for span in known}
            if clash := next((span for span in fresh if span.label in said), None):
                raise AedstreamError(
                    f"{clash.where}: {said[clash.label]} gives other times for {clash.label!r} in "
                    f"{file.name}; move one of the two files away"
                )
            located[file] += fresh
    return located


def read_dataset(
    data: Path, label_column: str | None = None, *, estimate: Path | None = None
) -> list[Recording]:
    """data is a folder, a label file, or a recording with a label file beside it.

    Where an estimate is to be scored, the audio need not be there, and the estimate may be.
    """
    with_audio = not estimate
    if not data.exists():
        raise AedstreamError(f"{data}: No such file or directory; check the path")
    if data.is_file() and is_audio(data):
        index = _Index([data])
        tables = [p for p in data.parent.iterdir() if _LABEL_SUFFIX.fullmatch(p.suffix)]
        if len(own := [path for path in tables if index.named_like(path)]) != 1:
            raise AedstreamError(f"{data}: give its label file, or a folder for each label")
        data = own[0]
    folder = data if data.is_dir() else data.parent
    files = find_audio(folder)
    masters = [p for p in map(folder.joinpath, _MASTER_TABLES) if p.exists()]
    if master := (data if data.is_file() else next(iter(masters), None)):
        table = read_table(master, label_column)
        named = [folder / name for name in table if name]
        if with_audio:
            files = sorted({*files, *(file for file in named if file.is_file())})
        elif not files:
            files = sorted(set(named))
        own = _Index(files).named_like(master) if not named else []
        if data.is_file() and not named:
            files = own = own or [master] * (not with_audio)
        located = _locate(master, table, _Index(files), folder, own)
        if not located:
            raise AedstreamError(f"{master}: the table has no rows; list each file's events in it")
    else:
        located = _read_label_files(folder, _Index(files), label_column, estimate)
    recordings = []
    for file in files:
        parents = file.relative_to(folder).parts[:-1]
        if file in located:
            spans = [span for span in located[file] if label_key(span.label) != BACKGROUND]
            recordings.append(Recording(file, spans))
        elif parents and label_key(parents[0]) == BACKGROUND:
            recordings.append(Recording(file, label=BACKGROUND))
        else:
            is_clip = parents and not located
            label = normalize("NFC", unquote(parents[0])).strip() if is_clip else None
            recordings.append(Recording(file, label=label))
    if not any(recording.label or recording.spans is not None for recording in recordings):
        raise AedstreamError(
            f"{data}: no labelled audio was found; give a folder that holds a folder for each "
            "label, or recordings with a reference.tsv or other label files"
        )
    return recordings


def read_estimate(
    path: Path, data: Path, recordings: Sequence[Recording], label_column: str | None = None
) -> Mapping[Path, Sequence[Span]]:
    """Match another system's label file, or folder of them, to a data set's recordings."""
    files = [recording.path for recording in recordings]
    index, folder = _Index(files), data if data.is_dir() else data.parent
    if path.is_dir():
        return _read_label_files(path, index, label_column)
    own = files if len(files) == 1 else index.named_like(path)
    return _locate(path, read_table(path, label_column), index, folder, own)


def choose(recordings: Sequence[Recording], split: Path, part: str) -> list[Recording]:
    """Keep the files that begin split's lines. If lines also say train or test, keep part."""
    try:
        if split.stat().st_size > _MAX_SPLIT_BYTES:
            raise AedstreamError(f"{split}: the list is over {_MAX_SPLIT_BYTES >> 20} MB")
        lines = read_text(split).splitlines()
    except (OSError, UnicodeDecodeError) as error:
        raise AedstreamError(f"{split}: {error}; give a UTF-8 list of files") from None
    index = _Index(recording.path for recording in recordings)
    rows: list[tuple[Path, str | None]] = []
    for number, line in enumerate(lines, 1):
        cells = [cell.strip(' "') for cell in re.split(r"[\t;,]", line)]
        name = line.strip() if index.candidates(line.strip(), split.parent) else cells[0]
        # Anything before the first file is a title or a header.
        if name and (rows or is_audio(Path(name)) or index.candidates(name, split.parent)):
            said = _SPLITS.get("".join(cells[1:2]).casefold())
            rows.append((index.find(name, split.parent, f"{split}, line {number}"), said))
    wanted = part if any(said for _, said in rows) else None
    chosen = {file for file, said in rows if said == wanted}
    if not chosen:
        raise AedstreamError(f"{split}: it lists no file to {part} on; put one file on each line")
    return [recording for recording in recordings if recording.path in chosen]


def respell(recordings: Iterable[Recording], known: Sequence[str] = ()) -> list[Recording]:
    """Give labels that differ only in case or spacing one spelling: known's, or else the first."""
    spellings = {label_key(label): label for label in (BACKGROUND, *known)}

    def spell(label: str) -> str:
        return spellings.setdefault(label_key(label), label)

    return [
        Recording(
            old.path,
            old.spans and [replace(span, label=spell(span.label)) for span in old.spans],
            old.label and spell(old.label),
        )
        for old in recordings
    ]
