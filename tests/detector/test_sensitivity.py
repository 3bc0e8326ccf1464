import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aedstream.detector.sensitivity import thresholds_at
from aedstream.model.decoders import DecoderSpec

PROBABILITIES = st.floats(0.01, 0.9999)


@given(PROBABILITIES, st.none() | PROBABILITIES)
def test_more_sensitivity_always_lowers_the_threshold_through_the_models_own(usual, eager):
    spec = DecoderSpec(thresholds=(usual,) * 11, intercepts=(), eager_threshold=eager)
    thresholds = thresholds_at(spec, np.linspace(0, 1, 11))
    assert thresholds[5] == pytest.approx(usual)
    assert (np.diff(thresholds) <= 0).all()
    assert thresholds[0] > usual > thresholds[-1]


def test_classes_meet_at_the_eager_threshold():
    spec = DecoderSpec(thresholds=(0.9, 0.999), intercepts=(), eager_threshold=0.75)
    assert thresholds_at(spec, np.array([0.8, 0.8])) == pytest.approx([0.75, 0.75])
