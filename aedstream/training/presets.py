"""From recordings and settings to a model."""

from collections.abc import Sequence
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
from .data.negatives import load_negatives
from .fit.report import Trained
from .settings import Finetune, Paper, Scratch, Xia, Yu
from .teach import merge
from .teach.embeddings import EmbeddingSet
from .teach.new_labels import teach

_USUAL_STEP_MS, _FRAMES_PER_STEP, _HOPS_PER_WINDOW = 40, 4, 3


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
    if isinstance(settings, Paper | Scratch):
        if base:
            raise AedstreamError("a preset makes a new model, so it cannot keep another's labels")
        recordings, _ = _set_denials_aside(respell(recordings), ())
        if isinstance(settings, Paper):
            return _train_paper(recordings, settings, work, seed)
        from .teach.finetune import tune

        return tune(_gather_for_scratch(recordings, settings, seed), settings, seed, None)

    built_in = load_model()
    known = base.labels if base else ()
    if base:
        merge.check_base(base, built_in)
    recordings = respell(recordings, [*known, *(DENIAL + label for label in known)])
    recordings, denials = _set_denials_aside(recordings, known)
    negatives = load_negatives(built_in.frontend.nets[0])
    model, reports = base, []
    if not denials or any(r.spans or r.label not in (None, BACKGROUND) for r in recordings):
        material = _gather_audible(recordings, built_in.features, seed)
        if isinstance(settings, Finetune):
            from .teach.finetune import tune

            new = tune(material, settings, seed, (built_in.frontend.nets[0], negatives))
        else:
            new = teach(built_in, EmbeddingSet(built_in, negatives, material, seed), seed)
        model, reports = merge.merge(base, new.model) if base else new.model, [*new.reports]
    assert model
    if denials:
        denied = [label.removeprefix(DENIAL) for label in list_labels(denials)]
        true = [r for r in recordings if r.label in (*denied, BACKGROUND)]
        lessons = EmbeddingSet(
            built_in, negatives, gather(denials + true, model.features, seed), seed
        )
        model, more = merge.veto(model, built_in, lessons, denied)
        reports += more
    about = {"summary": "Trained by aedstream train.", "credits": built_in.about["credits"]}
    return Trained(replace(model, about=about), reports)


def _set_denials_aside(
    recordings: Sequence[Recording], known: Sequence[str]
) -> tuple[list[Recording], list[Recording]]:
    """A not_LABEL folder corrects a known label. For a new one, it is more background."""
    labels, rest, denials = list_labels(recordings), [], []
    for recording in recordings:
        denied = (recording.label or "").removeprefix(DENIAL)
        if denied == (recording.label or ""):
            rest.append(recording)
        elif denied in known:
            denials.append(recording)
        elif denied in labels:
            rest.append(replace(recording, label=BACKGROUND))
        else:
            raise AedstreamError(
                f"{recording.label} holds mistakes of {denied!r}, which this model would not have; "
                "pass --keep-built-in, or rename the folder"
            )
    return rest, denials


def _gather_audible(
    recordings: Sequence[Recording], spec: FeatureSpec, seed: int, shortest_s: float = 0.03
) -> TrainingAudio:
    audibility.check_pitch(recordings, list_labels(recordings), spec)
    material = gather(recordings, spec, seed)
    audibility.check_length(material, shortest_s)
    return material


def _gather_for_scratch(
    recordings: Sequence[Recording], settings: Scratch, seed: int
) -> TrainingAudio:
    """By default: the recordings' own rate, all of their band, and five steps to a short event."""
    rates_hz = (probe(r.path)[0] for r in recordings[:: max(1, len(recordings) // 20)])
    rate_hz = settings.sample_rate_hz or min(384_000, max(rates_hz))
    low_hz, high_hz = settings.band_hz or (60, 0.4625 * rate_hz)
    if not low_hz < high_hz <= rate_hz / 2:
        raise AedstreamError(f"the band must rise, and end by {rate_hz / 2:g} Hz, half of the rate")

    def spec_at(step_ms: float) -> FeatureSpec:
        hop = int(np.clip(round(step_ms * rate_hz / 1000 / _FRAMES_PER_STEP), 8, 5000))
        return RelativeMelSpec(
            sample_rate_hz=rate_hz,
            window_samples=_HOPS_PER_WINDOW * hop,
            hop_samples=hop,
            low_hz=low_hz,
            high_hz=high_hz,
        )

    step_ms = settings.step_ms or _USUAL_STEP_MS
    material = _gather_audible(recordings, spec_at(step_ms), seed, 0)
    lengths = (np.median(material.lengths(c)) for c in range(len(material.labels)))
    fitting_ms = max(2.0, 1000 * float(min(lengths)) / material.spec.frame_rate_hz / 5)
    if settings.step_ms or fitting_ms > step_ms / 2:
        return material
    del material
    return gather(recordings, spec_at(fitting_ms), seed)


def _train_paper(
    recordings: Sequence[Recording], settings: Paper, work: Path, seed: int
) -> Trained:
    from .papers import xia, yu
    from .papers.frames import Corpus, marking_spec

    if isinstance(settings, Xia):
        spec = marking_spec(xia.features_of(settings))
        corpus = Corpus(_gather_audible(recordings, spec, seed), settings, seed)
        return corpus.calibrate(xia.XiaSystem(corpus, settings, seed).model())
    assert isinstance(settings, Yu)
    spec = marking_spec(yu.features_of(settings))
    corpus = Corpus(_gather_audible(recordings, spec, seed), settings, seed)
    return corpus.calibrate(yu.YuSystem(corpus, settings, seed).model(work))
