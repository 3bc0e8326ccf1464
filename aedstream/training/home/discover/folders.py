"""Names the groups, and writes their typical clips as folders that `aedstream train` reads.

Nothing that is already there is changed or removed.
"""

import hashlib
import logging
import os
import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

import numpy as np

from ....errors import AedstreamError
from ....labels import dataset
from ....labels.spans import Span
from ....safe_files import move
from ....sources.files import find_audio, read_blocks, write_clip
from .catalogue import Catalogue
from .groups import Group
from .recordings import Recording, is_own_clip
from .sounds import JOIN_S

log = logging.getLogger(__name__)
_NAME = re.compile(r"sound_(\d{1,6})")
# train tells a sound from the room by this much on either side. It is too little to reach speech.
_MARGIN_S = JOIN_S - 0.1
_MAX_CLIP_S = 10
# Of a recording's name. Even in four-byte letters, the clip's name stays within 255 bytes.
_MAX_STEM_LETTERS = 50


class NamedGroup(NamedTuple):
    """A group is new unless an earlier run wrote a folder for it."""

    name: str
    group: Group
    is_new: bool


class _Cut(NamedTuple):
    """The samples from first up to end become the file at path."""

    first: int
    end: int
    path: Path


def _clip_name(recording: Recording, onset_s: float) -> str:
    """It says where the clip is from, so a later run knows it in whatever folder it then is."""
    stem = Path(recording.path).stem.lstrip(".")[:_MAX_STEM_LETTERS]
    digest = hashlib.sha256(os.fsencode(os.path.abspath(recording.path))).hexdigest()[:6]
    return f"{stem}-{digest}-{onset_s:.2f}s.wav"


def name_groups(
    groups: Sequence[Group], recordings: Sequence[Recording], output: Path | None
) -> list[NamedGroup]:
    """A group whose clips are in output takes that folder's name. Others get unused numbers."""
    folders_by_clip = {}
    numbers_in_use = [0]
    if output and output.is_dir():
        for clip in find_audio(output):
            if clip.parent != output:
                folders_by_clip[clip.name] = clip.parent.relative_to(output).as_posix()
        # One level down too, so that a new folder can join those that were moved to background.
        paths = [*output.glob("*"), *output.glob("*/*")]
        matches = (_NAME.fullmatch(path.name.lower()) for path in paths)
        numbers_in_use += [int(match[1]) for match in matches if match]

    numbers = count(max(numbers_in_use) + 1)
    named = []
    for group in groups:
        folder = _folder_holding(group, recordings, folders_by_clip)
        named.append(NamedGroup(folder or f"sound_{next(numbers):02}", group, is_new=not folder))
    return named


def _folder_holding(
    group: Group, recordings: Sequence[Recording], folders_by_clip: dict[str, str]
) -> str | None:
    if not folders_by_clip:
        return None
    names = (_clip_name(recordings[each["recording"]], each["onset_s"]) for each in group.sounds)
    counts = Counter(folders_by_clip[name] for name in names if name in folders_by_clip)
    return counts.most_common(1)[0][0] if counts else None


def without_unnamed_groups(recordings: Sequence[dataset.Recording]) -> list[dataset.Recording]:
    """Leave out the clips in folders that still have the names that discover gave them."""
    unnamed = set()
    kept = []
    for each in recordings:
        if _NAME.fullmatch(each.label or "") and is_own_clip(each.path):
            unnamed.add(each.label)
        else:
            kept.append(each)
    if not unnamed:
        return kept
    if all(each.label == dataset.BACKGROUND for each in kept):
        raise AedstreamError("no group has a name yet; rename the folders of the sounds to teach")
    log.info("left out %d of discover's folders, which have not been renamed", len(unnamed))
    return kept


def spans_by_recording(
    groups: Sequence[NamedGroup], recordings: Sequence[Recording]
) -> Iterator[tuple[Recording, list[Span]]]:
    """Each recording's grouped sounds in order, with the groups' names as their labels."""
    # (group, recording): where that recording's sounds begin among the group's
    firsts = [
        np.searchsorted(each.group.sounds["recording"], np.arange(len(recordings) + 1))
        for each in groups
    ]
    for index, recording in enumerate(recordings):
        spans = []
        for (name, group, _), first in zip(groups, firsts, strict=True):
            for sound in group.sounds[first[index] : first[index + 1]]:
                spans.append(Span(sound["onset_s"], sound["offset_s"], name))
        yield recording, sorted(spans, key=lambda span: span.onset_s)


def write_folders(
    groups: Sequence[NamedGroup],
    catalogue: Catalogue,
    output: Path,
    on_failure: Callable[[AedstreamError], None],
) -> int:
    """Return how many were written. A folder appears whole or not at all.

    on_failure is told of each recording that can no longer be read.
    """
    new = [each for each in groups if each.is_new]
    if not new:
        return 0
    with _hidden_folder(output) as partial:
        cuts_by_recording: dict[Recording, list[_Cut]] = {}
        for name, group, _ in new:
            for sound in group.typical:
                recording = catalogue.recordings[sound["recording"]]
                path = partial / name / _clip_name(recording, sound["onset_s"])
                cut = _cut_for(sound, path, catalogue.rate_hz)
                cuts_by_recording.setdefault(recording, []).append(cut)
        for recording, cuts in cuts_by_recording.items():
            try:
                _write_cuts(recording, cuts, catalogue.rate_hz)
            except AedstreamError as error:
                on_failure(error)
        folders = sorted(partial.iterdir())
        for folder in folders:
            move(folder, output / folder.name)
    return len(folders)


@contextmanager
def _hidden_folder(output: Path) -> Iterator[Path]:
    output.mkdir(0o700, parents=True, exist_ok=True)
    partial = Path(mkdtemp(prefix=".partial-", dir=output))
    try:
        yield partial
    finally:
        shutil.rmtree(partial)


def _cut_for(sound: np.void, path: Path, rate_hz: int) -> _Cut:
    first_s = max(0, sound["onset_s"] - _MARGIN_S)
    end_s = min(sound["offset_s"] + _MARGIN_S, first_s + _MAX_CLIP_S)
    return _Cut(round(first_s * rate_hz), round(end_s * rate_hz), path)


def _write_cuts(recording: Recording, cuts: Sequence[_Cut], rate_hz: int) -> None:
    """Decode it once, and no further than the last cut."""
    pieces: dict[_Cut, list[np.ndarray]] = {cut: [] for cut in cuts}
    n_read = 0
    for block in read_blocks(recording.path, rate_hz):
        for cut in list(pieces):
            if cut.first < n_read + block.size:
                pieces[cut].append(block[max(0, cut.first - n_read) : cut.end - n_read])
            if cut.end <= n_read + block.size:
                _write(cut.path, pieces.pop(cut), rate_hz)
        n_read += block.size
        if not pieces:
            return
    for cut, until_the_end in pieces.items():
        if until_the_end:
            _write(cut.path, until_the_end, rate_hz)


def _write(path: Path, pieces: Sequence[np.ndarray], rate_hz: int) -> None:
    path.parent.mkdir(0o700, exist_ok=True)
    write_clip(path, np.concatenate(pieces), rate_hz)
