"""Adds new labels to a model, and corrects the labels that it has, leaving the rest as it was."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...errors import AedstreamError
from ...kernels.layers import Net
from ...kernels.tree_tables import predict
from ...kernels.trees import Forest
from ...labels.dataset import DENIAL
from ...model.decoders import VoteSpec, logit
from ...model.forests import Forests
from ...model.model import Model
from ..data.augment import N_FOLDS
from ..fit.report import LabelReport
from ..fit.tree_layout import branch, constant, pool
from .embeddings import EmbeddingSet, with_outputs

# A veto may cover this share of the moments at which its label truly sounds.
_VETOED_SHARE = 0.1
_SURE, _LOWEST_VETO = 0.8, -2.0


def check_base(base: Model, built_in: Model) -> None:
    same_steps = (base.features, base.step_frames) == (built_in.features, built_in.step_frames)
    if not same_steps or not isinstance(base.decoder, VoteSpec) or base.forests.exclusive:
        raise AedstreamError(
            "only the built-in model, and those taught or fine-tuned from it, can be added to"
        )


def _remap(forest: Forest, columns: np.ndarray) -> Forest:
    earlier = tuple(_remap(part, columns) for part in forest.earlier)
    return replace(forest, feature=columns[forest.feature].astype(np.int32), earlier=earlier)


def _remap_all(forests: Forests, columns: np.ndarray) -> Forests:
    groups = forests.category, forests.onset, forests.offset
    category, onset, offset = (tuple(_remap(forest, columns) for forest in own) for own in groups)
    return Forests(_remap(forests.background, columns), category, onset, offset)


def _attach(base: Model, net: Net, outputs: np.ndarray) -> Model:
    """Put some of net's outputs at the end of base's rows, sharing the trunk if it is the same."""
    *nets, last = base.frontend.nets
    weight, bias = net.weights[-1][outputs], net.biases[-1][outputs]
    trunks = zip(
        (*last.weights[:-1], *last.biases[:-1]), (*net.weights[:-1], *net.biases[:-1]), strict=True
    )
    if last.layers[:-1] == net.layers[:-1] and all(np.array_equal(*pair) for pair in trunks):
        weight, bias = np.r_[last.weights[-1], weight], np.r_[last.biases[-1], bias]
    else:
        nets.append(last)
    layers = (*net.layers[:-1], replace(net.layers[-1], channels=len(bias)))
    nets.append(Net(layers, (*net.weights[:-1], weight), (*net.biases[:-1], bias)))
    # What cascades add to a row moves up, behind the new outputs.
    columns = np.arange(max(forest.feature.max() for forest in base.forests.every()) + 1)
    columns[base.frontend.n_columns :] += len(outputs)
    front = replace(base.frontend, nets=tuple(nets))
    return replace(base, frontend=front, forests=_remap_all(base.forests, columns))


def _overrule(old: Forest, n_columns: int, judge: Forest, threshold: float, new: Forest) -> Forest:
    """A forest that answers as new where judge exceeds threshold, and elsewhere as old."""
    column = n_columns + sum(part.n_outputs * len(part.shifts) for part in old.earlier)
    return replace(branch(column, threshold, old, new), earlier=(*old.earlier, judge))


def merge(base: Model, new: Model) -> Model:
    """Add new's labels to base. One that both have is found where either model finds it."""
    outputs = np.unique(np.concatenate([forest.feature for forest in new.forests.every()]))
    columns = base.frontend.n_columns + np.searchsorted(outputs, np.arange(outputs.max() + 1))
    base, theirs = _attach(base, new.frontend.nets[0], outputs), _remap_all(new.forests, columns)
    ours, votes, labels = base.forests, base.decoder, list(base.labels)
    assert isinstance(votes, VoteSpec)
    assert isinstance(new.decoder, VoteSpec)
    groups = [list(group) for group in (ours.category, ours.onset, ours.offset)]
    rules = [
        list(values) for values in (votes.thresholds, votes.rates, votes.intercepts, votes.floors)
    ]
    for c, label in enumerate(new.labels):
        if label in base.pattern_labels:
            raise AedstreamError(f"{label} follows a fixed pattern; give your label another name")
        own, threshold = (
            (theirs.category[c], theirs.onset[c], theirs.offset[c]),
            new.decoder.thresholds[c],
        )
        if label in labels:
            at, sure = labels.index(label), constant(np.ones(1), own[0].n_trees)
            for group, forest in zip(groups, (sure, *own[1:]), strict=True):
                group[at] = _overrule(group[at], base.frontend.n_columns, own[0], threshold, forest)
            continue
        # The two models' confidence agrees at the threshold.
        intercept = new.decoder.intercepts[c] + (new.decoder.slope - votes.slope) * logit(threshold)
        labels.append(label)
        for values, value in zip(
            rules,
            (threshold, new.decoder.rates[c], float(intercept), new.decoder.floors[c]),
            strict=True,
        ):
            values.append(value)
        # It was calibrated behind its own background forest's gate, so it keeps that one too.
        never = constant(np.zeros(1), own[0].n_trees)
        below_gate = float(np.nextafter(np.float32(new.decoder.gate), np.float32(-1)))
        gated = _overrule(never, base.frontend.n_columns, theirs.background, below_gate, own[0])
        for group, forest in zip(groups, (gated, *own[1:]), strict=True):
            group.append(forest)
    background = pool([ours.background, theirs.background])
    thresholds, rates, intercepts, floors = map(tuple, rules)
    # Whatever passed either gate alone passes their mean.
    gate = min(votes.gate * ours.background.n_trees, new.decoder.gate * theirs.background.n_trees)
    votes = votes.replace(thresholds=thresholds, rates=rates, intercepts=intercepts, floors=floors)
    return replace(
        base,
        labels=tuple(labels),
        forests=Forests(background, tuple(groups[0]), tuple(groups[1]), tuple(groups[2])),
        decoder=votes.replace(gate=gate / background.n_trees),
    )


def veto(
    base: Model, built_in: Model, lessons: EmbeddingSet, denied: Sequence[str]
) -> tuple[Model, list[LabelReport]]:
    """Silence each denied label on whatever is more like lessons' not_LABEL than like itself."""
    material, active, reports = lessons.bank.material, lessons.targets.active, []
    folds = np.r_[lessons.folds[: lessons.n_own], np.arange(len(active) - lessons.n_own) % N_FOLDS]
    for label in denied:
        c = material.labels.index(DENIAL + label)
        true = np.zeros(len(active), bool)
        if label in material.labels:
            true |= active[:, material.labels.index(label)]
        if label in built_in.labels:
            # Only what it is sure of is protected. Doubtful moments are where mistakes begin.
            own, net = built_in.labels.index(label), built_in.frontend.nets[0]
            outputs = lessons.negatives.rows @ net.weights[-1][:, 0, 0].T + net.biases[-1]
            sure = predict(built_in.forests.category[own], outputs)[:, 0] >= _SURE
            true[lessons.n_own :] = lessons.negatives.active[:, own] & sure
        if not true.any():
            raise AedstreamError(
                f"{DENIAL}{label} needs true ones to be told from; add a {label} folder"
            )
        false = active[:, c] & ~true
        weight, bias, logits = lessons.discriminate(
            false[:, None], (false | true)[:, None], 1, folds
        )
        threshold = max(_LOWEST_VETO, float(np.quantile(logits[true], 1 - _VETOED_SHARE)))
        net = with_outputs(built_in.frontend.nets[0], weight, bias)
        base, at = _attach(base, net, np.array([0])), base.labels.index(label)
        category = list(base.forests.category)
        old, never = category[at], constant(np.zeros(1), category[at].n_trees)
        vetoed = branch(base.frontend.n_columns - 1, threshold, old, never)
        category[at] = replace(vetoed, earlier=old.earlier)
        base = replace(base, forests=replace(base.forests, category=tuple(category)))
        share = float((logits[false] > threshold).mean()) if lessons.bank.n_groups[c] > 1 else None
        advice = f"silences {label} on sounds like these"
        counts = len(material.lengths(c)), material.n_files(c)
        reports.append(LabelReport(DENIAL + label, *counts, share, None, (), advice))
    return base, reports
