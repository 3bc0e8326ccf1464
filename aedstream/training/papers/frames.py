"""Labelled frames for the papers' systems, with a fifth of the recordings held out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...backends import ForestBackend
from ...detector.builder import build
from ...detector.options import DetectionOptions
from ...labels.energy import GAP_FRAMES, find_spans
from ...model.features import FeatureSpec, RelativeMelSpec
from ...model.frontend import FrontendSpec
from ...model.model import Model
from ...model.papers import YuDecoderSpec
from ..data.audio import TrainingAudio
from ..data.augment import N_FOLDS, AugmentedSounds
from ..data.scenes import Scene, SceneSpec
from ..fit import calibration
from ..fit.cached_scores import CachedScores, rows_of_scenes
from ..fit.report import Trained, report_labels
from ..settings import Paper

_SCENE_FRAMES, _MAX_SOUNDS = 3000, 2500
_GATES, _LOG_ODDS = (0.5, 0.65, 0.8), (-1, 2.6)


def marking_spec(spec: FeatureSpec) -> FeatureSpec:
    """The 10 ms hops in which sounds are found and mixed, whatever a system's own frames."""
    hop = spec.sample_rate_hz // 100
    return RelativeMelSpec(
        sample_rate_hz=spec.sample_rate_hz,
        window_samples=3 * hop,
        hop_samples=hop,
        high_hz=spec.high_hz,
    )


def with_floor(spec: FeatureSpec, settings: Paper) -> FeatureSpec:
    """The floor rises over about 8 s, and falls over 0.3 s."""
    rise, fall = (
        -np.expm1(-1 / spec.frame_rate_hz / np.array([8, 0.3])) * settings.follow_noise_floor
    )
    return spec.replace(floor_rise=float(rise), floor_fall=float(fall))


class Corpus:
    """Scenes in folds: labelled recordings as they are, and clips mixed. Fold 0 is held out."""

    def __init__(self, material: TrainingAudio, settings: Paper, seed: int) -> None:
        self.material, self._seed = material, seed
        n_sounds = min(200, _MAX_SOUNDS // len(material.labels), round(4 * settings.minutes) + 20)
        self.bank = AugmentedSounds(material, np.random.default_rng(seed), n_sounds, strength=0.3)
        self._plan = SceneSpec(_SCENE_FRAMES, 150, 0.95, 0.15, settings.snr_db, rough=False)
        real = [take for take in material.excerpts if not take.is_clip]
        real *= any(take.marks.any() for take in real)
        by_file = len({take.file for take in real}) >= N_FOLDS
        units = np.unique([take.file for take in real], return_inverse=True)[1]
        folds = np.random.default_rng(seed).permutation(units.max() + 1 if by_file else len(real))
        self._real = [
            (folds[units[i] if by_file else i] % N_FOLDS, take) for i, take in enumerate(real)
        ]
        mixes = len(real) < 2 * N_FOLDS or any(take.is_clip for take in material.excerpts)
        self._n_mixed = max(1, round(2 * settings.minutes / N_FOLDS)) * mixes

    def scenes(self, fold: int) -> Iterator[Scene]:
        nothing = np.empty(0)
        for take in (take for own, take in self._real if own == fold):
            unsure = np.zeros_like(take.marks)
            yield Scene(take.samples.astype(np.float32), take.marks, unsure, *[nothing] * 3)
        rng, mixer = np.random.default_rng([self._seed, fold]), self.bank.mixer([fold])
        yield from (mixer.mix(rng, self._plan) for _ in range(self._n_mixed))

    def calibrate(self, model: Model, backend: ForestBackend | None = None) -> Trained:
        """Set the gate and one threshold, which the papers leave open, for the least ER."""
        best = None
        # Yu's forests are so unsure that a small step of threshold matters, and the gate does not.
        is_yu = isinstance(model.decoder, YuDecoderSpec)
        for gate in _GATES if backend is None and not is_yu else _GATES[:1]:
            gated = replace(model, decoder=model.decoder.replace(gate=gate))
            rehearsal = CachedScores(gated, rows_of_scenes(model, self.scenes(0)), backend)
            for level in np.arange(*_LOG_ODDS, 1 / 16 if is_yu else 1 / 4):
                scorer = rehearsal.score(
                    calibration.with_thresholds(gated, level), DetectionOptions()
                )
                error_rate = scorer.figures()["segment_er"] or 0
                if not best or error_rate < best[0]:
                    best = error_rate, gated, rehearsal, level
        assert best
        _, model, held_out, log_odds = best
        model = calibration.with_thresholds(calibration.fit_confidence(model, held_out), log_odds)
        return Trained(model, report_labels(model, held_out, self.bank))


class Frames:
    """Some folds' frames in a row: by default, all but the held-out one.

    active is (frame, class). Where it holds, before and after are the frames between this one and
    its event's onset and offset.
    """

    def __init__(
        self, corpus: Corpus, spec: FeatureSpec, folds: Sequence[int] = range(1, N_FOLDS)
    ) -> None:
        parts = [
            _label_frames(scene, fold, spec, corpus.material.spec)
            for fold in folds
            for scene in corpus.scenes(fold)
            if scene.samples.size >= spec.hop_samples
        ]
        self.values, self.active, self.before, self.after, self.folds, self._bounds = map(
            np.concatenate, zip(*parts, strict=True)
        )

    def __len__(self) -> int:
        return len(self.values)

    def around(self, frames: np.ndarray, n_frames: int) -> np.ndarray:
        """Rows of n_frames stacked frames, centred on each of frames and kept within its scene."""
        offsets = np.arange(n_frames) - (n_frames - 1 - n_frames // 2)
        within = offsets.clip(self._bounds[frames, :1], self._bounds[frames, 1:])
        return self.values[frames[:, None] + within].reshape(len(frames), -1)


def _label_frames(
    scene: Scene, fold: int, spec: FeatureSpec, marked: FeatureSpec
) -> tuple[np.ndarray, ...]:
    n = scene.samples.size // spec.hop_samples
    values = (
        build(FrontendSpec(spec), stop_after="features")
        .push(scene.samples[None, : n * spec.hop_samples])
        .reshape(n, -1)
    )
    frames, shape = np.arange(n), (n, scene.sounding.shape[1])
    active, before, after = np.zeros(shape, bool), *np.zeros((2, *shape), np.float32)
    for c, sounding in enumerate(scene.sounding.T):
        for onset, offset in (
            find_spans(sounding, GAP_FRAMES) * marked.hop_samples / spec.hop_samples
        ):
            own = frames[round(onset) : max(round(offset), round(onset) + 1)]
            active[own, c], before[own, c], after[own, c] = True, own - onset, offset - own - 1
    bounds = np.column_stack([-frames, n - 1 - frames])
    return values, active, before, after, np.full(n, fold), bounds


def draw(rng: np.random.Generator, candidates: np.ndarray, count: int) -> np.ndarray:
    """At most count of the candidates, in order."""
    return np.sort(rng.permutation(candidates)[:count])
