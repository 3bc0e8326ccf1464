"""From a trained net to a calibrated model: forests, thresholds and confidence."""

import logging
from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np

from aedstream.detector.convolve import NumbaNet
from aedstream.detector.layers import Net, frames_per_step
from aedstream.detector.model import Model
from aedstream.detector.pipeline import Tuning
from aedstream.detector.votes import VoteSpec
from aedstream.training import calibration
from aedstream.training.forests import fit_forests
from aedstream.training.nets import category_columns
from aedstream.training.rehearsal import Rehearsal
from aedstream.training.scenes import Mixer, SceneSpec, hear
from aedstream.training.sounds import Sound
from aedstream.training.targets import OFFSET_EDGES, ONSET_EDGES, Targets, make_targets

from .bank import SPEC
from .corpus import LABELS
from .fit_net import mask_bands
from .signals import PATTERNS
from .validation import home_scenes, noisy_scenes

log = logging.getLogger(__name__)
_EVIDENCE_RATE = 0.5
_FALSE_ALARMS_PER_HOUR = 8
# A weak class may overspend, by up to half the budget, to keep this share of what it can find.
_KEPT_RECALL = 0.5
# Speech is everywhere, so it has no budget of false alarms. This is in log-odds.
_SPEECH_THRESHOLD = 1.0


def add_forests(net: Net, sounds: Sequence[Sound], minutes: int) -> Model:
    """The net knows these sounds, so most have bands blanked to make it err as on strangers."""
    rng, mixer = np.random.default_rng(5), Mixer(sounds, LABELS, SPEC)
    executor, rows, targets = NumbaNet(net, SPEC.n_bands), [], []
    for _ in range(3 * minutes):
        scenes = [mixer.mix(rng, SceneSpec(duration_s=20, target_share=0.6))]
        features = hear(rng, scenes, SPEC)
        mask_bands(rng, features, 0.7)
        executor.reset()
        rows.append(executor.push(features))
        targets.append(make_targets(scenes, SPEC, frames_per_step(net.layers)))
    joined = Targets(
        *(np.concatenate([getattr(t, f.name) for t in targets]) for f in fields(Targets))
    )
    forests = fit_forests(np.concatenate(rows), joined, category_columns(len(LABELS)))
    edges = tuple(ONSET_EDGES.tolist()), tuple(OFFSET_EDGES.tolist())
    thresholds, rates, intercepts = ((value,) * len(LABELS) for value in (0.5, _EVIDENCE_RATE, 0.0))
    return Model(
        LABELS, SPEC, net, forests, VoteSpec(*edges, thresholds, rates, intercepts), PATTERNS
    )


def calibrate(final: Model, trial: Model, held_out: Sequence[Sound], minutes: int) -> Model:
    """Set final's thresholds and confidence.

    Neither model has heard the held-out distractors, so they measure final's own false alarms.
    Only trial has not heard the held-out targets, so it stands in wherever recall matters.
    """
    home = Rehearsal(trial, home_scenes(held_out, minutes))
    recall = calibration.sweep(trial, home, "event_recall")
    highest = calibration.crossing(
        recall / recall.max(axis=1, keepdims=True).clip(1e-9), _KEPT_RECALL
    )
    trial = calibration.fit_confidence(trial, home)

    noisy = Rehearsal(final, noisy_scenes(held_out, 2 * minutes))
    per_hour = calibration.sweep(final, noisy, "estimated_events") / noisy.hours
    budgeted = np.array(LABELS) != "speech"
    log_odds = np.full(len(LABELS), _SPEECH_THRESHOLD)
    log_odds[budgeted] = calibration.share_false_alarms(per_hour[budgeted], _FALSE_ALARMS_PER_HOUR)
    highest = np.maximum(highest, calibration.crossing(per_hour, _FALSE_ALARMS_PER_HOUR / 2))
    log_odds = np.minimum(log_odds, highest)
    for label, at, curve in zip(LABELS, log_odds, per_hour, strict=True):
        log.info(
            "%-12s log-odds %.1f, %.1f false alarms an hour",
            label,
            at,
            np.interp(at, calibration.GRID, curve),
        )

    trial = calibration.with_thresholds(trial, log_odds)
    for sensitivity in (0.5, 0.65, 0.8, 0.9):
        figures = home.score(trial, Tuning(sensitivity=sensitivity)).figures()
        shown = {key: figures[key] for key in ("event_f", "segment_er", "alert_delay_ms")}
        log.info("trial model at sensitivity %g: %s", sensitivity, shown)
    return replace(final, votes=trial.votes)
