import numpy as np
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
