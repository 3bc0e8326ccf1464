"""What tune listens to: ordinary audio with any labels that it has, examples and corrections."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ....errors import AedstreamError
from ....labels.dataset import DENIAL, NoLabelsError, Recording, read_dataset, respell
from ....sources.files import find_audio, is_audio
from ....store.clips import CLIPS
from ....store.database import DATABASE
from ....store.past_events import CORRECTIONS


def read_recordings(
    paths: Iterable[Path], labels: Sequence[str], label_column: str | None = None
) -> list[Recording]:
    """labels are the model's. A clip keeps its folder's name if that is one, or denies one.

    All else is ordinary audio. A file that comes twice is listed once, with its labels.
    """
    known = [*labels, *(DENIAL + label for label in labels)]
    by_path: dict[Path, Recording] = {}
    for path in paths:
        is_store = (path / DATABASE).is_file()
        found = _read_corrections(path) if is_store else _read(path, label_column)
        for recording in respell(found, known):
            if recording.label not in known:
                if recording.spans is None and _is_cut_by_a_store(recording.path):
                    continue
                recording = replace(recording, label=None)
            key = recording.path.resolve()
            by_path[key] = _with_labels_of_both(by_path.get(key), recording)
    return list(by_path.values())


def _is_cut_by_a_store(path: Path) -> bool:
    """A few seconds around an event are no sample of the room's day."""
    folders = [folder for folder in path.absolute().parents if folder.name in (CLIPS, CORRECTIONS)]
    return any((folder.parent / DATABASE).is_file() for folder in folders)


def _with_labels_of_both(earlier: Recording | None, later: Recording) -> Recording:
    if earlier is None:
        return later
    if earlier.spans is None and later.spans is None:
        return replace(earlier, label=earlier.label or later.label)
    spans = dict.fromkeys([*(earlier.spans or ()), *(later.spans or ())])
    return Recording(earlier.path, list(spans))


def _read_corrections(store: Path) -> list[Recording]:
    folder = store / CORRECTIONS
    return read_dataset(folder) if find_audio(folder) else []


def _read(path: Path, label_column: str | None) -> list[Recording]:
    try:
        recordings = read_dataset(path, label_column)
    except NoLabelsError:
        files = find_audio(path) if path.is_dir() else [path]
        if not files:
            raise AedstreamError(
                f"{path}: the folder holds no audio files; check the path"
            ) from None
        folder_label = path.resolve().name if path.is_dir() else None
        return [Recording(file, label=folder_label) for file in files]
    # A label file brings only the recordings that it names, and a recording only itself.
    if path.is_dir():
        return recordings
    if is_audio(path):
        return [each for each in recordings if each.path.resolve() == path.resolve()]
    return [each for each in recordings if each.spans is not None]
