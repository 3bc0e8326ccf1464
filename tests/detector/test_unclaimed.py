"""The label `sound`: which sounds it keeps, and when it says so."""

import pytest

from aedstream.detector.unclaimed import Decision, UnclaimedSounds


def event(label, onset, offset, delay=20):
    start = Decision(label, False, onset, onset, onset + delay, 0.9)
    return [start, Decision(label, True, onset, offset, max(onset + delay, offset + 36), 0.9)]


def passed(model, decisions):
    unclaimed = UnclaimedSounds(model)
    decisions = sorted(decisions, key=lambda decision: decision.decided)
    out = []
    for now in range(4, 2001, 4):
        made = [decision for decision in decisions if now - 4 < decision.decided <= now]
        out += unclaimed.push(made, now)
    return out + unclaimed.flush([])


@pytest.mark.parametrize(
    ("other", "is_kept"),
    [
        ([], True),
        (event("knock", 20, 60), True),
        (event("knock", 140, 160), True),
        (event("knock", 100, 120, delay=8), False),
        (event("knock", 100, 120, delay=72), False),
        (event("siren", 0, 900), False),
    ],
)
def test_a_sound_is_kept_unless_another_event_overlaps_it(model, other, is_kept):
    out = passed(model, event("sound", 100, 120) + other)
    assert [decision for decision in out if decision.label != "sound"] == other
    sounds = [(d.is_end, d.onset, d.decided) for d in out if d.label == "sound"]
    assert sounds == ([(False, 100, 220), (True, 100, 220)] if is_kept else [])


def test_a_sound_ends_where_talk_begins(model):
    out = passed(model, event("sound", 100, 600) + event("speech", 300, 400))
    start, end = [decision for decision in out if decision.label == "sound"]
    assert (start.is_end, start.decided) == (False, 220)
    assert (end.is_end, end.onset, end.offset, end.decided) == (True, 100, 300, 320)


def test_a_flat_battery_hides_no_sounds(built_in):
    out = passed(built_in, event("low_battery", 0, 1500) + event("sound", 500, 520))
    assert [decision.label for decision in out].count("sound") == 2


def test_a_sound_in_the_last_moment_is_not_lost(model):
    out = passed(model, event("sound", 1940, 1950))
    assert [(d.is_end, d.onset) for d in out] == [(False, 1940), (True, 1940)]
