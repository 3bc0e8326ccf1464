from dataclasses import replace

import pytest

from aedstream.sinks.alerts import CONFIRM_S, Alerts
from aedstream.sinks.settings import Rule
from tests.helpers import EVENT, STATUS


def story(rules, label, happenings, is_file=False):
    """Each change of the sensor, given what happens at which second.

    A happening is a start, the reason of an end, a state of the source, or a pause in its audio.
    """
    alerts = Alerts(rules)
    seen = []
    status = STATUS
    is_paused = False
    for now in range(100):
        new = []
        for what in happenings.get(now, "").split():
            if what in ("pause", "resume"):
                is_paused = what == "pause"
            elif what.startswith("state="):
                status = replace(status, state=what.removeprefix("state="))
            elif what == "drop":
                status = replace(status, dropped_seconds=status.dropped_seconds + 1)
            else:
                phase, reason = ("start", None) if what == "start" else ("end", what)
                event = replace(EVENT, label=label, phase=phase, reason=reason, decided=now)
                new += alerts.note_event(event, now)
        if not is_paused and status.state in ("listening", "silent"):
            status = replace(status, clock=now)
        new += alerts.note_status(status, now, is_file=is_file)
        seen += [(now, alert.state, alert.reason) for alert in new]
    return seen


def changes(spans, label="dog", wildcard=None, **rule):
    """The seconds at which the sensor turns on or off, given events' starts and ends."""
    happenings = {first: "start" for first, _ in spans} | {last: "offset" for _, last in spans}
    seen = story({"*": Rule(hold_s=0, **wildcard or {}), label: Rule(**rule)}, label, happenings)
    assert [state for _, state, _ in seen] == ["on", "off"] * (len(seen) // 2)
    return [now for now, *_ in seen]


@pytest.mark.parametrize(
    ("spans", "rule", "expected"),
    [
        ([(1, 2), (4, 5)], {}, [1, 2, 4, 5]),
        ([(1, 2), (4, 5), (20, 21)], {"hold_s": 3}, [1, 8, 20, 24]),
        ([(1, 2), (4, 5), (20, 21)], {"cooldown_s": 10}, [1, 2, 20, 21]),
        ([(1, 2), (4, 30)], {"cooldown_s": 10}, [1, 2, 12, 30]),
        ([(1, 2), (20, 21), (23, 24), (26, 27)], {"count": 3, "within_s": 10}, [26, 27]),
    ],
    ids=["raw", "hold", "cooldown", "outlasting the cooldown", "three within ten"],
)
def test_rules(spans, rule, expected):
    assert changes(spans, **rule) == expected


@pytest.mark.parametrize("label", ["alarm", "smoke_alarm", "co_alarm"])
@pytest.mark.parametrize("wildcard", [{"count": 2}, {"cooldown_s": 300}])
def test_a_wildcard_never_holds_back_a_warning(label, wildcard):
    spans = [(1, 2), (70, 71)]
    assert changes(spans, label, wildcard) == [1, 2, 70, 71]
    assert changes(spans, "dog", wildcard) != [1, 2, 70, 71]


def test_an_everyday_sensor_says_why_it_went_off():
    assert story({}, "dog", {1: "start", 5: "lost state=lost"})[1:] == [(8, "off", "lost")]


@pytest.mark.parametrize(
    ("happenings", "expected"),
    [
        ({5: "lost state=lost"}, [(8, "unknown", "lost")]),
        (
            {5: "lost state=lost", 50: "state=listening"},
            [(8, "unknown", "lost"), (50 + CONFIRM_S, "off", "offset")],
        ),
        ({5: "gap drop", 12: "start"}, [(8, "unknown", "gap"), (12, "on", None)]),
        ({5: "gap drop", 15: "drop"}, [(8, "unknown", "gap"), (15 + CONFIRM_S, "off", "offset")]),
        ({5: "offset", 6: "pause", 9: "state=lost"}, [(9, "unknown", "lost")]),
        ({5: "offset", 6: "pause", 11: "resume start"}, []),
        ({5: "shutdown state=ended"}, [(5, "unknown", "shutdown")]),
        ({5: "offset state=ended"}, [(5, "unknown", "ended")]),
        ({5: "offset", 7: "state=silent"}, [(8, "unknown", "silent")]),
        (
            {3: "state=silent", 12: "offset", 50: "state=listening"},
            [(15, "unknown", "silent"), (49 + CONFIRM_S, "off", "offset")],
        ),
    ],
    ids=[
        "lost",
        "back and quiet",
        "found again",
        "a second gap",
        "lost between beeps",
        "between bursts",
        "stopped",
        "the input ends",
        "muted",
        "muted for long",
    ],
)
def test_a_warning_goes_off_only_once_quiet_has_been_heard(happenings, expected):
    assert story({}, "smoke_alarm", {1: "start"} | happenings) == [(1, "on", None), *expected]


def test_a_warning_ends_with_its_file():
    happenings = {1: "start", 5: "offset state=ended"}
    assert story({}, "smoke_alarm", happenings, is_file=True)[1:] == [(5, "off", "offset")]
