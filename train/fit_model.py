"""From a trained net to what ships: thresholds, confidence, and the bank of negatives."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aedstream.detector.builder import build
from aedstream.detector.options import DetectionOptions
from aedstream.kernels.layers import Net
from aedstream.model.decoders import logistic
from aedstream.model.frontend import FrontendSpec
from aedstream.model.model import Model
from aedstream.training.data.negatives import Negatives
from aedstream.training.data.scenes import Mixer, SceneSpec, imitate_microphones
from aedstream.training.data.sounds import Sound
from aedstream.training.data.targets import make_targets
from aedstream.training.fit import calibration
from aedstream.training.fit.cached_scores import CachedScores, rows_of_scenes

from .bank import SPEC
from .corpus import LABELS
from .validation import home_scenes, noisy_scenes

log = logging.getLogger(__name__)
_FALSE_ALARMS_PER_HOUR = 5
# Speech is everywhere, so it has no budget of false alarms. This is in log-odds.
_SPEECH_THRESHOLD = 1.0
# Event F on validation is level from 1 to 1.5, and the delay grows.
_EAGER_THRESHOLD = 1.25
# A missed warning costs more than a false one. Up to here, 95% of synthetic sirens are found.
_WARNINGS, _WARNING_THRESHOLD = ("alarm", "siren"), 4.0
_BUSY = SceneSpec(2000, 40, target_share=0.35, overlap_share=0.1, snr_db=(5, 45), narrow_share=0.1)
_ROWS_PER_SCENE = 32


def calibrate(
    final: Model, trial: Model, plain: Sequence[Sound], varied: Sequence[Sound], minutes: int
) -> Model:
    """Set final's thresholds and confidence from held-out sounds, as they are and altered.

    Neither model has heard the held-out distractors, so they measure final's own false alarms.
    Only trial has not heard the held-out targets, so it stands in wherever recall matters.
    """
    home = CachedScores(trial, rows_of_scenes(trial, home_scenes(plain, minutes)))
    trial = calibration.fit_confidence(trial, home)
    scenes = noisy_scenes([*plain, *varied], 3 * minutes)
    noisy = CachedScores(final, rows_of_scenes(final, scenes))
    per_hour = calibration.sweep(final, noisy, "estimated_events")[0] / noisy.hours
    budgeted = np.array(LABELS) != "speech"
    log_odds = np.full(len(LABELS), _SPEECH_THRESHOLD)
    own = calibration.share_false_alarms(per_hour[budgeted], _FALSE_ALARMS_PER_HOUR)
    # A class's own threshold rests on a few look-alikes, and a real home will have others.
    log_odds[budgeted] = (own + own.mean()) / 2
    log_odds = np.where(np.isin(LABELS, _WARNINGS), log_odds.clip(max=_WARNING_THRESHOLD), log_odds)
    for label, at, curve in zip(LABELS, log_odds, per_hour, strict=True):
        rate = np.interp(at, calibration.GRID, curve)
        log.info("%-12s log-odds %.1f, %.1f false alarms an hour", label, at, rate)

    trial = calibration.with_thresholds(trial, log_odds)
    eager = float(logistic(np.array(_EAGER_THRESHOLD)))
    trial = replace(trial, decoder=trial.decoder.replace(eager_threshold=eager))
    for sensitivity in (0.5, 0.65, 0.8, 0.9):
        figures = home.score(trial, DetectionOptions(sensitivity=sensitivity)).figures()
        shown = {key: figures[key] for key in ("event_f", "segment_er", "alert_delay_ms")}
        log.info("trial model at sensitivity %g: %s", sensitivity, shown)
    return replace(final, decoder=trial.decoder)


def collect_negatives(net: Net, sounds: Sequence[Sound], n_scenes: int) -> Negatives:
    rng, mixer = np.random.default_rng(6), Mixer(sounds, LABELS, SPEC)
    trunk = build(FrontendSpec(SPEC, (net.trunk(),)), start_from="nets")
    names, parts = np.array([sound.label for sound in sounds]), []
    for _ in range(n_scenes):
        scene = mixer.mix(rng, _BUSY)
        trunk.reset()
        rows = trunk.push(imitate_microphones(rng, [scene], SPEC, _BUSY.narrow_share))[0]
        step_frames = _BUSY.n_frames // len(rows)
        steps = rng.choice(len(rows), _ROWS_PER_SCENE, replace=False)
        kinds = names[scene.loudest[(steps + 1) * step_frames - 1]]
        parts.append((rows[steps], kinds, make_targets([scene], step_frames).active[0, steps]))
    return Negatives(*map(np.concatenate, zip(*parts, strict=True)))
