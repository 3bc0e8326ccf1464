"""Loads the models that the settings name, and makes each source's detector."""

import logging
from pathlib import Path
from typing import NamedTuple

from ..detector.detector import Detector, Run
from ..detector.options import DetectionOptions, PerLabel
from ..detector.sensitivity import DEFAULT_SENSITIVITY
from ..model.file import BUILT_IN, load_model
from ..model.model import Model
from ..store.models import RetrainedModels, taught_labels
from ..store.stamps import Stamp, stamp_of
from .choices import Selection
from .deleted_labels import without_deleted_labels
from .settings import Config, SourceSettings

log = logging.getLogger(__name__)


class _Loaded(NamedTuple):
    stamp: Stamp | None
    model: Model


class ModelCache:
    """Loads each file once, for as long as it stays the same and is in use."""

    def __init__(self) -> None:
        self._loaded: dict[Path, _Loaded] = {}

    def get(self, config: Config, base: Path | None) -> Model:
        """Return the latest model that the page made from base, or else base itself."""
        path = base or BUILT_IN
        retrained = None
        if config.store:
            retrained = RetrainedModels(config.store.path, base)
            path = retrained.latest() or path
        stamp = stamp_of(path)
        if path not in self._loaded or self._loaded[path].stamp != stamp:
            self._loaded[path] = _Loaded(stamp, load_model(path))
            notice = retrained.notice() if retrained else None
            if notice:
                log.warning("%s", notice)
        return self._loaded[path].model

    def keep_only(self, used: list[Model]) -> None:
        ids = {id(model) for model in used}
        self._loaded = {
            path: loaded for path, loaded in self._loaded.items() if id(loaded.model) in ids
        }


def make_detector(
    config: Config,
    settings: SourceSettings,
    model: Model,
    run: Run,
    chosen: Selection | None = None,
) -> Detector:
    """chosen replaces the labels and the sensitivity in the settings."""
    settings = without_deleted_labels(config, settings, model)
    sensitivity: PerLabel
    if chosen:
        labels = chosen.labels
        sensitivity = chosen.sensitivity
    else:
        sensitivity = DEFAULT_SENSITIVITY if settings.sensitivity is None else settings.sensitivity
        labels = _configured_labels(config, settings, model, sensitivity)
    return Detector(
        model,
        labels=labels,
        sensitivity=sensitivity,
        merge_gap_s=settings.merge_gap_s,
        spl_offset_db=settings.spl_offset_db,
        compute=config.compute,
        forests=config.forests,
        run=run,
    )


def _configured_labels(
    config: Config, settings: SourceSettings, model: Model, sensitivity: PerLabel
) -> tuple[str, ...]:
    if settings.labels is None:
        # An optional label is wanted if a rule, a webhook or the list of clips names it.
        named = config.named_labels().intersection(model.optional_labels)
        return (*DetectionOptions(sensitivity=sensitivity).chosen_labels(model), *named)
    if not settings.labels:
        return ()  # which Detector refuses
    # What was taught on the page is wanted, though no list of labels could have foreseen it.
    return settings.labels + taught_labels(model)


def selection_of(detector: Detector) -> Selection:
    return Selection(detector.model, detector.labels, detector.sensitivity)
