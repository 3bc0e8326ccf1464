"""Scores a detector, or another table, against a folder's reference.tsv."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any
from unicodedata import normalize

from tqdm import tqdm

from ..errors import AedstreamError
from ..labels.spans import Span
from ..labels.tables import read_table
from ..sources.files import find_audio
from .metrics import Scorer

log = logging.getLogger(__name__)
REFERENCE_NAME = "reference.tsv"
Table = Mapping[Path, Sequence[Span]]


def _key(label: str) -> str:
    return re.sub(r"[\s_-]+", "_", label.casefold())


def _parts(name: str) -> tuple[str, ...]:
    return PurePosixPath(normalize("NFC", name).replace("\\", "/").casefold()).parts


def _shared_tail(a: Sequence[str], b: Sequence[str]) -> int:
    pairs = zip(reversed(a), reversed(b), strict=False)
    return next((n for n, (x, y) in enumerate(pairs) if x != y), min(len(a), len(b)))


def _locate(
    table_path: Path, table: Mapping[str, Sequence[Span]], folder: Path, files: Iterable[Path]
) -> Table:
    """Match each name in a table to the file whose path ends most like it."""
    by_name = defaultdict(list)
    for file in files:
        by_name[_parts(file.name)[-1]].append(file)
    located: defaultdict[Path, list[Span]] = defaultdict(list)
    for name, spans in table.items():
        parts = _parts(name)
        likeness = {
            file: (file == folder / name, _shared_tail(parts, _parts(str(file))))
            for file in by_name["".join(parts[-1:])]
        }
        closest = max(likeness.values(), default=None)
        best = [file for file, score in likeness.items() if score == closest]
        if len(best) != 1:
            problem = "matches several files" if best else "is not"
            raise AedstreamError(f"{table_path}: {name!r} {problem} in {folder}; correct the name")
        located[best[0]] += spans
    return located


def read_reference(data: Path, *, with_audio: bool) -> Table:
    """data is a folder with a reference.tsv, or the table itself. Unlisted audio has no events."""
    path = data / REFERENCE_NAME if data.is_dir() else data
    table, folder = read_table(path), path.parent
    files = find_audio(folder)
    named = [folder / name for name in table]
    if with_audio:
        files = sorted({*files, *(file for file in named if file.is_file())})
    elif not files:
        files = sorted(set(named))
    located = _locate(path, table, folder, files)
    if not located:
        raise AedstreamError(f"{path}: the table has no rows; list each file's events in it")
    if unlisted := [file for file in files if file not in located]:
        log.warning(
            "%d audio files, such as %s, are not in %s and count as having no events",
            len(unlisted),
            unlisted[0].name,
            path.name,
        )
    return {file: located.get(file, []) for file in files}


def read_estimate(path: Path, data: Path, reference: Table) -> Table:
    return _locate(path, read_table(path), data if data.is_dir() else data.parent, reference)


def score(
    reference: Table,
    estimate: Callable[[Path], Sequence[Span]],
    known_labels: Sequence[str] = (),
    only_labels: Sequence[str] | None = None,
) -> dict[str, Any]:
    """Labels match whatever their case and spacing, and take their spelling from known_labels."""
    spellings = {_key(label): label for label in known_labels}
    wanted = only_labels and {_key(label) for label in only_labels}

    def tidy(spans: Sequence[Span]) -> list[Span]:
        return [
            replace(span, label=spellings.setdefault(_key(span.label), span.label))
            for span in spans
            if not wanted or _key(span.label) in wanted
        ]

    scorer = Scorer()
    for file, spans in tqdm(reference.items(), unit="file", disable=None, leave=False):
        scorer.add(tidy(spans), tidy(estimate(file)))
    if known_labels and (unknown := sorted(set(spellings.values()) - set(known_labels))):
        log.warning(
            "the model lacks these labels, so their events are misses: %s", ", ".join(unknown)
        )
    return scorer.figures()
