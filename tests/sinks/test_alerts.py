from dataclasses import replace

import pytest

from aedstream.sinks.alerts import Alerts
from aedstream.sinks.settings import Rule
from tests.helpers import EVENT


def changes(spans, **rule):
    """The seconds at which the sensor turns on or off, given events' starts and ends."""
    alerts, seen = Alerts({"*": Rule(hold_s=0), "dog": Rule(**rule)}), []
    phases = {
        second: phase
        for span in spans
        for second, phase in zip(span, ("start", "end"), strict=True)
    }
    for now in range(100):
        new = alerts.note(replace(EVENT, phase=phases[now]), now) if now in phases else []
        seen += [(now, alert.state == "on") for alert in new + alerts.tick(EVENT.source, now)]
    assert [on for _, on in seen] == [True, False] * (len(seen) // 2)
    return [now for now, _ in seen]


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
