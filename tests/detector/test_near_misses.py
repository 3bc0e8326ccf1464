import pytest

from aedstream import Detector
from aedstream.detector.detector import finished
from tests.helpers import RATE_HZ, nearly_deaf_to_knocks


def listen(model, scene, sensitivity):
    detector = Detector(model, labels=["knock", "siren"], sensitivity=sensitivity)
    events = []
    misses = []
    for first in range(0, scene.size, RATE_HZ):
        events += detector.push(scene[first : first + RATE_HZ])
        misses += detector.near_misses()
    return [event for event in finished(events) if event.label == "knock"], misses


def test_a_near_miss_is_what_a_higher_sensitivity_reports(model, scene):
    model = nearly_deaf_to_knocks(model)
    [knock], misses = listen(model, scene, 0.8)
    assert misses == []
    knocks, [(label, onset_s, offset_s)] = listen(model, scene, 0.5)
    assert (knocks, label) == ([], "knock")
    assert (onset_s, offset_s) == pytest.approx((knock.onset, knock.offset), abs=0.1)
