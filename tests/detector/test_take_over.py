"""A detector that takes over from another, as at a reload."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

from aedstream import Detector, load_model
from aedstream.model.file import save_model
from aedstream.sources import synthesis
from tests.helpers import RATE_HZ, essence, events_in


@pytest.fixture(scope="module")
def alarm():
    rng = np.random.default_rng(0)
    samples = 0.002 * synthesis.coloured_noise(rng, 40 * RATE_HZ, 1)
    samples[RATE_HZ : 25 * RATE_HZ] += 0.15 * synthesis.smoke_alarm(rng, 24)
    return samples.astype(np.float32)


def relay(samples, rate_hz, every_s, makers):
    """Hand the audio from one detector to the next, and return all their events."""
    detector = makers[0](sample_rate_hz=rate_hz)
    events = []
    size = round(every_s * rate_hz)
    for number, start in enumerate(range(0, samples.size, size), 1):
        events += detector.push(samples[start : start + size])
        successor = makers[number % len(makers)](run=detector.run)
        events += successor.take_over(detector, samples[: start + size][-3 * rate_hz :])
        detector = successor
    return events + detector.flush()


@pytest.mark.parametrize("rate_hz", [16000, 44100])
def test_with_the_same_model_no_event_changes(model, alarm, rate_hz):
    samples = signal.resample_poly(alarm, rate_hz, RATE_HZ)
    expected = events_in(model, samples, sample_rate_hz=rate_hz)
    events = relay(samples, rate_hz, 1.37, [lambda **options: Detector(model, **options)])
    assert essence(events) == essence(expected)


def test_a_smoke_alarm_is_one_event_through_changes_of_sensitivity_model_and_labels(
    model, alarm, tmp_path
):
    save_model(replace(model, about={}), tmp_path / "other.aed")
    other = load_model(tmp_path / "other.aed")
    makers = [
        lambda **options: Detector(model, sensitivity=0.2, **options),
        lambda **options: Detector(other, **options),
        lambda **options: Detector(other, labels=["smoke_alarm"], **options),
    ]
    start, end = (e for e in relay(alarm, RATE_HZ, 1.9, makers) if e.label == "smoke_alarm")
    alone = Detector(model, labels=["smoke_alarm"])
    assert essence([start, end]) == essence(alone.push(alarm))
    assert (end.id, end.reason) == (start.id, "offset")


def test_a_label_that_is_dropped_ends_as_shutdown(model, alarm):
    old = Detector(model, labels=["smoke_alarm"])
    (start,) = old.push(alarm[: 10 * RATE_HZ])
    new = Detector(model, labels=["knock"], run=old.run)
    (end,) = new.take_over(old, alarm[7 * RATE_HZ : 10 * RATE_HZ])
    assert (end.id, end.reason) == (start.id, "shutdown")
    assert new.push(alarm[10 * RATE_HZ :]) + new.flush() == []
