"""Lets settings go on naming a taught label that was deleted, so that the daemon still starts."""

import logging

from msgspec.structs import replace

from ..detector.options import as_mapping
from ..messages.ranks import is_warning
from ..model.model import Model
from ..store import deleted_labels
from .settings import Config, PerLabel, SourceSettings

log = logging.getLogger(__name__)


def without_deleted_labels(
    config: Config, settings: SourceSettings, model: Model
) -> SourceSettings:
    """Any other label that the model lacks stays, to be refused as a misspelling."""
    if not config.store:
        return settings
    named = set(settings.labels or ())
    for setting in (settings.sensitivity, settings.merge_gap_s):
        named.update(as_mapping(setting or {}))
    unknown = named - {"*", *model.all_labels}
    gone = {label for label in unknown if deleted_labels.holds(config.store.path, label)}
    if not gone:
        return settings
    log.warning("%s was deleted; take it out of the settings", ", ".join(sorted(gone)))

    def without_gone(setting: PerLabel | None) -> PerLabel | None:
        if not isinstance(setting, dict):
            return setting
        return {label: value for label, value in setting.items() if label not in gone}

    labels = settings.labels
    if labels:
        labels = tuple(label for label in labels if label not in gone)
        # A source must listen for something, and warnings give away the least about a home.
        labels = labels or tuple(filter(is_warning, model.all_labels)) or None
    return replace(
        settings,
        labels=labels,
        sensitivity=without_gone(settings.sensitivity),
        merge_gap_s=without_gone(settings.merge_gap_s),
    )
