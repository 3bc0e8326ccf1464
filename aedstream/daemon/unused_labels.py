"""Warns of settings that can have no effect."""

import logging
from collections.abc import Sequence

from ..detector.detector import Detector
from .settings import Config

log = logging.getLogger(__name__)


def warn_of_unused_labels(config: Config, detectors: Sequence[Detector]) -> None:
    unused = config.named_labels()
    for detector in detectors:
        unused.difference_update(detector.labels)
    if unused:
        log.warning("no source listens for %s; check the spelling", ", ".join(sorted(unused)))


def warn_of_idle_notifications(config: Config, detectors: Sequence[Detector]) -> None:
    labels = {label for detector in detectors for label in detector.labels}
    for number, notify in enumerate(config.notify, 1):
        if notify.labels and not any(map(notify.wants, labels)):
            log.warning(
                "notify %d tells of no sound that is listened for; "
                "name the sounds under `labels` in a [[notify]] table",
                number,
            )
