"""Opens the sources and models that the settings name."""

import logging
from pathlib import Path
from typing import NamedTuple

from ..detector.detector import Detector, Run
from ..detector.sensitivity import DEFAULT_SENSITIVITY
from ..model.file import BUILT_IN, load_model
from ..model.model import Model
from ..sources.base import Source
from ..sources.files import read_blocks
from ..sources.microphone import Microphone
from ..sources.pipe import RawInput
from ..sources.playback import Playback
from ..store.models import RetrainedModels, taught_labels
from ..store.stamps import Stamp, stamp_of
from ..urls import is_url
from .config import Config, SourceSettings

log = logging.getLogger(__name__)
_PLAYBACK_SAMPLES = 8192


def open_source(settings: SourceSettings, sample_rate_hz: int, block_samples: int) -> Source:
    """A microphone is only launched, so that several can start at once: call its open."""
    if not settings.input:
        n_channels = max(2, settings.channel or 0)  # it may be wired to either of the first two
        return Microphone(
            settings.device, sample_rate_hz, block_samples / sample_rate_hz, n_channels
        )
    if settings.input == "-":
        return RawInput(settings.sample_rate_hz, settings.channels, settings.sample_format)
    if is_url(settings.input):
        from ..sources.network import NetworkStream

        return NetworkStream(
            settings.input, transport=settings.transport, verify_tls=settings.verify_tls
        )
    blocks = read_blocks(settings.input, sample_rate_hz, settings.channel, _PLAYBACK_SAMPLES)
    return Playback(settings.input, blocks, sample_rate_hz, block_samples)


class _Loaded(NamedTuple):
    stamp: Stamp | None
    model: Model


class Models:
    """Loads each file once, for as long as it stays the same and is in use."""

    def __init__(self) -> None:
        self._loaded: dict[Path, _Loaded] = {}

    def get(self, config: Config, model: Path | None) -> Model:
        """Return the latest model that the page made from this one, or else itself."""
        retrained = RetrainedModels(config.store.path, model) if config.store else None
        latest = retrained.latest() if retrained else None
        path = latest or model or BUILT_IN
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


def make_detector(config: Config, settings: SourceSettings, model: Model, run: Run) -> Detector:
    # What was taught on the page is wanted, though no list of labels could have foreseen it.
    taught = taught_labels(model)
    return Detector(
        model,
        labels=settings.labels and settings.labels + taught,
        sensitivity=DEFAULT_SENSITIVITY if settings.sensitivity is None else settings.sensitivity,
        merge_gap_s=settings.merge_gap_s,
        compute=config.compute,
        forests=config.forests,
        run=run,
    )
