"""The models that the page has retrained, each tied to the content of the model it was made from.

They are kept as models/FINGERPRINT/NUMBER-DIGEST.aed. The fingerprint is the base's. The digest is
the file's own, which proves that the store wrote it. Format 1 had models/PATH_DIGEST/NUMBER.aed,
and those stay where they are. A folder whose base was the built-in model holds an empty file that
says so, by which it is known after an upgrade.
"""

import hashlib
import json
import logging
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
from msgspec.structs import astuple, fields

from .. import safe_files
from ..errors import AedstreamError
from ..model.file import BUILT_IN, load_model, save_model
from ..model.model import Model
from ..model.patterns import PatternSpec
from .lock import make_folder
from .stamps import Stamp, stamp_of

log = logging.getLogger(__name__)
# The key, in a retrained model's about, of the user's own labels: one on each line.
TAUGHT_ON_THE_PAGE = "taught on the page"
_KEPT_MODELS = 10
_UNDONE = "undone-"
_NAME = re.compile(r"\d{6}-[0-9a-f]{16}\.aed")
_FORMAT_1_NAME = re.compile(r"\d{6}\.aed")
# Training happens in a folder named like this. A file there says that its examples are gone.
TRAINING_PREFIX = ".training-"
_OUTDATED_MARK = "outdated"
# Beside a model that a deleted label helped to shape. It is not kept once there is a newer one.
_TRACES_SUFFIX = ".traces"
_BUILT_IN_MARK = "from-the-built-in-model"
# Stores left no mark up to 0.3.0. These are format 1's folder, and that version's fingerprint.
_UNMARKED_BUILT_IN_FOLDERS = ("built-in", "8e4d105647135dbb")
# Answers about files are remembered, since each of many sources asks. This is for 100 bases.
_REMEMBERED = 100 * _KEPT_MODELS


def _settings_of(pattern: PatternSpec) -> list[object]:
    """Defaults are left out, so that a new field changes no earlier model's fingerprint."""
    settings: list[object] = []
    for field in fields(pattern):
        value = getattr(pattern, field.name)
        if field.required:
            settings.append(value)
        elif value != field.default:
            settings.append({field.name: value})
    return settings


def fingerprint(model: Model) -> str:
    """Stands for what a model detects, whatever the path, the date and the format of its file."""
    patterns = [_settings_of(pattern) for pattern in model.patterns]
    settings: list[object] = [model.labels, model.decoder.thresholds, patterns]
    # Earlier models have neither, and must keep their fingerprints.
    if model.context.weights or model.optional_labels:
        settings += [astuple(model.context), model.optional_labels]
    settings += [astuple(template.spec) for template in model.templates]
    digest = hashlib.sha256(json.dumps(settings).encode())
    for template in model.templates:
        for cells in (template.cells, template.parts, template.outline):
            digest.update(cells.tobytes())
    arrays: list[np.ndarray] = []
    for net in model.frontend.nets:
        arrays += [*net.weights, *net.biases]
    for forest in model.forests.every():
        arrays += [forest.feature, forest.threshold, forest.child, forest.leaves]
    for array in arrays:
        digest.update(array.astype("<f8").tobytes())
    return digest.hexdigest()[:16]


def taught_labels(model: Model) -> tuple[str, ...]:
    return tuple(model.about.get(TAUGHT_ON_THE_PAGE, "").splitlines())


def is_made_from(retrained: Model, base: Model) -> bool:
    """Retraining only adds labels, nets, outputs and branches, so all of the base is inside."""
    if retrained.labels != base.labels + taught_labels(retrained):
        return False
    if retrained.decoder.thresholds[: len(base.labels)] != base.decoder.thresholds:
        return False
    if retrained.patterns != base.patterns:
        return False
    if len(retrained.frontend.nets) < len(base.frontend.nets):
        return False
    for old_net, new_net in zip(base.frontend.nets, retrained.frontend.nets, strict=False):
        for old, new in zip(old_net.weights, new_net.weights, strict=False):
            if not np.array_equal(old, new[: len(old)]):
                return False
    pairs = [(base.forests.background, retrained.forests.background)]
    for group in ("category", "onset", "offset"):
        pairs += zip(getattr(base.forests, group), getattr(retrained.forests, group), strict=False)
    return all(np.isin(old.threshold, new.threshold).all() for old, new in pairs)


def _digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def _is_as_written(path: Path) -> bool:
    is_ours = _NAME.fullmatch(path.name.removeprefix(_UNDONE)) and path.is_file()
    return bool(is_ours) and path.stem.endswith(_digest_of(path))


@lru_cache(_REMEMBERED)
def _fingerprint_of_file(path: Path, _stamp: Stamp | None) -> str:
    return fingerprint(load_model(path))


@lru_cache(_REMEMBERED)
def _is_usable(path: Path, _stamp: Stamp | None, base: Path, _base_stamp: Stamp | None) -> bool:
    try:
        if _FORMAT_1_NAME.fullmatch(path.name):
            return is_made_from(load_model(path), load_model(base))
        if _is_as_written(path):
            return True
    except (AedstreamError, OSError):
        pass
    log.warning("passing over %s, which is damaged; Retrain on the page makes another", path)
    return False


def _named(folder: Path, name: re.Pattern[str], *, depth: str = "*") -> list[Path]:
    """Oldest first."""
    return sorted(path for path in folder.glob(depth) if name.fullmatch(path.name))


def _make_latest(trained: Path, folder: Path) -> Path:
    numbers = [int(path.name.partition("-")[0]) for path in _named(folder, _NAME)]
    number = max(numbers, default=0) + 1
    path = folder / f"{number:06}-{_digest_of(trained)}.aed"
    safe_files.move(trained, path)
    return path


def families(store: Path) -> list[list[Path]]:
    """Every model that the store wrote, by folder. Undone ones come first, and the latest last."""
    found = []
    for folder in sorted((store / "models").glob("[!.]*/")):
        paths = [*folder.glob(f"{_UNDONE}*"), *_named(folder, _NAME)]
        paths = [*filter(_is_as_written, paths), *_named(folder, _FORMAT_1_NAME)]
        if not folder.is_symlink():
            found.append([path for path in paths if not path.is_symlink()])
    return found


def is_undone(path: Path) -> bool:
    return path.name.startswith(_UNDONE)


def supersede(path: Path, model: Model, *, has_traces: bool) -> None:
    """Make model the latest of path's folder, and only then delete path."""
    if _FORMAT_1_NAME.fullmatch(path.name):
        latest = path
        save_model(model, path)
    else:
        draft = path.with_name(".draft.aed")
        save_model(model, draft)
        latest = _make_latest(draft, path.parent)
    if has_traces or _has_traces(path):
        latest.with_suffix(_TRACES_SUFFIX).touch()
    if latest != path:
        remove(path)


def _has_traces(path: Path) -> bool:
    return path.with_suffix(_TRACES_SUFFIX).exists()


def remove(path: Path) -> None:
    path.unlink(missing_ok=True)
    path.with_suffix(_TRACES_SUFFIX).unlink(missing_ok=True)


def outdate_trainings(store: Path) -> None:
    """Keep those under way from being used, and delete what killed ones left."""
    for folder in (store / "models").glob(f"{TRAINING_PREFIX}*/"):
        if not folder.is_symlink():
            with suppress(FileNotFoundError):  # it has just finished
                (folder / _OUTDATED_MARK).touch()
                for path in folder.glob("*.aed"):
                    path.unlink(missing_ok=True)


class RetrainedModels:
    """Those made from one base: a model's file, or None for the built-in one."""

    def __init__(self, store: Path, base: Path | None) -> None:
        self._store = store
        self._root = store / "models"
        self._is_built_in = base is None
        self.base = base or BUILT_IN

    def folder(self) -> Path:
        return self._root / _fingerprint_of_file(self.base, stamp_of(self.base))

    def _format_1_paths(self) -> list[Path]:
        """Oldest first. Those filed under another path may be from this base before it moved."""
        if self._is_built_in:
            return _named(self._root / "built-in", _FORMAT_1_NAME)
        base_folder = hashlib.sha256(bytes(self.base)).hexdigest()[:12]
        paths = _named(self._root, _FORMAT_1_NAME, depth="*/*")
        return sorted(paths, key=lambda path: path.parent.name == base_folder)

    def _paths(self) -> list[Path]:
        return [*self._format_1_paths(), *_named(self.folder(), _NAME)]

    def _can_use(self, path: Path) -> bool:
        return _is_usable(path, stamp_of(path), self.base, stamp_of(self.base))

    def latest(self) -> Path | None:
        if not self._root.is_dir():
            return None
        return next(filter(self._can_use, reversed(self._paths())), None)

    def notice(self) -> str | None:
        """What to tell the user, if the store has retrained models but only for other bases."""
        retrained = _named(self._root, _NAME, depth="*/*")
        retrained += _named(self._root, _FORMAT_1_NAME, depth="*/*")
        if not retrained or self.latest() or any(self.folder().glob(f"{_UNDONE}*")):
            return None
        name = "the built-in model" if self._is_built_in else self.base
        return (
            f"{name} is not the model that was retrained before, so it listens without your"
            " corrections; Retrain on the page brings them back"
        )

    def _last_of_each_built_in(self) -> list[Path]:
        """The last that was made from each version of the built-in model, if that is the base."""
        if not self._is_built_in:
            return []
        folders = [self._root / name for name in _UNMARKED_BUILT_IN_FOLDERS]
        folders += [mark.parent for mark in self._root.glob(f"*/{_BUILT_IN_MARK}")]
        paths = []
        for folder in folders:
            made = _named(folder, _FORMAT_1_NAME) + _named(folder, _NAME)
            paths += made[-1:]
        return paths

    def is_left_behind(self) -> bool:
        """Whether the built-in model was retrained before an upgrade, and has not been since."""
        return bool(self._last_of_each_built_in() and self.notice())

    def own_labels(self) -> set[str]:
        """Those taught to any version of the built-in model. This one may have them built in."""
        labels: set[str] = set()
        for path in self._last_of_each_built_in():
            # A damaged model must not stop the retraining that replaces it.
            with suppress(AedstreamError):
                labels.update(taught_labels(load_model(path)))
        return labels

    def make_root(self) -> Path:
        """Return a folder in which to train, from which add can move the result."""
        make_folder(self._store)
        self._root.mkdir(exist_ok=True)
        return self._root

    def add(self, trained: Path) -> Path:
        """Make a model's file the latest, by moving it. Return its new path."""
        if trained.with_name(_OUTDATED_MARK).exists():
            raise AedstreamError("a sound was deleted during the training; train again")
        folder = self.folder()
        folder.mkdir(exist_ok=True)
        if self._is_built_in:
            (folder / _BUILT_IN_MARK).touch()
        return _make_latest(trained, folder)

    def withdraw(self, path: Path) -> Path:
        """Take a model out of use. Return its new path, from which it can be moved back."""
        folder = self.folder()
        folder.mkdir(exist_ok=True)
        number = path.stem.partition("-")[0]
        undone = folder / f"{_UNDONE}{number}-{_digest_of(path)}.aed"
        safe_files.move(path, undone)
        return undone

    def prune(self, *, keep_undone: Path | None = None) -> None:
        """Delete all but the latest few, and the undone ones. Other bases' models all stay."""
        folder = self.folder()
        for path in [*_named(folder, _NAME)[:-_KEPT_MODELS], *folder.glob(f"{_UNDONE}*")]:
            if path != keep_undone and _is_as_written(path):
                remove(path)
        for path in filter(_has_traces, self._paths()):
            if self._can_use(path) and path != self.latest():
                remove(path)
