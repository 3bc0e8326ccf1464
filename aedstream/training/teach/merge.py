"""Adds one model's labels to another, whose own labels behave as before."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...errors import AedstreamError
from ...kernels.trees import Forest
from ...model.decoders import VoteSpec, logit
from ...model.forests import Forests
from ...model.model import Model
from ..fit.tree_layout import branch, constant, pool
from .outputs import append_outputs, move_columns

# Whenever a pattern raises this it raises alarm too, which a taught label could not promise.
_ONLY_BY_PATTERN = "smoke_alarm"


class _Class(NamedTuple):
    """All that a model holds for one label."""

    category: Forest
    onset: Forest
    offset: Forest
    threshold: float
    rate: float
    intercept: float
    floor: float


def check_base(base: Model, built_in: Model) -> None:
    same_steps = base.features == built_in.features and base.step_frames == built_in.step_frames
    if not same_steps or not isinstance(base.decoder, VoteSpec) or base.forests.exclusive:
        raise AedstreamError(
            "only the built-in model, and those taught or fine-tuned from it, can be added to"
        )


def merge(base: Model, new: Model) -> Model:
    """Add new's labels to base. One that both have is found where either model finds it."""
    base, new = _on_one_frontend(base, new)
    n_columns = base.frontend.n_columns
    classes = _classes_of(base)
    for label, added in _classes_of(new).items():
        if label == _ONLY_BY_PATTERN and label in base.pattern_labels:
            raise AedstreamError(f"{label} follows a fixed pattern; give your label another name")
        if label in classes:
            classes[label] = _widen(classes[label], added, n_columns)
        else:
            classes[label] = _adopt(added, new, base.decoder.slope)

    merged = classes.values()
    forests = Forests(
        background=pool([base.forests.background, new.forests.background]),
        category=tuple(each.category for each in merged),
        onset=tuple(each.onset for each in merged),
        offset=tuple(each.offset for each in merged),
    )
    # The pooled forest is the mean of all trees. Whatever passed either gate alone passes this.
    least_sum = min(model.decoder.gate * model.forests.background.n_trees for model in (base, new))
    decoder = base.decoder.replace(
        gate=least_sum / forests.background.n_trees,
        thresholds=tuple(each.threshold for each in merged),
        rates=tuple(each.rate for each in merged),
        intercepts=tuple(each.intercept for each in merged),
        floors=tuple(each.floor for each in merged),
    )
    # Whoever teaches an optional label wants it.
    optional = tuple(label for label in base.optional_labels if label not in new.labels)
    return replace(
        base, labels=tuple(classes), forests=forests, decoder=decoder, optional_labels=optional
    )


def _on_one_frontend(base: Model, new: Model) -> tuple[Model, Model]:
    """Return both, reading base's rows followed by the outputs that new's forests use."""
    used = np.unique(np.concatenate([forest.feature for forest in new.forests.every()]))
    # If base has 100 columns and new uses its outputs 3 and 7, those become columns 100 and 101.
    columns = base.frontend.n_columns + np.searchsorted(used, np.arange(used.max() + 1))
    base = append_outputs(base, new.frontend.nets[0], used)
    return base, replace(new, frontend=base.frontend, forests=move_columns(new.forests, columns))


def _classes_of(model: Model) -> dict[str, _Class]:
    decoder = model.decoder
    assert isinstance(decoder, VoteSpec)
    return {
        label: _Class(
            category=model.forests.category[c],
            onset=model.forests.onset[c],
            offset=model.forests.offset[c],
            threshold=decoder.thresholds[c],
            rate=decoder.rates[c],
            intercept=decoder.intercepts[c],
            floor=decoder.floors[c],
        )
        for c, label in enumerate(model.labels)
    }


def _switch(
    selector: Forest, threshold: float, low: Forest, high: Forest, n_columns: int
) -> Forest:
    """A forest that answers as high where selector exceeds threshold, and elsewhere as low."""
    selector_column = n_columns + low.n_added_columns
    return replace(branch(selector_column, threshold, low, high), earlier=(*low.earlier, selector))


def _widen(old: _Class, added: _Class, n_columns: int) -> _Class:
    """Where added passes its threshold, the class is certain, and added places its boundaries."""

    def where_added(forest: Forest, otherwise: Forest) -> Forest:
        return _switch(added.category, added.threshold, otherwise, forest, n_columns)

    certain = constant(np.ones(1), added.category.n_trees)
    return old._replace(
        category=where_added(certain, old.category),
        onset=where_added(added.onset, old.onset),
        offset=where_added(added.offset, old.offset),
    )


def _adopt(added: _Class, source: Model, slope: float) -> _Class:
    """Make a class of source behave the same in a model with another gate and confidence slope."""
    # It was calibrated behind its own background forest's gate, so it keeps that one too.
    never = constant(np.zeros(1), added.category.n_trees)
    below_gate = float(np.nextafter(np.float32(source.decoder.gate), np.float32(-1)))
    n_columns = source.frontend.n_columns
    gated = _switch(source.forests.background, below_gate, never, added.category, n_columns)
    # The two models' confidence agrees at the threshold.
    intercept = added.intercept + (source.decoder.slope - slope) * logit(added.threshold)
    return added._replace(category=gated, intercept=float(intercept))
