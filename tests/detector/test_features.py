import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from aedstream.detector.builder import build
from aedstream.detector.spectrum import MelSpectrum, quick_decibels
from aedstream.model.features import RelativeMelSpec
from aedstream.model.frontend import FrontendSpec

SPEC = RelativeMelSpec()
NOISE = np.random.default_rng(0).normal(0, 0.1, (3, 8000)).astype(np.float32)


def features(n_streams=1):
    return build(FrontendSpec(SPEC), stop_after="features", n_streams=n_streams)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {
            "sample_rate_hz": 44100,
            "window_samples": 1024,
            "hop_samples": 256,
            "n_bands": 40,
            "low_hz": 100,
            "high_hz": 20000,
        },
        {
            "sample_rate_hz": 8000,
            "window_samples": 101,
            "hop_samples": 50,
            "n_bands": 10,
            "low_hz": 0,
            "high_hz": 4000,
        },
    ],
)
def test_band_power_agrees_with_scipy(changes):
    spec = SPEC.replace(**changes)
    overlap = spec.window_samples - spec.hop_samples
    window = signal.windows.hamming(spec.window_samples)
    padded = np.pad(NOISE, [(0, 0), (overlap, 0)], "edge").astype(float)
    *_, spectra = signal.spectrogram(
        padded,
        window=window,
        noverlap=overlap,
        nfft=spec.fft_size,
        detrend="constant",
        scaling="spectrum",
        mode="complex",
    )
    expected = (spec.filterbank() @ np.abs(spectra * window.sum()) ** 2).transpose(0, 2, 1)
    np.testing.assert_allclose(MelSpectrum(spec, 3).push(NOISE), expected, rtol=1e-3)


def test_a_tone_peaks_in_the_band_that_is_centred_on_it():
    tone = np.sin(2 * np.pi * SPEC.band_edges_hz()[41] * np.arange(4000) / 16000, dtype=np.float32)
    frames = features().push(tone[None])
    assert frames[0, -1, :, 0].argmax() == 40


def test_the_second_channel_is_level_above_the_noise_floor():
    louder = np.concatenate([NOISE[:1] / 10, NOISE[1:2]], axis=1)
    above_db = features().push(louder)[0, :, :, 1].mean(axis=1) * SPEC.range_db / 4
    assert above_db[55] - above_db[45] == pytest.approx(20, abs=1.5)


def test_gain_and_dc_offset_change_nothing():
    plain, changed = (
        features(3).push(x) for x in (NOISE, NOISE * np.float32(0.2) + np.float32(0.4))
    )
    np.testing.assert_allclose(changed, plain, atol=0.01)


@given(st.lists(st.integers(0, 8000), max_size=12))
def test_frames_do_not_depend_on_cuts_or_on_other_streams(cuts):
    extractor = features()
    pieces = [extractor.push(piece) for piece in np.split(NOISE[1:2], sorted(cuts), axis=1)]
    np.testing.assert_array_equal(np.concatenate(pieces, axis=1), features(3).push(NOISE)[1:2])


def test_quick_decibels_agree_with_numpy():
    powers = np.float32(10) ** np.random.default_rng(0).uniform(-30, 30, 2000).astype(np.float32)
    found = [quick_decibels(power) for power in powers]
    np.testing.assert_allclose(found, 10 * np.log10(powers.astype(float)), atol=1e-6, rtol=2e-7)
