"""What the Now view says of the last 24 hours."""

import time

from aedstream.store.totals import Stretch
from aedstream.web.now.recent import describe_sounds, describe_unheard


def test_a_mornings_crying_does_not_hide_the_nights():
    now_s = time.time()
    morning_s = [now_s - 10 * number for number in range(300)]
    night_s = [now_s - 20_000, now_s - 20_030]
    [cry] = describe_sounds({("cot", "baby_cry"): [*morning_s, *night_s, now_s - 90_000]})
    assert cry["times"] == [now_s, morning_s[-1], night_s[-1]]


def test_each_sources_long_breaks_are_told_once_they_are_over():
    first_s = time.time() - 1000
    spans = [
        ("hall", 0, 100, True),
        ("hall", 105, 200, True),
        ("hall", 200, 230, False),
        ("hall", 260, 900, True),
        ("hall", 900, 1000, False),
        ("cot", 0, 1000, True),
    ]
    stretches = [
        Stretch(name, first_s + a, first_s + b, is_heard) for name, a, b, is_heard in spans
    ]
    expected = {"source": "hall", "began": first_s + 200, "ended": first_s + 260}
    assert describe_unheard(stretches) == [expected]
