import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from aedstream.sources.resample import Resampler
from tests.helpers import RATE_HZ

NOISE = np.random.default_rng(0).normal(size=5000).astype(np.float32)
RATES_HZ = [1000, 8000, 11025, 22050, 44100, 48000, 96001, 768000]


def resample(parts, from_hz):
    resampler = Resampler(from_hz, RATE_HZ)
    return np.concatenate([*map(resampler.push, parts), resampler.flush()])


def tone(frequency_hz, rate_hz):
    return np.sin(2 * np.pi * frequency_hz * np.arange(rate_hz // 5) / rate_hz).astype(np.float32)


@given(st.sampled_from(RATES_HZ), st.lists(st.integers(0, 5000), max_size=5))
def test_output_does_not_depend_on_how_input_is_cut(rate_hz, cuts):
    parts = np.split(NOISE, sorted([*cuts, 1, 2, 2]))
    np.testing.assert_array_equal(resample(parts, rate_hz), resample([NOISE], rate_hz))


@pytest.mark.parametrize("rate_hz", [8000, 22050, 44100, 48000])
def test_noise_comes_out_as_from_ffmpeg_and_as_long_as_from_scipy(rate_hz):
    frame = av.AudioFrame.from_ndarray(NOISE[None], "flt", "mono")
    frame.sample_rate = rate_hz
    (expected,) = av.AudioResampler("flt", "mono", RATE_HZ).resample(frame)
    resampled = resample([NOISE], rate_hz)
    np.testing.assert_allclose(
        resampled[40 : expected.samples], expected.to_ndarray()[0, 40:], atol=1e-4
    )
    assert resampled.size == signal.resample_poly(NOISE, RATE_HZ, rate_hz).size


@pytest.mark.parametrize("rate_hz", [22050, 44100, 48000, 96001])
def test_the_band_is_kept_in_place_and_aliases_are_rejected(rate_hz):
    for frequency_hz, gain, tolerance in ((6000, 1, 1e-4), (7400, 0.78, 0.01), (9500, 0, 5e-5)):
        resampled = resample([tone(frequency_hz, rate_hz)], rate_hz)
        expected = gain * tone(frequency_hz, RATE_HZ)
        np.testing.assert_allclose(resampled[20:3000], expected[20:3000], atol=tolerance)


@pytest.mark.parametrize("rate_hz", [22050, 44100, 48000, 768000])
def test_about_a_millisecond_is_held_back(rate_hz):
    n_out = Resampler(rate_hz, RATE_HZ).push(NOISE).size
    assert 0 < NOISE.size / rate_hz - n_out / RATE_HZ < 0.0011


@pytest.mark.parametrize("n_samples", [1, 20, 1000])
def test_an_offset_makes_no_click_at_either_end(n_samples):
    resampled = resample([np.ones(n_samples, np.float32)], 44100)
    assert resampled.size
    np.testing.assert_allclose(resampled, 1, atol=1e-6)
