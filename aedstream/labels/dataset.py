"""Finds a data set's recordings and what is in them: a folder for each label, or label files."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from unicodedata import normalize
from urllib.parse import unquote

from ..errors import AedstreamError
from ..sources.files import find_audio, find_files, is_audio, probe
from . import audioset
from .columns import NotLabelsError
from .file_index import FileIndex, as_path
from .label_files import MAX_BYTES, Table, read_display_names, read_table, read_text
from .spans import Span, label_key

log = logging.getLogger(__name__)
BACKGROUND = "background"
# A folder whose name has this before a label holds sounds that were mistaken for that label.
DENIAL = "not_"
# Either of these holds all of a folder's labels, whatever else lies there.
_MASTER_TABLES = ("reference.tsv", "meta.txt")
_LABEL_SUFFIX = re.compile(r"\.(ann|csv|jsonl|label|rttm|tsv|txt)", re.IGNORECASE)
_SPLITS = {"train": "train", "training": "train", "test": "test", "evaluate": "test"}
# File systems allow 255.
_MAX_FOLDER_BYTES = 200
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
    if not (0 < len(name.encode(errors="replace")) <= _MAX_FOLDER_BYTES and label.isprintable()):
        raise AedstreamError("a label is one short line of text")
    return data / name


def _find_clip(segment_id: str, index: FileIndex, folder: Path, where: str) -> Path | None:
    for stem in [segment_id, *audioset.clip_stems(segment_id)]:
        if not index.candidates(stem, folder):
            continue
        file = index.find(stem, folder, where)
        may_be_whole = audioset.is_named_for_video(stem, segment_id) and file.is_file()
        if may_be_whole and probe(file)[1] > audioset.CLIP_S + _OVERHANG_S:
            raise AedstreamError(
                f"{where}: {file.name} is longer than the clip {segment_id}; "
                f"cut out its {audioset.CLIP_S} s"
            )
        return file
    return None


def _locate_clips(path: Path, table: Table, index: FileIndex, folder: Path) -> Located:
    """Nobody has all of AudioSet's clips, since videos vanish."""
    located: Located = {}
    missing = []
    for segment_id, spans in table.items():
        where = table.first_mentions[segment_id]
        file = _find_clip(segment_id, index, folder, where)
        if file is None:
            missing.append(segment_id)
        elif file in located:
            raise AedstreamError(
                f"{where}: {file.name} could be either of two clips; name it by its segment id"
            )
        else:
            located[file] = spans
    if missing:
        log.warning(
            "%s: %d of its %d clips, such as %s, have no audio and were left out",
            path, len(missing), len(table), missing[0],
        )  # fmt: skip
    return located


def _locate(
    path: Path, table: Table, index: FileIndex, folder: Path, own: Sequence[Path]
) -> Located:
    """own holds the recording that the table belongs to if it names none."""
    if table.is_audioset:
        return _locate_clips(path, table, index, folder)
    if not table:
        return {file: [] for file in own}
    namesakes = index.named_like(path)
    is_for_namesake = len(table) == 1 and len(namesakes) == 1
    located: Located = {}
    for name, spans in table.items():
        where = table.first_mentions[name]
        if not name:
            if len(own) != 1:
                raise AedstreamError(
                    f"{path}: {'several recordings have' if own else 'no recording has'} this "
                    "name; name it like its audio file, or add a filename column"
                )
            file = own[0]
        elif is_for_namesake and not index.loose_candidates(name, folder):
            # The two were renamed together, or the writer did not know the recording's name.
            file = namesakes[0]
            log.warning("%s: there is no %r, so these labels go to %s", where, name, file.name)
        else:
            file = index.find(name, folder, where)
        located.setdefault(file, []).extend(spans)
    return located


def _read_tables(
    folder: Path, index: FileIndex, label_column: str | None, but_for: Path | None = None
) -> dict[Path, Table]:
    tables = {}
    for path in find_files(folder, _LABEL_SUFFIX):
        if path.name == audioset.NAMES_FILE:
            continue
        if but_for and path.resolve().is_relative_to(but_for.resolve()):
            continue
        try:
            tables[path] = read_table(path, label_column)
        except NotLabelsError:
            if index.named_like(path):
                raise
            if path.suffix.lower() != ".txt":
                log.warning("%s is not a table of events in UTF-8, and was left out", path)
    return tables


def _locate_all(tables: Mapping[Path, Table], index: FileIndex, folder: Path) -> Located:
    """A data set may list its events twice: all together, and beside each recording."""
    located: Located = {}
    for path, table in tables.items():
        for file, spans in _locate(path, table, index, folder, index.named_like(path)).items():
            known = set(located.setdefault(file, []))
            first_mentions = {span.label: span.where for span in known}
            for span in spans:
                if span in known:
                    continue
                if span.label in first_mentions:
                    raise AedstreamError(
                        f"{span.where}: {first_mentions[span.label]} gives other times for "
                        f"{span.label!r} in {file.name}; move one of the two files away"
                    )
                located[file].append(span)
    return located


def _folder_of(path: Path) -> Path:
    return path if path.is_dir() else path.parent


def _with_display_names(located: Located, data: Path, estimate: Path | None) -> Located:
    """Replace AudioSet's machine ids, from the same list in a reference and in its estimate."""
    labels = {span.label for spans in located.values() for span in spans}
    machine_ids = set(filter(audioset.MACHINE_ID.fullmatch, labels))
    if not machine_ids:
        return located
    paths = find_files(_folder_of(data), _LABEL_SUFFIX)
    if estimate:
        paths += _folder_of(estimate).glob(audioset.NAMES_FILE)
    lists = [path for path in paths if path.name == audioset.NAMES_FILE]
    names = read_display_names(lists[0]) if lists else {}
    unnamed = machine_ids - names.keys()
    if unnamed:
        log.warning(
            "labels such as %s have no names; put AudioSet's %s in %s",
            min(unnamed), audioset.NAMES_FILE, _folder_of(data),
        )  # fmt: skip
    return {
        file: [replace(span, label=names.get(span.label, span.label)) for span in spans]
        for file, spans in located.items()
    }


def _label_file_of(audio: Path) -> Path:
    beside = list(audio.parent.iterdir())
    index = FileIndex(filter(is_audio, beside))
    tables = [path for path in beside if _LABEL_SUFFIX.fullmatch(path.suffix)]
    own = [path for path in tables if audio in index.named_like(path)]
    if len(own) != 1:
        raise AedstreamError(f"{audio}: give its label file, or a folder for each label")
    return own[0]


def _named_files(tables: Iterable[Table], folder: Path) -> list[Path]:
    return sorted({folder / as_path(name) for table in tables for name in table if name})


def _read_master(
    master: Path, data: Path, label_column: str | None, *, needs_audio: bool
) -> tuple[list[Path], Located]:
    """Return the recordings, and their spans, when one table holds all the labels."""
    folder = master.parent
    files = find_audio(folder)
    table = read_table(master, label_column)
    named = _named_files([table], folder)
    if needs_audio:
        files = sorted({*files, *(file for file in named if file.is_file())})
    elif not files:
        files = named
    own = FileIndex(files).named_like(master)
    if data.is_file() and not named:
        if not own and not needs_audio:
            own = [master]  # it stands in for its recording
        files = own
    elif data.is_file() and len(named) == 1 and len(own) == 1:
        is_elsewhere = set(FileIndex(files).loose_candidates(str(named[0]), folder)) - set(own)
        if not is_elsewhere:  # the folder's other recordings have label files of their own
            files = own
    located = _locate(master, table, FileIndex(files), folder, own)
    if table and not located:
        raise AedstreamError(f"{master}: none of its clips is in {folder}; put the audio there")
    if not located:
        raise AedstreamError(f"{master}: the table has no rows; list each file's events in it")
    return files, located


def _recording(file: Path, folder: Path, located: Located) -> Recording:
    if file in located:
        spans = [span for span in located[file] if label_key(span.label) != BACKGROUND]
        return Recording(file, spans)
    parents = file.relative_to(folder).parts[:-1]
    if parents and label_key(parents[0]) == BACKGROUND:
        return Recording(file, label=BACKGROUND)
    if parents and not located:
        return Recording(file, label=normalize("NFC", unquote(parents[0])).strip())
    return Recording(file)


def read_dataset(
    data: Path, label_column: str | None = None, *, estimate: Path | None = None
) -> list[Recording]:
    """data is a folder, a label file, or a recording with a label file beside it.

    Where an estimate is to be scored, the audio need not be there, and the estimate may be.
    """
    if not data.exists():
        raise AedstreamError(f"{data}: No such file or directory; check the path")
    if data.is_file() and is_audio(data):
        data = _label_file_of(data)
    folder = _folder_of(data)
    masters = [data] if data.is_file() else [folder / name for name in _MASTER_TABLES]
    master = next((path for path in masters if path.exists()), None)
    if master:
        files, located = _read_master(master, data, label_column, needs_audio=not estimate)
    else:
        files = find_audio(folder)
        tables = _read_tables(folder, FileIndex(files), label_column, estimate)
        if estimate and not files:
            files = _named_files(tables.values(), folder)
        located = _locate_all(tables, FileIndex(files), folder)
        if not located and any(table.is_audioset for table in tables.values()):
            raise AedstreamError(f"{data}: no clip is named by its segment id; rename the audio")
    located = _with_display_names(located, data, estimate)
    recordings = [_recording(file, folder, located) for file in files]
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
    index = FileIndex(files)
    if path.is_dir():
        located = _locate_all(_read_tables(path, index, label_column), index, path)
    else:
        own = files if len(files) == 1 else index.named_like(path)
        located = _locate(path, read_table(path, label_column), index, _folder_of(data), own)
    return _with_display_names(located, data, path)


def choose(recordings: Sequence[Recording], split: Path, part: str) -> list[Recording]:
    """Keep the files that begin split's lines. If lines also say train or test, keep part."""
    try:
        if split.stat().st_size > MAX_BYTES:
            raise AedstreamError(f"{split}: the list is over {MAX_BYTES >> 20} MB")
        lines = read_text(split).splitlines()
    except (OSError, UnicodeDecodeError) as error:
        raise AedstreamError(f"{split}: {error}; give a UTF-8 list of files") from None
    index = FileIndex(recording.path for recording in recordings)
    files_by_part: dict[str | None, set[Path]] = {}
    for number, line in enumerate(lines, 1):
        cells = [cell.strip(' "') for cell in re.split(r"[\t;,]", line)]
        name = line.strip() if index.candidates(line.strip(), split.parent) else cells[0]
        # Anything before the first file is a title or a header.
        is_file = is_audio(Path(name)) or index.loose_candidates(name, split.parent)
        if name and (files_by_part or is_file):
            said = _SPLITS.get(cells[1].casefold()) if len(cells) > 1 else None
            file = index.find(name, split.parent, f"{split}, line {number}")
            files_by_part.setdefault(said, set()).add(file)
    chosen = files_by_part.get(part if any(files_by_part) else None)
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
