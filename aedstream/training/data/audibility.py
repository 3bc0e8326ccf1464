"""Stops training when a label is too short or too high for the model to detect."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...errors import AedstreamError
from ...kernels.fft import band_power, plan_fft
from ...labels.dataset import Recording
from ...labels.spans import Span
from ...model.features import FeatureSpec
from ...sources.files import probe, read_blocks
from .audio import TrainingAudio

_REMEDY = "train with --preset scratch, which can have another --sample-rate, --band and --step"
# A label's pitch is measured in this many of its files, from just before its first event.
_N_FILES = 3
_LEAD_S = 2.0
_MEASURED_S = 30.0
# The spectrum has equal bands up to half of the file's own rate.
_N_BANDS = 32
_WINDOW_S = 0.02
_MAX_WINDOW_SAMPLES = 16384
# A file whose rate is at most this many times the model's top holds next to nothing above it.
_LEAST_RATE_RATIO = 2.2
# These percentiles of a band's power stand for the sound, where it has no spans, and for the noise.
_SOUND_PERCENTILE = 99.5
_NOISE_PERCENTILE = 30
# A band holds the sound if it has this many times the power of its noise.
_CLEAR_CONTRAST = 20
# Within the model's band, the sound is buried if it has this many times less contrast than above,
# and faint if it has under this share of the power.
_BURIED_RATIO = 5
_FAINT_SHARE = 0.003


def _read_from(path: Path, rate_hz: int, first_s: float) -> np.ndarray:
    """About _MEASURED_S of a file, from first_s on."""
    blocks = [np.zeros(0, np.float32)]
    position = -round(first_s * rate_hz)
    for block in read_blocks(path, rate_hz):
        if position + block.size > 0:
            blocks.append(block[max(0, -position) :])
        position += block.size
        if position > _MEASURED_S * rate_hz:
            break
    return np.concatenate(blocks)


def _sound_and_noise(
    path: Path, rate_hz: int, spans: Sequence[Span]
) -> tuple[np.ndarray, np.ndarray] | None:
    """The sound's power and the noise's in each band, or None if no frame holds the sound."""
    first_onset_s = min((span.onset_s for span in spans), default=0)
    first_s = max(0, first_onset_s - _LEAD_S)
    window = min(_MAX_WINDOW_SAMPLES, 1 << round(np.log2(_WINDOW_S * rate_hz)))
    band_of_bin = np.minimum(np.arange(window // 2 + 1) * 2 * _N_BANDS // window, _N_BANDS - 1)
    filterbank = np.eye(_N_BANDS, dtype=np.float32)[band_of_bin].T.copy()
    samples = _read_from(path, rate_hz, first_s)
    # (frame, band), and never zero.
    power = band_power(plan_fft(window, window // 2, filterbank), samples[None])[0] + 1e-12
    if not len(power):
        return None
    noise = np.percentile(power, _NOISE_PERCENTILE, axis=0)
    if not spans:
        return np.percentile(power, _SOUND_PERCENTILE, axis=0), noise

    times_s = first_s + (1 + np.arange(len(power))) * window / 2 / rate_hz
    frames = []
    for span in spans:
        frames += np.flatnonzero((span.onset_s <= times_s) & (times_s <= span.offset_s)).tolist()
    if not frames:
        return None
    return power[frames].mean(axis=0), noise


def _spans_of_label(recording: Recording, label: str) -> list[Span]:
    return [span for span in recording.spans or () if span.label == label]


def _pitch_above(recording: Recording, label: str, high_hz: float) -> float | None:
    """Where the sound is strongest, if it leaves no real trace below high_hz."""
    rate_hz = probe(recording.path)[0]
    if rate_hz <= _LEAST_RATE_RATIO * high_hz:
        return None
    measured = _sound_and_noise(recording.path, rate_hz, _spans_of_label(recording, label))
    if measured is None:
        return None
    sound, noise = measured
    centres_hz = (np.arange(_N_BANDS) + 0.5) * rate_hz / 2 / _N_BANDS
    in_band = centres_hz < high_hz
    # A codec's empty top bands have any contrast, so it must outdo all but the lowest bands too.
    high_in_band = in_band & (centres_hz > high_hz / 4)
    if not in_band.any() or sound[~in_band].max() <= sound[high_in_band].max(initial=0):
        return None

    contrast = sound / noise
    clear_sound = np.where(contrast > _CLEAR_CONTRAST, sound, 0)
    needed_contrast = min(_CLEAR_CONTRAST, contrast[~in_band].max() / _BURIED_RATIO)
    is_buried = contrast[in_band].max() < needed_contrast
    is_faint = clear_sound[in_band].sum() < _FAINT_SHARE * sound[~in_band].sum()
    if is_buried or is_faint:
        return float(centres_hz[clear_sound.argmax()])
    return None


def check_pitch(recordings: Sequence[Recording], labels: Sequence[str], spec: FeatureSpec) -> None:
    for label in labels:
        with_label = [r for r in recordings if r.label == label or _spans_of_label(r, label)]
        pitches_hz = [_pitch_above(r, label, spec.high_hz) for r in with_label[:_N_FILES]]
        too_high_hz = [pitch_hz for pitch_hz in pitches_hz if pitch_hz and pitch_hz > spec.high_hz]
        if len(too_high_hz) > len(pitches_hz) / 2:
            raise AedstreamError(
                f"{label!r} lies near {np.median(too_high_hz) / 1000:.0f} kHz, and this model "
                f"hears up to {spec.high_hz / 1000:g} kHz; {_REMEDY}"
            )


def check_length(audio: TrainingAudio, shortest_s: float) -> None:
    for c, label in enumerate(audio.labels):
        length_s = np.median(audio.event_lengths(c)) / audio.spec.frame_rate_hz
        if length_s < shortest_s - 1e-9:
            raise AedstreamError(
                f"{label!r} lasts about {1000 * length_s:g} ms, and this model needs "
                f"{1000 * shortest_s:g} ms; {_REMEDY}"
            )
