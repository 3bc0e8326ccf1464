"""Corrects a model's labels from not_LABEL folders, leaving the rest as it was.

Each such label gets a discriminant between its mistakes and its true sounds. Where that says
"mistake", the label's probability is zero.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...errors import AedstreamError
from ...kernels.layers import Net
from ...kernels.tree_tables import predict
from ...labels.dataset import DENIAL
from ...model.model import Model
from ..data.augment import N_FOLDS
from ..fit.report import LabelReport, Trained
from ..fit.tree_layout import branch, constant
from .embeddings import EmbeddingSet
from .outputs import append_outputs, with_outputs

# A veto may cover this share of the moments at which its label truly sounds.
_VETOED_SHARE = 0.1
# In log-odds of being a mistake.
_LOWEST_THRESHOLD = -2.0
# Only what the built-in model is this sure of is protected. Doubtful moments are where mistakes
# begin.
_SURE_PROBABILITY = 0.8


def veto(base: Model, built_in: Model, embeddings: EmbeddingSet, labels: Sequence[str]) -> Trained:
    """Silence each label on whatever is more like the embeddings' not_LABEL than like itself."""
    audio = embeddings.sounds.audio
    # A label's true sounds among the negatives are of one kind, so rows are held out, not kinds.
    folds = embeddings.folds.copy()
    folds[embeddings.negative_part] = np.arange(len(embeddings.negatives.rows)) % N_FOLDS
    model = base
    reports = []
    for label in labels:
        c = audio.labels.index(DENIAL + label)
        is_true = _true_rows(label, built_in, embeddings)
        is_mistake = embeddings.targets.active[:, c] & ~is_true
        is_counted = is_mistake | is_true
        (discriminant,) = embeddings.discriminate(
            is_mistake[:, None], is_counted[:, None], folds, positive_weight=1
        )
        logits = discriminant.held_out_logits
        threshold = max(_LOWEST_THRESHOLD, float(np.quantile(logits[is_true], 1 - _VETOED_SHARE)))
        net = with_outputs(
            built_in.frontend.nets[0], discriminant.weight[None], np.array([discriminant.bias])
        )
        model = _silence(model, label, net, threshold)

        silenced_share = None
        if embeddings.sounds.can_hold_out(c):
            silenced_share = float((logits[is_mistake] > threshold).mean())
        report = LabelReport(
            label=DENIAL + label,
            n_events=len(audio.event_lengths(c)),
            n_recordings=audio.n_files(c),
            recall=silenced_share,
            false_alarms_per_hour=None,
            confused_with=(),
            advice=f"silences {label} on sounds like these",
        )
        reports.append(report)
    return Trained(model, reports)


def _true_rows(label: str, built_in: Model, embeddings: EmbeddingSet) -> np.ndarray:
    """Mark where a label truly sounds: in the user's examples, and among the negatives."""
    is_true = np.zeros(len(embeddings.rows), bool)
    given_labels = embeddings.sounds.audio.labels
    if label in given_labels:
        is_true |= embeddings.targets.active[:, given_labels.index(label)]
    if label in built_in.labels:
        c = built_in.labels.index(label)
        net = built_in.frontend.nets[0]
        negatives = embeddings.negatives
        outputs = negatives.rows @ net.weights[-1][:, 0, 0].T + net.biases[-1]
        is_sure = predict(built_in.forests.category[c], outputs)[:, 0] >= _SURE_PROBABILITY
        is_true[embeddings.negative_part] = negatives.active[:, c] & is_sure
    if not is_true.any():
        raise AedstreamError(
            f"{DENIAL}{label} needs true ones to be told from; add a {label} folder"
        )
    return is_true


def _silence(model: Model, label: str, net: Net, threshold: float) -> Model:
    """Make a label's probability zero wherever net's one output exceeds threshold."""
    model = append_outputs(model, net, np.array([0]))
    veto_column = model.frontend.n_columns - 1
    c = model.labels.index(label)
    category = list(model.forests.category)
    old = category[c]
    never = constant(np.zeros(1), old.n_trees)
    category[c] = replace(branch(veto_column, threshold, old, never), earlier=old.earlier)
    return replace(model, forests=replace(model.forests, category=tuple(category)))
