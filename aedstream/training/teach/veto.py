"""Corrects a model's labels from not_LABEL folders, leaving the rest as it was.

Each such label gets a head that tells its mistakes from its true sounds, and from everyday ones.
Where that says "mistake", the label's probability is zero.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...errors import AedstreamError
from ...kernels.tree_tables import predict
from ...labels.dataset import DENIAL
from ...model.model import Model
from ..data.augment import N_FOLDS
from ..fit.report import LabelReport, Trained
from ..fit.tree_layout import branch, constant
from .embeddings import EmbeddingSet
from .outputs import append_outputs, with_head

# A veto may cover this share of the moments at which its label truly sounds.
_VETOED_SHARE = 0.1
# In log-odds of being a mistake.
_LOWEST_THRESHOLD = -3.0
# Only what the built-in model is this sure of is protected. Doubtful moments are where mistakes
# begin.
_SURE_PROBABILITY = 0.8


def veto(base: Model, built_in: Model, embeddings: EmbeddingSet, labels: Sequence[str]) -> Trained:
    """Silence each label on whatever is more like the embeddings' not_LABEL than like itself."""
    audio = embeddings.sounds.audio
    # A label's true sounds among the negatives are of one kind, so rows are held out, not kinds.
    folds = embeddings.folds.copy()
    folds[embeddings.negative_part] = np.arange(len(embeddings.negatives.rows)) % N_FOLDS
    classes = [audio.labels.index(DENIAL + label) for label in labels]
    # These are (row, label).
    is_true = np.column_stack([_true_rows(label, built_in, embeddings) for label in labels])
    is_mistake = embeddings.targets.active[:, classes] & ~is_true
    weights = embeddings.weigh(is_mistake) + embeddings.weigh(is_true)
    # These keep the veto close around the mistakes, and so off true sounds that are unusual.
    is_everyday = np.zeros_like(is_true)
    is_everyday[embeddings.negative_part] = True
    weights += embeddings.weigh(is_everyday)
    # Faded, a mistake would be taught as the very sound that it must be told from.
    heads = embeddings.fit_heads(is_mistake, weights, folds, max_fade=0)

    net = with_head(built_in.frontend.nets[0], heads.final)
    model = append_outputs(base, net, np.arange(len(labels)))
    reports = []
    for i, (label, c) in enumerate(zip(labels, classes, strict=True)):
        logits = heads.held_out_logits[:, i]
        highest_true = float(np.quantile(logits[is_true[:, i]], 1 - _VETOED_SHARE))
        threshold = max(_LOWEST_THRESHOLD, highest_true)
        model = _silence(model, label, base.frontend.n_columns + i, threshold)

        silenced_share = None
        if embeddings.sounds.can_hold_out(c):
            silenced_share = float((logits[is_mistake[:, i]] > threshold).mean())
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
        # The last class may be any sound at all, which the negatives do not mark.
        if c < negatives.active.shape[1]:
            is_sure &= negatives.active[:, c]
        is_true[embeddings.negative_part] = is_sure
    if not is_true.any():
        raise AedstreamError(
            f"{DENIAL}{label} needs true ones to be told from; add a {label} folder"
        )
    return is_true


def _silence(model: Model, label: str, column: int, threshold: float) -> Model:
    """Make a label's probability zero wherever a column exceeds threshold."""
    c = model.labels.index(label)
    category = list(model.forests.category)
    old = category[c]
    never = constant(np.zeros(1), old.n_trees)
    category[c] = replace(branch(column, threshold, old, never), earlier=old.earlier)
    return replace(model, forests=replace(model.forests, category=tuple(category)))
