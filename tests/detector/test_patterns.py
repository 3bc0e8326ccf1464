import numpy as np
import pytest

from aedstream import Detector
from aedstream.sources import synthesis
from tests.helpers import RATE_HZ

T3 = {"on_s": 0.5, "off_s": 0.5, "count": 3, "pause_s": 1.5}
T4 = {"on_s": 0.1, "off_s": 0.1, "count": 4, "pause_s": 5}


def detect_beeps(model, pitch_hz, rhythm, duration_s=20):
    rng = np.random.default_rng(0)
    samples = np.pad(
        0.01 * synthesis.beeps(rng, pitch_hz, duration_s=duration_s, **rhythm),
        (2 * RATE_HZ, 15 * RATE_HZ),
    )
    return Detector(model, labels=["smoke_alarm"]).push(
        samples + 0.01 * synthesis.coloured_noise(rng, samples.size, 1)
    )


@pytest.mark.parametrize(
    ("pitch_hz", "rhythm", "offset_s"), [(3100, T3, 20.5), (520, T3, 20.5), (3300, T4, 19.8)]
)
def test_an_alarm_is_one_event_from_its_first_beep_to_its_last(model, pitch_hz, rhythm, offset_s):
    start, end = detect_beeps(model, pitch_hz, rhythm)
    assert start.decided - 2 < 8
    assert (end.onset, end.offset) == pytest.approx((2, offset_s), abs=0.25)


@pytest.mark.parametrize(
    ("pitch_hz", "rhythm", "duration_s"),
    [
        (3100, T3, 3.9),
        (3100, T3 | {"pause_s": 0.5}, 20),
        (3100, T3 | {"count": 2}, 20),
        (3100, T3 | {"count": 5}, 20),
        (3100, T3 | {"on_s": 0.15, "off_s": 0.85}, 20),
        (3100, T4 | {"pause_s": 0.6}, 20),
        (1000, T3, 20),
    ],
    ids=[
        "a microwave, once",
        "a reversing lorry",
        "pairs",
        "fives",
        "short pips",
        "a clock",
        "too low",
    ],
)
def test_other_beeps_are_not_a_smoke_alarm(model, pitch_hz, rhythm, duration_s):
    assert detect_beeps(model, pitch_hz, rhythm, duration_s) == []
