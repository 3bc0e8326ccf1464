"""From recordings and settings to a model."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..backends import require
from ..errors import AedstreamError
from ..labels.dataset import BACKGROUND, DENIAL, Recording, respell
from ..model.features import FeatureSpec, RelativeMelSpec
from ..model.file import load_model
from ..model.model import Model
from ..settings_file import Settings
from ..sources.files import probe
from .data import audibility
from .data.audio import TrainingAudio, gather, list_labels
from .data.negatives import Negatives, load_negatives
from .fit.report import LabelReport, Trained
from .settings import Finetune, Paper, Scratch, Xia, Yu
from .teach.embeddings import EmbeddingSet
from .teach.merge import add_templates, check_base, merge, templates_alone
from .teach.new_labels import teach
from .teach.veto import veto
from .templates.choosing import Choice
from .templates.fixed_sounds import correct_templates, learn_fixed_sounds

log = logging.getLogger(__name__)
# Only scratch can learn a shorter sound than this.
_SHORTEST_S = 0.03
# What scratch chooses where its settings are silent. The proportions are the built-in model's.
_USUAL_STEP_MS = 40
_FRAMES_PER_STEP = 4
_HOPS_PER_WINDOW = 3
_LOW_HZ = 60
_HIGH_SHARE_OF_RATE = 0.4625
_STEPS_PER_SHORT_EVENT = 5
_MIN_STEP_MS = 2.0
# The rate is the highest among about this many of the files.
_N_PROBED_FILES = 20
# These keep the features within what a model may have.
_MAX_RATE_HZ = 384_000
_HOP_SAMPLES_RANGE = (8, 5000)


def train(
    recordings: Sequence[Recording],
    settings: Settings,
    work: Path,
    *,
    base: Model | None = None,
    seed: int = 0,
) -> Trained:
    """base is a model to add to. work is a folder in which long runs may keep their progress."""
    if isinstance(settings, Finetune):
        require("torch", "training a net", "torch")
    if not isinstance(settings, Paper | Scratch):
        return _train_from_built_in(recordings, settings, base, seed)
    if base:
        raise AedstreamError("a preset makes a new model, so it cannot keep another's labels")
    recordings, _ = _set_denials_aside(respell(recordings), known=())
    if isinstance(settings, Paper):
        return _train_paper(recordings, settings, work, seed)

    from .teach.finetune import train_net

    return train_net(_gather_for_scratch(recordings, settings, seed), settings, seed)


def _train_from_built_in(
    recordings: Sequence[Recording], settings: Settings, base: Model | None, seed: int
) -> Trained:
    """Learn the labels that have examples, add them to base, and then correct base's mistakes."""
    built_in = load_model()
    known: tuple[str, ...] = ()
    if base:
        check_base(base, built_in)
        known = base.labels
    recordings = respell(recordings, [*known, *(DENIAL + label for label in known)])
    recordings, denials = _set_denials_aside(recordings, known)
    negatives = load_negatives(built_in.frontend.nets[0])

    model = base
    reports: list[LabelReport] = []
    choices: Mapping[str, Choice] = {}
    has_examples = any(r.spans or r.label not in (None, BACKGROUND) for r in recordings)
    if has_examples or not denials:
        audio = _gather_audible(recordings, built_in.features, seed)
        if isinstance(settings, Finetune):
            learnt = _added_to(base, _finetune(audio, settings, built_in, negatives, seed))
        else:
            learnt, choices = _teach(audio, base, built_in, negatives, seed)
        model = learnt.model
        reports += [_note_widening(report, base) for report in learnt.reports]
    assert model  # only a base's labels can be denied
    if denials:
        corrected = _correct(model, denials, recordings, built_in, negatives, seed)
        model = corrected.model
        reports += corrected.reports
    for label, choice in choices.items():
        log.info("%s gets %s: %s", label, choice.method, choice.reason)
    about = {"summary": "Trained by aedstream train.", "credits": built_in.about["credits"]}
    return Trained(replace(model, about=about), reports)


def _note_widening(report: LabelReport, base: Model | None) -> LabelReport:
    """The figures are for the examples alone, though the label will be raised by more."""
    if not base or report.label not in base.all_labels:
        return report
    return replace(report, advice=f"{report.advice}; adds to the model's own {report.label}")


def _added_to(base: Model | None, learnt: Trained) -> Trained:
    return replace(learnt, model=merge(base, learnt.model)) if base else learnt


def _teach(
    audio: TrainingAudio, base: Model | None, built_in: Model, negatives: Negatives, seed: int
) -> tuple[Trained, Mapping[str, Choice]]:
    """Add to base templates for the sounds that are fixed, and forests for those that vary."""
    fixed = learn_fixed_sounds(audio, base.templates if base else ())
    model = base
    reports = list(fixed.reports)
    varied = fixed.left_for_forests(audio)
    if varied.labels:
        learnt = teach(built_in, EmbeddingSet(built_in, negatives, varied, seed), seed)
        model = _added_to(base, learnt).model
        reports += learnt.reports
    if model:
        model = add_templates(model, fixed.templates)
    else:
        model = templates_alone(built_in, fixed.templates)
    reports.sort(key=lambda report: audio.labels.index(report.label))
    return Trained(model, reports), fixed.choices


def _finetune(
    audio: TrainingAudio, settings: Finetune, built_in: Model, negatives: Negatives, seed: int
) -> Trained:
    from .teach.finetune import Pretrained, train_net

    pretrained = Pretrained(built_in.frontend.nets[0], built_in.labels, negatives)
    return train_net(audio, settings, seed, pretrained)


def _correct(
    model: Model,
    denials: Sequence[Recording],
    others: Sequence[Recording],
    built_in: Model,
    negatives: Negatives,
    seed: int,
) -> Trained:
    """Silence each label's templates, and its forests, on the sounds in its not_LABEL folder."""
    denied = [label.removeprefix(DENIAL) for label in list_labels(denials)]
    relevant = [r for r in others if r.label in (*denied, BACKGROUND)]
    audio = gather([*denials, *relevant], model.features, seed)
    corrected = correct_templates(model, audio, denied)
    with_forests = [label for label in denied if label not in model.template_labels]
    if not with_forests:
        return corrected
    embeddings = EmbeddingSet(built_in, negatives, audio, seed)
    vetoed = veto(corrected.model, built_in, embeddings, with_forests)
    return Trained(vetoed.model, [*corrected.reports, *vetoed.reports])


def _set_denials_aside(
    recordings: Sequence[Recording], known: Sequence[str]
) -> tuple[list[Recording], list[Recording]]:
    """Return the other recordings, and those in the not_LABEL folders of known labels.

    For a new label, such a folder is more background.
    """
    labels = list_labels(recordings)
    others = []
    denials = []
    for recording in recordings:
        if not recording.label or not recording.label.startswith(DENIAL):
            others.append(recording)
            continue
        denied = recording.label.removeprefix(DENIAL)
        if denied in known:
            denials.append(recording)
        elif denied in labels:
            others.append(replace(recording, label=BACKGROUND))
        else:
            raise AedstreamError(
                f"{recording.label} holds mistakes of {denied!r}, which this model would not have; "
                "pass --keep-built-in, or rename the folder"
            )
    return others, denials


def _gather_audible(
    recordings: Sequence[Recording], spec: FeatureSpec, seed: int, shortest_s: float = _SHORTEST_S
) -> TrainingAudio:
    audibility.check_pitch(recordings, list_labels(recordings), spec)
    audio = gather(recordings, spec, seed)
    audibility.check_length(audio, shortest_s)
    return audio


def _native_rate_hz(recordings: Sequence[Recording]) -> int:
    probed = recordings[:: max(1, len(recordings) // _N_PROBED_FILES)]
    return min(_MAX_RATE_HZ, max(probe(recording.path)[0] for recording in probed))


def _gather_for_scratch(
    recordings: Sequence[Recording], settings: Scratch, seed: int
) -> TrainingAudio:
    """By default: the recordings' own rate, all of their band, and five steps to a short event."""
    rate_hz = settings.sample_rate_hz or _native_rate_hz(recordings)
    low_hz, high_hz = settings.band_hz or (_LOW_HZ, _HIGH_SHARE_OF_RATE * rate_hz)
    if not low_hz < high_hz <= rate_hz / 2:
        raise AedstreamError(f"the band must rise, and end by {rate_hz / 2:g} Hz, half of the rate")

    def spec_at(step_ms: float) -> FeatureSpec:
        hop = round(step_ms * rate_hz / 1000 / _FRAMES_PER_STEP)
        hop = int(np.clip(hop, *_HOP_SAMPLES_RANGE))
        return RelativeMelSpec(
            sample_rate_hz=rate_hz,
            window_samples=_HOPS_PER_WINDOW * hop,
            hop_samples=hop,
            low_hz=low_hz,
            high_hz=high_hz,
        )

    step_ms = settings.step_ms or _USUAL_STEP_MS
    audio = _gather_audible(recordings, spec_at(step_ms), seed, shortest_s=0)
    shortest_frames = min(np.median(audio.event_lengths(c)) for c in range(len(audio.labels)))
    shortest_ms = 1000 * float(shortest_frames) / audio.spec.frame_rate_hz
    fitting_step_ms = max(_MIN_STEP_MS, shortest_ms / _STEPS_PER_SHORT_EVENT)
    if settings.step_ms or fitting_step_ms > step_ms / 2:
        return audio
    del audio  # it may fill all the memory allowed
    return gather(recordings, spec_at(fitting_step_ms), seed)


def _train_paper(
    recordings: Sequence[Recording], settings: Paper, work: Path, seed: int
) -> Trained:
    from .papers import xia, yu
    from .papers.frames import Corpus, marking_spec

    def corpus_for(features: FeatureSpec) -> Corpus:
        return Corpus(_gather_audible(recordings, marking_spec(features), seed), settings, seed)

    if isinstance(settings, Xia):
        corpus = corpus_for(xia.features_of(settings))
        model = xia.XiaSystem(corpus, settings, seed).model()
    else:
        assert isinstance(settings, Yu)
        corpus = corpus_for(yu.features_of(settings))
        model = yu.YuSystem(corpus, settings, seed).model(work)
    return corpus.calibrate(model)
