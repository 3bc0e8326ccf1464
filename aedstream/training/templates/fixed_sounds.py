"""Gives templates to the labels whose sounds are fixed, and corrects those that a model has."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...labels.dataset import DENIAL
from ...model.model import Model
from ...model.templates import Template
from ..data.audio import TrainingAudio
from ..fit.report import LabelReport, Trained
from .choosing import Choice, choose
from .counter_examples import tighten
from .takes import takes_of

# With fewer files than this, all the examples may have been heard from one place.
_AMPLE_FILES = 2


@dataclass(frozen=True)
class FixedSounds:
    """choices has every label. reports has those that need no forests."""

    choices: dict[str, Choice]
    templates: list[Template]
    reports: list[LabelReport]

    def left_for_forests(self, audio: TrainingAudio) -> TrainingAudio:
        """The audio without the other labels, whose sounds become part of its background."""
        kept = [c for c, label in enumerate(audio.labels) if self.choices[label].needs_forests]
        excerpts = []
        for excerpt in audio.excerpts:
            marks = excerpt.marks[:, kept]
            is_clip = excerpt.is_clip and bool(marks.any())
            excerpts.append(replace(excerpt, marks=marks, is_clip=is_clip))
        return replace(audio, labels=tuple(audio.labels[c] for c in kept), excerpts=excerpts)


def learn_fixed_sounds(audio: TrainingAudio, known: Sequence[Template]) -> FixedSounds:
    """known holds the templates of the model that is being added to."""
    choices = {}
    for c, label in enumerate(audio.labels):
        known_for_label = [template for template in known if template.label == label]
        choices[label] = choose(label, takes_of(audio, c), known_for_label)
    tightened = tighten([each for choice in choices.values() for each in choice.templates], audio)

    reports = []
    for c, (label, choice) in enumerate(choices.items()):
        if choice.needs_forests:
            continue
        confused = [name for each, names in tightened if each.label == label for name in names]
        advice = _advise(choice, audio.n_files(c), confused)
        reports.append(_report(audio, c, choice.recall, confused, advice))
    return FixedSounds(choices, [each.template for each in tightened], reports)


def _advise(choice: Choice, n_files: int, confused: Sequence[str]) -> str:
    if confused:
        return f"its template also finds {confused[0]}; check that those do not hold its sound"
    if choice.recall is None or n_files < _AMPLE_FILES:
        return "provisional: one more recording, from another place, would test its template"
    return "enough examples for a template"


def _report(
    audio: TrainingAudio, c: int, recall: float | None, confused: Sequence[str], advice: str
) -> LabelReport:
    return LabelReport(
        label=audio.labels[c],
        n_events=len(audio.event_lengths(c)),
        n_recordings=audio.n_files(c),
        recall=recall,
        false_alarms_per_hour=None,
        confused_with=tuple(dict.fromkeys(confused)),
        advice=advice,
    )


def correct_templates(model: Model, audio: TrainingAudio, labels: Sequence[str]) -> Trained:
    """Silence each label's templates on audio's not_LABEL. Report those that have no forests."""
    templates = list(model.templates)
    reports = []
    for label in labels:
        c = audio.labels.index(DENIAL + label)
        mistakes = replace(audio, excerpts=[e for e in audio.excerpts if e.marks[:, c].any()])
        numbers = np.flatnonzero([template.label == label for template in templates])
        tightened = tighten([templates[number] for number in numbers], mistakes)
        for number, each in zip(numbers, tightened, strict=True):
            templates[number] = each.template
        if label in model.template_labels:
            advice = f"silences {label} on sounds like these"
            if any(each.confused for each in tightened):
                advice = f"some of these are too like {label} for its template to tell apart"
            reports.append(_report(audio, c, None, (), advice))
    return Trained(replace(model, templates=tuple(templates)), reports)
