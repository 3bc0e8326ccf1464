"""Decides whether a label gets templates, forests or both, and chooses the templates.

Each take's template is tried on the label's other takes, which it has never heard. Where there are
too few takes for that to show anything, the sound itself decides: a machine's tones are steady.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import signal

from ...detector.templates.matching import scores_in
from ...model.templates import RATE_HZ, Template
from .building import THRESHOLD, build_template
from .partials import steadiness, sustain_frames, tonality
from .takes import Take

# Most knocks, coughs, scrapes and barks are less tonal than this.
_MIN_TONALITY = 0.1
# Most cries, meows and words are less steady than this, and most bells and ringtones far more.
_MIN_STEADINESS = 0.2
# A blow on wood may ring at a steady pitch too. It is under both of these, as no short beep is.
_BLOW_FRAMES = 15
_BLOW_TONALITY = 0.35
# A label may be two fixed sounds, as of two doors, with one take of each. More takes than this that
# all differ are a kind of sound, of which others will come.
_MAX_LONE_SOUNDS = 2
# The held-out recall from which templates need no forests, and from which they are worth having.
_AMPLE_RECALL = 0.8
_USEFUL_RECALL = 0.3
_MAX_SOUNDS = 8
# A sound gets a further template if, through one of these, it keeps less than _SAFE_SHARE of its
# best score.
_MUFFLERS = (
    signal.ellip(10, 0.5, 80, 3700, fs=RATE_HZ, output="sos"),  # a camera's 8 kHz
    signal.butter(2, 500, fs=RATE_HZ, output="sos"),  # a wall
)
_SAFE_SHARE = 0.8
# That one is stricter, since it is made of faint partials, among which there may be noise.
_MUFFLED_THRESHOLD = 0.39


@dataclass(frozen=True)
class Choice:
    """recall is the share of takes that other takes' templates found, if that shows anything."""

    templates: tuple[Template, ...]
    needs_forests: bool
    reason: str
    recall: float | None = None

    @property
    def method(self) -> str:
        if not self.needs_forests:
            return "a template"
        return "a template and forests" if self.templates else "forests"


class _Trial(NamedTuple):
    """template is None if the take is not tonal."""

    take: Take
    template: Template | None
    is_steady: bool


def best_scores(templates: Sequence[Template], take: Take) -> np.ndarray:
    """Each template's, or 0 where it is too low to matter."""
    return scores_in(templates, *take.peaks, least_score=THRESHOLD).max(axis=0)


def _try(take: Take, label: str) -> _Trial:
    tonal_share = tonality(take)
    template = build_template(take, label) if tonal_share >= _MIN_TONALITY else None
    is_blow = tonal_share < _BLOW_TONALITY and sustain_frames(take) < _BLOW_FRAMES
    if is_blow or not template:
        return _Trial(take, None, is_steady=False)
    return _Trial(take, template, is_steady=steadiness(take) >= _MIN_STEADINESS)


def _without_stray_noises(trials: Sequence[_Trial]) -> list[_Trial]:
    """In a clip of a steady sound, a slammed door or a word is no take of it."""
    steady_clips = {trial.take.clip for trial in trials if trial.is_steady} - {None}
    return [trial for trial in trials if trial.is_steady or trial.take.clip not in steady_clips]


def _cross_scores(trials: Sequence[_Trial]) -> np.ndarray:
    """(template, take): the score, or 0 where the template does not find the take."""
    scores = np.zeros((len(trials), len(trials)))
    tonal = [number for number, trial in enumerate(trials) if trial.template]
    templates = [trial.template for trial in trials if trial.template]
    for number, trial in enumerate(trials):
        scores[tonal, number] = best_scores(templates, trial.take)
    return scores


def _cover(scores: np.ndarray, is_wanted: np.ndarray) -> list[int]:
    """Choose few templates that find the wanted takes, each the best for those that are left."""
    chosen = []
    is_left = is_wanted & scores.any(axis=0)
    while is_left.any():
        chosen.append(int(scores[:, is_left].sum(axis=1).argmax()))
        is_left &= scores[chosen[-1]] == 0
    return chosen


def _with_muffled(trial: _Trial) -> list[Template]:
    """A shrill sound is another one once its treble is gone."""
    assert trial.template
    templates = [trial.template]
    for muffler in _MUFFLERS:
        muffled = replace(trial.take, samples=signal.sosfilt(muffler, trial.take.samples))
        if best_scores(templates, muffled).max() < _SAFE_SHARE * trial.template.best_score:
            further = build_template(muffled, trial.template.label)
            if further:
                templates.append(further.with_threshold(_MUFFLED_THRESHOLD))
    return templates


def choose(label: str, takes: Sequence[Take], known: Sequence[Template] = ()) -> Choice:
    """known holds the templates that the label has already. What they find needs nothing new."""
    trials = _without_stray_noises([_try(take, label) for take in takes])
    thresholds = [template.spec.threshold for template in known]
    is_known = np.array([(best_scores(known, each.take) >= thresholds).any() for each in trials])
    scores = _cross_scores(trials)
    by_others = np.where(np.eye(len(trials), dtype=bool), 0, scores)
    is_found = is_known | by_others.any(axis=0)
    # A template that misses its own take is of no use.
    is_steady = np.array([trial.is_steady for trial in trials]) & (scores.diagonal() > 0)
    recall = float(is_found.mean())

    def templates_for(is_wanted: np.ndarray) -> tuple[Template, ...]:
        chosen = _cover(scores, is_wanted & ~is_known)[:_MAX_SOUNDS]
        return tuple(each for number in chosen for each in _with_muffled(trials[number]))

    is_fixed = is_found | is_steady
    n_sounds = len(_cover(scores, is_fixed & ~is_known))
    found_text = f"{is_found.sum()} of its {len(trials)} examples are found from the others"
    if recall >= _AMPLE_RECALL and n_sounds <= _MAX_SOUNDS:
        return Choice(templates_for(is_fixed), False, found_text, recall)
    has_few_lone_takes = len(trials) <= _MAX_LONE_SOUNDS or (~is_found).sum() == 1
    if is_fixed.all() and has_few_lone_takes and n_sounds <= _MAX_SOUNDS:
        sounds = "its sound has" if n_sounds == 1 else f"its {n_sounds} different sounds have"
        return Choice(templates_for(is_fixed), False, f"{sounds} the steady tones of a machine")
    if is_fixed.all() or recall >= _USEFUL_RECALL:
        return Choice(templates_for(is_fixed), True, f"just {found_text}")
    if not scores.any():
        return Choice((), True, "its sound has no clear tones")
    if len(trials) == 1:
        reason = "its sound is tonal but not steady, and one example cannot show that it repeats"
        return Choice(templates_for(np.ones(1, bool)), True, reason)
    return Choice((), True, "its examples differ from each other")
