"""Raises templates' thresholds above whatever the user has said is something else."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ...detector.templates.matching import scores_in
from ...detector.templates.peaks import peaks_in
from ...labels.dataset import BACKGROUND
from ...model.templates import HEAD_STEPS, MAP_STEPS, STEP_SAMPLES, Template
from ..data.audio import Excerpt, TrainingAudio

# A threshold goes this many times above a counter-example's score.
_MARGIN = 1.1
# Above this share of its best score, a template would miss its own sound in another room. So a
# counter-example that asks for more is taken to be that sound.
_MAX_SHARE_OF_BEST_SCORE = 0.8
# That is at most an hour, which takes about a second.
_MAX_EXCERPTS = 120


class Tightened(NamedTuple):
    """confused names the labels, or the background, that no threshold can keep from raising it."""

    template: Template
    confused: tuple[str, ...]


def _highest_scores(
    templates: Sequence[Template], audio: TrainingAudio, excerpt: Excerpt
) -> np.ndarray:
    """Each template's, leaving out wherever its own label is or has just been."""
    samples = np.pad(excerpt.samples, (0, MAP_STEPS * STEP_SAMPLES))
    least_score = min(template.spec.threshold for template in templates) / _MARGIN
    scores = scores_in(templates, *peaks_in(samples), least_score)
    step_frames = STEP_SAMPLES // audio.spec.hop_samples
    for number, template in enumerate(templates):
        if template.label not in audio.labels:
            continue
        own_frames = np.flatnonzero(excerpt.marks[:, audio.labels.index(template.label)])
        is_own = np.bincount(own_frames // step_frames, minlength=len(scores)) > 0
        if excerpt.is_clip and is_own.any():
            scores[:, number] = 0
        scores[ndimage.maximum_filter1d(is_own, 2 * HEAD_STEPS + 1), number] = 0
    return scores.max(axis=0)


def _name_of(excerpt: Excerpt, audio: TrainingAudio, own_label: str) -> str:
    present = [audio.labels[c] for c in np.flatnonzero(excerpt.marks.any(axis=0))]
    return next((label for label in present if label != own_label), BACKGROUND)


def tighten(templates: Sequence[Template], audio: TrainingAudio) -> list[Tightened]:
    """All of audio that is not marked with a template's label is a counter-example for it."""
    if not templates:
        return []
    n_excerpts = len(audio.excerpts)
    places = np.linspace(0, n_excerpts - 1, min(n_excerpts, _MAX_EXCERPTS), dtype=int)
    excerpts = [audio.excerpts[place] for place in places]
    # (excerpt, template)
    needed = _MARGIN * np.array([_highest_scores(templates, audio, each) for each in excerpts])

    results = []
    for template, thresholds in zip(templates, needed.T, strict=True):
        own = template.spec.threshold
        is_alike = thresholds > max(own, _MAX_SHARE_OF_BEST_SCORE * template.best_score)
        threshold = float(thresholds[~is_alike].max(initial=own))
        tightened = template.with_threshold(threshold)
        names = [_name_of(excerpts[i], audio, template.label) for i in np.flatnonzero(is_alike)]
        results.append(Tightened(tightened, tuple(dict.fromkeys(names))))
    return results
