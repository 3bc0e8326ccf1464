"""Gives each span in a label file to the recording that it describes."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..errors import AedstreamError
from ..sources.files import probe
from . import audioset
from .file_index import FileIndex
from .label_files import Table
from .spans import Span

log = logging.getLogger(__name__)
# How far labels may run past their audio. Label files round their times, and codecs trim a little.
OVERHANG_S = 0.5
SpansByFile = dict[Path, list[Span]]


def _find_clip(segment_id: str, index: FileIndex, folder: Path, where: str) -> Path | None:
    for stem in [segment_id, *audioset.clip_stems(segment_id)]:
        if not index.candidates(stem, folder):
            continue
        file = index.find(stem, folder, where)
        may_be_whole = audioset.is_named_for_video(stem, segment_id) and file.is_file()
        if may_be_whole and probe(file).length_s > audioset.CLIP_S + OVERHANG_S:
            raise AedstreamError(
                f"{where}: {file.name} is longer than the clip {segment_id}; "
                f"cut out its {audioset.CLIP_S} s"
            )
        return file
    return None


def _locate_clips(path: Path, table: Table, index: FileIndex, folder: Path) -> SpansByFile:
    """Nobody has all of AudioSet's clips, since videos vanish."""
    located: SpansByFile = {}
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
            path,
            len(missing),
            len(table),
            missing[0],
        )
    return located


def _only_default(path: Path, defaults: Sequence[Path]) -> Path:
    if len(defaults) != 1:
        problem = "several recordings have" if defaults else "no recording has"
        raise AedstreamError(
            f"{path}: {problem} this name; name it like its audio file, or add a filename column"
        )
    return defaults[0]


def locate(
    path: Path, table: Table, index: FileIndex, folder: Path, defaults: Sequence[Path]
) -> SpansByFile:
    """defaults are the recordings that the table may belong to, if it names none."""
    if table.is_audioset:
        return _locate_clips(path, table, index, folder)
    if not table:
        return {file: [] for file in defaults}
    namesakes = index.named_like(path)
    is_for_namesake = len(table) == 1 and len(namesakes) == 1
    located: SpansByFile = {}
    for name, spans in table.items():
        where = table.first_mentions[name]
        if not name:
            file = _only_default(path, defaults)
        elif is_for_namesake and not index.loose_candidates(name, folder):
            # The two were renamed together, or the writer did not know the recording's name.
            file = namesakes[0]
            log.warning("%s: there is no %r, so these labels go to %s", where, name, file.name)
        else:
            file = index.find(name, folder, where)
        located.setdefault(file, []).extend(spans)
    return located


def locate_all(tables: Mapping[Path, Table], index: FileIndex, folder: Path) -> SpansByFile:
    """A data set may list its events twice: all together, and beside each recording."""
    located: SpansByFile = {}
    for path, table in tables.items():
        from_table = locate(path, table, index, folder, index.named_like(path))
        for file, spans in from_table.items():
            known = located.setdefault(file, [])
            known += _new_spans(file, spans, known)
    return located


def _new_spans(file: Path, spans: Sequence[Span], known: Sequence[Span]) -> list[Span]:
    """A second table may repeat a label's spans, or add other labels, but may not disagree."""
    repeats = set(known)
    first_mentions = {span.label: span.where for span in reversed(known)}
    new = [span for span in spans if span not in repeats]
    for span in new:
        if span.label in first_mentions:
            raise AedstreamError(
                f"{span.where}: {first_mentions[span.label]} gives other times for "
                f"{span.label!r} in {file.name}; move one of the two files away"
            )
    return new
