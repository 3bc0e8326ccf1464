"""Stops training when a label is too short or too high for the model to hear."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from ...errors import AedstreamError
from ...kernels.fft import band_power, plan_fft
from ...labels.dataset import Recording
from ...model.features import FeatureSpec
from ...sources.files import probe, read_blocks
from .audio import TrainingAudio

_N_FILES, _N_BANDS, _WINDOW_S, _LEAD_S, _LOOK_S = 3, 32, 0.02, 2.0, 30.0
_REMEDY = "train with --preset scratch, which can have another --sample-rate, --band and --step"


def _pitch_above(recording: Recording, label: str, high_hz: float) -> float | None:
    """Where the sound is strongest, if it leaves no real trace below high_hz."""
    rate_hz = probe(recording.path)[0]
    if rate_hz <= 2.2 * high_hz:
        return None
    spans = [span for span in recording.spans or () if span.label == label]
    first_s = max(0, min((span.onset_s for span in spans), default=0) - _LEAD_S)
    blocks, at = [], -round(first_s * rate_hz)
    for block in read_blocks(recording.path, rate_hz):
        if at + block.size > 0:
            blocks.append(block[max(0, -at) :])
        if (at := at + block.size) > _LOOK_S * rate_hz:
            break
    size = min(16384, 1 << round(np.log2(_WINDOW_S * rate_hz)))
    band = np.minimum(np.arange(size // 2 + 1) * 2 * _N_BANDS // size, _N_BANDS - 1)
    spectrum = plan_fft(size, size // 2, np.eye(_N_BANDS, dtype=np.float32)[band].T.copy())
    power = (
        band_power(spectrum, np.concatenate([np.zeros(0, np.float32), *blocks])[None])[0] + 1e-12
    )
    times_s, within = first_s + (1 + np.arange(len(power))) * size / 2 / rate_hz, []
    for span in spans:
        within += np.flatnonzero((span.onset_s <= times_s) & (times_s <= span.offset_s)).tolist()
    if not len(power) or (spans and not within):
        return None
    loud = power[within].mean(axis=0) if spans else np.percentile(power, 99.5, axis=0)
    contrast = loud / np.percentile(power, 30, axis=0)
    centres_hz = (np.arange(_N_BANDS) + 0.5) * rate_hz / 2 / _N_BANDS
    below = centres_hz < high_hz
    # A codec's empty top bands have any contrast, so it must outdo all but the lowest bands too.
    upper = below & (centres_hz > high_hz / 4)
    if not below.any() or loud[~below].max() <= loud[upper].max(initial=0):
        return None
    buried = contrast[below].max() < min(20, contrast[~below].max() / 5)
    faint = (loud * (contrast > 20))[below].sum() < 0.003 * loud[~below].sum()
    return float(centres_hz[(loud * (contrast > 20)).argmax()]) if buried or faint else None


def check_pitch(recordings: Sequence[Recording], labels: Sequence[str], spec: FeatureSpec) -> None:
    for label in labels:
        own = (
            recording
            for recording in recordings
            if recording.label == label or any(s.label == label for s in recording.spans or ())
        )
        pitches_hz = [_pitch_above(r, label, spec.high_hz) for r in islice(own, _N_FILES)]
        high = [pitch_hz for pitch_hz in pitches_hz if pitch_hz and pitch_hz > spec.high_hz]
        if len(high) > len(pitches_hz) / 2:
            raise AedstreamError(
                f"{label!r} lies near {np.median(high) / 1000:.0f} kHz, and this model hears up to "
                f"{spec.high_hz / 1000:g} kHz; {_REMEDY}"
            )


def check_length(material: TrainingAudio, shortest_s: float) -> None:
    for c, label in enumerate(material.labels):
        length_s = np.median(material.lengths(c)) / material.spec.frame_rate_hz
        if length_s < shortest_s - 1e-9:
            raise AedstreamError(
                f"{label!r} lasts about {1000 * length_s:g} ms, and this model needs "
                f"{1000 * shortest_s:g} ms; {_REMEDY}"
            )
