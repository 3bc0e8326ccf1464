import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aedstream.sources.channels import Downmixer

NOISE = np.random.default_rng(0).normal(size=(30_000, 2)).astype(np.float32)


def test_unrelated_channels_are_averaged():
    np.testing.assert_allclose(Downmixer().push(NOISE)[200:], NOISE.mean(axis=1)[200:], atol=1e-6)


@given(st.lists(st.integers(0, 30_000), max_size=5))
def test_an_inverted_channel_is_turned_over_however_the_input_is_cut(cuts):
    samples = np.column_stack([NOISE[:, 0], 0 * NOISE[:, 0], -NOISE[:, 0]])
    mixer = Downmixer()
    mixed = np.concatenate([mixer.push(part) for part in np.split(samples, sorted(cuts))])
    np.testing.assert_array_equal(mixed, Downmixer().push(samples))
    np.testing.assert_allclose(mixed[64:], NOISE[64:, 0] * 2 / 3, atol=1e-6)


@given(st.lists(st.integers(0, 30_000), max_size=5), st.integers(2, 5))
def test_polarity_that_comes_and_goes_gives_one_mix_however_the_input_is_cut(cuts, n_channels):
    swings = np.cos(np.arange(30_000)[:, None] * np.arange(n_channels) / 6000)
    samples = (NOISE[:, :1] * swings + 0.1 * NOISE[:, 1:]).astype(np.float32)
    samples[7000, 1] = np.nan
    mixer = Downmixer()
    cuts = sorted([*cuts, 1, 1, 31, 32, 33, 64])
    mixed = np.concatenate([mixer.push(part) for part in np.split(samples, cuts)])
    np.testing.assert_array_equal(mixed, Downmixer().push(samples))


def test_a_channel_is_turned_back_smoothly_in_spite_of_an_offset_and_a_nan():
    tone = np.sin(np.arange(30_000) / 20)
    polarity = np.where(np.arange(30_000) < 10_000, -1, 1)
    samples = np.column_stack([tone + 0.5, polarity * tone + 0.5])
    samples[5000] = np.nan
    mixed = Downmixer().push(samples)
    np.testing.assert_allclose(mixed[5001:10_000], tone[5001:10_000], atol=1e-5)
    np.testing.assert_allclose(mixed[15_000:], tone[15_000:] + 0.5, atol=1e-5)
    assert abs(np.diff(mixed[10_000:])).max() < 0.25


@pytest.mark.parametrize("n_channels", [2, 3, 7, 64])
def test_equal_channels_stay_exact(n_channels):
    samples = np.repeat(NOISE[:, :1], n_channels, axis=1)
    np.testing.assert_array_equal(Downmixer().push(samples), NOISE[:, 0])
