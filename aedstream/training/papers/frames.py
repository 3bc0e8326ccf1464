"""Labelled frames for the papers' systems, with a fifth of the recordings held out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...backends import ForestBackend
from ...detector.builder import build
from ...labels.energy import GAP_FRAMES, find_spans
from ...model.features import FeatureSpec, RelativeMelSpec
from ...model.frontend import FrontendSpec
from ...model.model import Model
from ...model.papers import YuDecoderSpec
from ..data.audio import Excerpt, TrainingAudio
from ..data.augment import HELD_OUT_FOLD, N_FOLDS, TRAINING_FOLDS, AugmentedSounds
from ..data.scenes import Scene, SceneSpec
from ..fit import calibration
from ..fit.cached_scores import CachedScores, rows_of_scenes
from ..fit.report import Trained, report_labels
from ..settings import Paper

# Half a minute.
_SCENE = SceneSpec(3000, mean_gap_frames=150, target_share=0.95, overlap_share=0.15, rough=False)
_SCENES_PER_MINUTE = 2
_MAX_SOUNDS = 2500
_MAX_SOUNDS_PER_LABEL = 200
_AUGMENTATION_STRENGTH = 0.3
# With fewer excerpts of labelled recordings than this, scenes are mixed from them as well.
_ENOUGH_EXCERPTS = 2 * N_FOLDS
# The time constants of the noise floor.
_FLOOR_RISE_S = 8
_FLOOR_FALL_S = 0.3
# The gates that are tried, and the range of thresholds in log-odds.
_GATES = (0.5, 0.65, 0.8)
_THRESHOLD_RANGE = (-1, 2.6)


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
    """Measure levels from a running noise floor, if the settings say so."""
    if not settings.follow_noise_floor:
        return spec
    frame_s = 1 / spec.frame_rate_hz
    return spec.replace(
        floor_rise=float(-np.expm1(-frame_s / _FLOOR_RISE_S)),
        floor_fall=float(-np.expm1(-frame_s / _FLOOR_FALL_S)),
    )


def _deal_folds(excerpts: Sequence[Excerpt], seed: int) -> np.ndarray:
    """Return each excerpt's fold. A file stays in one, if there are enough files to fill them."""
    rng = np.random.default_rng(seed)
    files, file_index = np.unique([excerpt.file for excerpt in excerpts], return_inverse=True)
    if len(files) >= N_FOLDS:
        return rng.permutation(len(files))[file_index] % N_FOLDS
    return rng.permutation(len(excerpts)) % N_FOLDS


def _as_scene(excerpt: Excerpt) -> Scene:
    unknown = np.empty(0)
    return Scene(
        samples=excerpt.samples.astype(np.float32),
        sounding=excerpt.marks,
        unsure=np.zeros_like(excerpt.marks),
        loudest=unknown,
        loudness=unknown,
    )


class _Candidate(NamedTuple):
    """A model with one gate, its scores on the held-out fold, and a threshold in log-odds."""

    error_rate: float
    model: Model
    held_out: CachedScores
    threshold: float


class Corpus:
    """Scenes in folds: labelled recordings as they are, and clips mixed."""

    def __init__(self, audio: TrainingAudio, settings: Paper, seed: int) -> None:
        self.audio = audio
        self._seed = seed
        self._scene_spec = replace(_SCENE, snr_db=settings.snr_db)
        n_needed = round(4 * settings.minutes) + 20
        per_label = min(n_needed, _MAX_SOUNDS_PER_LABEL, _MAX_SOUNDS // len(audio.labels))
        rng = np.random.default_rng(seed)
        self._sounds = AugmentedSounds(audio, rng, per_label, _AUGMENTATION_STRENGTH)

        self._recorded = [excerpt for excerpt in audio.excerpts if not excerpt.is_clip]
        if not any(excerpt.marks.any() for excerpt in self._recorded):
            self._recorded = []  # they are only background for the clips
        self._recorded_folds = _deal_folds(self._recorded, seed)

        self._n_mixed_per_fold = 0
        has_clips = any(excerpt.is_clip for excerpt in audio.excerpts)
        if has_clips or len(self._recorded) < _ENOUGH_EXCERPTS:
            self._n_mixed_per_fold = max(1, round(_SCENES_PER_MINUTE * settings.minutes / N_FOLDS))

    def scenes(self, fold: int) -> Iterator[Scene]:
        """The same ones each time."""
        for index in np.flatnonzero(self._recorded_folds == fold):
            yield _as_scene(self._recorded[index])
        rng = np.random.default_rng([self._seed, fold])
        mixer = self._sounds.mixer([fold])
        for _ in range(self._n_mixed_per_fold):
            yield mixer.mix(rng, self._scene_spec)

    def calibrate(self, model: Model, backend: ForestBackend | None = None) -> Trained:
        """Set the gate and one threshold, which the papers leave open, for the least segment ER."""
        best = min(self._candidates(model, backend), key=lambda candidate: candidate.error_rate)
        model = calibration.fit_confidence(best.model, best.held_out)
        model = calibration.with_thresholds(model, best.threshold)
        return Trained(model, report_labels(model, best.held_out, self._sounds))

    def _candidates(self, model: Model, backend: ForestBackend | None) -> Iterator[_Candidate]:
        # Yu's forests are so unsure that a small step of threshold matters, and the gate does not.
        is_yu = isinstance(model.decoder, YuDecoderSpec)
        thresholds = np.arange(*_THRESHOLD_RANGE, 1 / 16 if is_yu else 1 / 4)
        gates = _GATES[:1] if is_yu or backend is not None else _GATES
        for gate in gates:
            gated = replace(model, decoder=model.decoder.replace(gate=gate))
            rows = rows_of_scenes(model, self.scenes(HELD_OUT_FOLD))
            held_out = CachedScores(gated, rows, backend)
            for threshold in thresholds:
                figures = held_out.score(calibration.with_thresholds(gated, threshold)).figures()
                yield _Candidate(figures["segment_er"] or 0, gated, held_out, threshold)


class _SceneFrames(NamedTuple):
    """One scene's part of Frames. reach (frame, 2) is how far its first and last frames are."""

    values: np.ndarray
    active: np.ndarray
    since_onset: np.ndarray
    until_offset: np.ndarray
    folds: np.ndarray
    reach: np.ndarray


class Frames:
    """Some folds' frames in a row: by default, all but the held-out one.

    values is (frame, value), and active is (frame, class). Where it holds, since_onset and
    until_offset count the frames between this one and its event's boundaries.
    """

    def __init__(
        self, corpus: Corpus, spec: FeatureSpec, folds: Sequence[int] = TRAINING_FOLDS
    ) -> None:
        parts = []
        for fold in folds:
            for scene in corpus.scenes(fold):
                if scene.samples.size >= spec.hop_samples:
                    parts.append(_label_frames(scene, fold, spec, corpus.audio.spec.hop_samples))
        self.values = np.concatenate([part.values for part in parts])
        self.active = np.concatenate([part.active for part in parts])
        self.since_onset = np.concatenate([part.since_onset for part in parts])
        self.until_offset = np.concatenate([part.until_offset for part in parts])
        self.folds = np.concatenate([part.folds for part in parts])
        self._reach = np.concatenate([part.reach for part in parts])

    def __len__(self) -> int:
        return len(self.values)

    def around(self, centres: np.ndarray, n_frames: int) -> np.ndarray:
        """Rows of n_frames stacked frames, around each of centres and kept within its scene."""
        shifts = np.arange(n_frames) - (n_frames - 1) // 2
        shifts = shifts.clip(self._reach[centres, :1], self._reach[centres, 1:])  # (centre, frame)
        return self.values[centres[:, None] + shifts].reshape(len(centres), -1)


def _label_frames(
    scene: Scene, fold: int, spec: FeatureSpec, mark_hop_samples: int
) -> _SceneFrames:
    n_frames = scene.samples.size // spec.hop_samples
    features = build(FrontendSpec(spec), stop_after="features")
    values = features.push(scene.samples[None, : n_frames * spec.hop_samples]).reshape(n_frames, -1)

    frames = np.arange(n_frames)
    shape = (n_frames, scene.sounding.shape[1])
    active = np.zeros(shape, bool)
    since_onset = np.zeros(shape, np.float32)
    until_offset = np.zeros(shape, np.float32)
    for c, sounding in enumerate(scene.sounding.T):
        for onset, offset in find_spans(sounding, GAP_FRAMES) * mark_hop_samples / spec.hop_samples:
            inside = frames[round(onset) : max(round(offset), round(onset) + 1)]
            active[inside, c] = True
            since_onset[inside, c] = inside - onset
            until_offset[inside, c] = offset - inside - 1
    reach = np.column_stack([-frames, n_frames - 1 - frames])
    return _SceneFrames(values, active, since_onset, until_offset, np.full(n_frames, fold), reach)


def samples_in(duration_ms: float, settings: Paper) -> int:
    return round(duration_ms * settings.sample_rate_hz / 1000)


def draw(rng: np.random.Generator, candidates: np.ndarray, count: int) -> np.ndarray:
    """At most count of the candidates, in order."""
    return np.sort(rng.permutation(candidates)[:count])
