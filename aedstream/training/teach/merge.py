"""Adds another model's labels, or templates, to a model, whose own labels behave as before."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...errors import AedstreamError
from ...kernels.trees import Forest
from ...messages.events import UNCLAIMED
from ...model.decoders import VoteSpec, logit
from ...model.forests import Forests
from ...model.model import Model
from ...model.templates import MAX_TEMPLATES, Template
from ..fit.forests import uncalibrated_votes
from ..fit.tree_layout import branch, constant, pool
from .outputs import append_outputs, move_columns

# Whenever a pattern raises this it raises alarm too, which a taught label could not promise.
_ONLY_BY_PATTERN = "smoke_alarm"
# For a class whose forests never answer. Sensitivity moves its templates' thresholds by as much as
# it moves this one, which leaves it room both ways.
_MUTE_THRESHOLD = 0.92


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
    _check_names(base, new.labels)
    base, new = _on_one_frontend(base, new)
    n_columns = base.frontend.n_columns
    classes = _classes_of(base)
    for label, added in _classes_of(new).items():
        if label in new.template_labels:
            continue
        if label in classes and label not in base.template_labels:
            classes[label] = _widen(classes[label], added, n_columns)
        else:
            classes[label] = _adopt(added, new, base.decoder.slope)

    background = pool([base.forests.background, new.forests.background])
    # The pooled forest is the mean of all trees. Whatever passed either gate alone passes this.
    least_sum = min(model.decoder.gate * model.forests.background.n_trees for model in (base, new))
    merged = _with_classes(base, classes, background, taught=new.labels)
    decoder = merged.decoder.replace(gate=least_sum / background.n_trees)
    return add_templates(replace(merged, decoder=decoder), new.templates)


def add_templates(base: Model, templates: Sequence[Template]) -> Model:
    """A label that base lacks becomes a class that its templates alone find."""
    labels = [template.label for template in templates]
    _check_names(base, labels)
    n_templates = len(base.templates) + len(templates)
    if n_templates > MAX_TEMPLATES:
        raise AedstreamError(
            f"the model would have {n_templates} templates, and the limit is {MAX_TEMPLATES}; "
            "teach fewer sounds"
        )
    classes = _classes_of(base)
    for label in labels:
        classes.setdefault(label, _mute_class(base))
    model = _with_classes(base, classes, base.forests.background, taught=labels)
    return replace(model, templates=(*base.templates, *templates))


def templates_alone(built_in: Model, templates: Sequence[Template]) -> Model:
    """A model with no other labels. It has the built-in net, so that forests can be added later."""
    mute = _mute_class(built_in)
    forests = Forests(mute.category, (mute.category,), (mute.onset,), (mute.offset,))
    decoder = uncalibrated_votes(1, built_in.features).replace(thresholds=(mute.threshold,))
    return add_templates(
        Model((templates[0].label,), built_in.frontend, forests, decoder), templates
    )


def _check_names(base: Model, labels: Sequence[str]) -> None:
    if _ONLY_BY_PATTERN in labels and _ONLY_BY_PATTERN in base.pattern_labels:
        raise AedstreamError(
            f"{_ONLY_BY_PATTERN} follows a fixed pattern; give your label another name"
        )
    if UNCLAIMED in labels and UNCLAIMED in base.optional_labels:
        raise AedstreamError(f"{UNCLAIMED} marks what has no name; give your label another name")


def _mute_class(model: Model) -> _Class:
    """Its forests never answer, so the other settings are unused, and any valid ones serve."""
    n_onset_distances, n_offset_distances = model.decoder.n_distances
    return next(iter(_classes_of(model).values()))._replace(
        category=constant(np.zeros(1), 1),
        onset=constant(np.zeros(n_onset_distances), 1),
        offset=constant(np.zeros(n_offset_distances), 1),
        threshold=_MUTE_THRESHOLD,
    )


def _with_classes(
    base: Model, classes: dict[str, _Class], background: Forest, taught: Sequence[str]
) -> Model:
    values = classes.values()
    forests = Forests(
        background=background,
        category=tuple(each.category for each in values),
        onset=tuple(each.onset for each in values),
        offset=tuple(each.offset for each in values),
    )
    decoder = base.decoder.replace(
        thresholds=tuple(each.threshold for each in values),
        rates=tuple(each.rate for each in values),
        intercepts=tuple(each.intercept for each in values),
        floors=tuple(each.floor for each in values),
    )
    # Whoever teaches an optional label wants it.
    optional = tuple(label for label in base.optional_labels if label not in taught)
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
