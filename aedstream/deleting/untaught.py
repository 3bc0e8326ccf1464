"""Cuts one taught label out of a model, whose other labels behave as before."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from ..model.decoders import VotingSpec
from ..model.model import Model
from ..store.models import TAUGHT_ON_THE_PAGE, taught_labels

Item = TypeVar("Item")


def without_label(model: Model, label: str) -> Model:
    """Its templates and forests go. The nets and the background forest are shared, and stay."""
    c = model.labels.index(label)

    def others(items: Sequence[Item]) -> tuple[Item, ...]:
        return (*items[:c], *items[c + 1 :])

    forests = model.forests
    decoder = model.decoder
    assert isinstance(decoder, VotingSpec)  # no other kind can be taught
    still_taught = [each for each in taught_labels(model) if each != label]
    return replace(
        model,
        labels=others(model.labels),
        forests=replace(
            forests,
            category=others(forests.category),
            onset=others(forests.onset),
            offset=others(forests.offset),
        ),
        decoder=decoder.replace(
            thresholds=others(decoder.thresholds),
            intercepts=others(decoder.intercepts),
            rates=others(decoder.rates),
            floors=others(decoder.floors),
        ),
        templates=tuple(template for template in model.templates if template.label != label),
        about={**model.about, TAUGHT_ON_THE_PAGE: "\n".join(still_taught)},
    )
