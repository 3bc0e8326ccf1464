"""What is told and when, on a clock that the test moves."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from aedstream.daemon.settings import Config
from aedstream.errors import AedstreamError
from aedstream.settings_file import convert
from aedstream.sinks.alerts import SourceInfo
from aedstream.sinks.notify.policy import Policy
from aedstream.sinks.settings import Notify, Rule
from tests.helpers import EVENT, STATUS

LABELS = ("alarm", "smoke_alarm", "co_alarm", "gas_alarm", "knock", "dog_bark", "speech")


class Hall:
    """One source, from 03:00 UTC. told has each notice's second and sentence."""

    def __init__(self, shared_rules=None, **settings):
        settings = Notify(url="", **{"timezone": "UTC"} | settings)
        self.policy = Policy(settings)
        self.now_s = 0
        self.told = []
        self.policy.describe({"hall": SourceInfo(LABELS, "device", "", True)}, 0, self.time())
        self.policy.configure(settings, shared_rules or {})

    def time(self):
        return datetime(2027, 1, 2, 3, tzinfo=UTC) + timedelta(seconds=self.now_s)

    def keep(self, notices):
        zone = self.policy.settings.zone()
        self.told += [(self.now_s, notice.sentence(zone)) for notice in notices]

    def event(self, phase, *labels, reason=None):
        for label in labels:
            event = replace(EVENT, source="hall", label=label, phase=phase, reason=reason)
            event = replace(event, decided=self.now_s, time=self.time())
            self.keep(self.policy.note_event(event, self.now_s, self.time()))

    def wait(self, seconds, state="listening"):
        for _ in range(seconds):
            self.now_s += 1
            status = replace(STATUS, source="hall", state=state, clock=self.now_s, time=self.time())
            self.keep(self.policy.note_status(status, self.now_s))

    def sound(self, *labels, then_s=10):
        self.event("start", *labels)
        self.wait(1)
        self.event("end", *labels, reason="offset")
        self.wait(then_s - 1)

    def sentences(self):
        return [sentence for _, sentence in self.told]


def test_a_smoke_alarm_is_one_story_with_one_repeat_a_minute_even_in_quiet_hours():
    hall = Hall({"*": Rule(cooldown_s=999, count=5)}, quiet_hours="22:00-07:00")
    hall.sound("alarm", then_s=2)
    hall.sound("alarm", then_s=5)
    hall.event("start", "alarm", "smoke_alarm")
    hall.wait(130)
    hall.event("end", "alarm", "smoke_alarm", reason="offset")
    hall.wait(300)
    assert hall.told == [
        (0, "Alarm heard by hall at 03:00."),
        (7, "Smoke alarm heard by hall at 03:00."),
        (67, "Smoke alarm still heard by hall at 03:01, since 03:00."),
        (127, "Smoke alarm still heard by hall at 03:02, since 03:00."),
        (200, "Smoke alarm no longer heard by hall, as of 03:02."),
    ]


@pytest.mark.parametrize("label", ["smoke_alarm", "gas_alarm"])
def test_a_warning_cut_short_is_over_only_once_the_room_is_heard_again(label):
    hall = Hall()
    hall.wait(1)
    hall.event("start", label)
    hall.wait(5)
    hall.event("end", label, reason="lost")
    hall.wait(600, "lost")
    assert len(hall.told) == 3
    assert "may still be sounding" in hall.sentences()[1]
    assert hall.sentences()[2] == "No audio has come from hall since 03:00."
    hall.wait(100)
    assert "is back" in hall.sentences()[3]
    assert "no longer heard" in hall.sentences()[4]


def test_an_alarm_that_keeps_pausing_is_told_no_more_than_once_a_minute():
    hall = Hall()
    for _ in range(60):
        hall.sound("alarm")
    assert len(hall.told) == 10


def test_by_default_a_visitor_and_a_timer_are_told_once_and_everyday_sounds_never():
    hall = Hall()
    for _ in range(3):
        hall.sound("knock", "speech", "dog_bark", "keyboard")
    hall.sound("alarm", then_s=200)
    assert hall.sentences() == ["Knock heard by hall at 03:00.", "Alarm heard by hall at 03:00."]


def test_a_dog_that_barks_all_night_is_limited_and_silences_nothing_else():
    hall = Hall(labels=("*", "dog_bark"))
    while hall.now_s < 8 * 3600:
        hall.sound("dog_bark", then_s=20)
    assert 16 <= len(hall.told) <= 21
    hall.sound("knock")
    assert hall.sentences()[-1].startswith("Knock")


def test_a_tables_own_rules_add_to_the_shared_ones_and_lift_the_limit():
    own = {"dog_bark": Rule(cooldown_s=0)}
    hall = Hall({"dog_bark": Rule(count=3)}, labels=("dog_bark",), rules=own)
    for _ in range(12):
        hall.sound("dog_bark")
    assert len(hall.told) == 10


@pytest.mark.parametrize(
    ("hours", "zone", "told"),
    [
        ("22:00-07:00", "UTC", []),
        ("22:00-07:00", "America/New_York", []),
        ("1:00-4:00", "UTC", []),
        ("22:00-03:00", "UTC", ["Knock heard by hall at 03:00."]),
        ("22:00-07:00", "+05:30", ["Knock heard by hall at 08:30."]),
    ],
)
def test_quiet_hours_are_local_and_cross_midnight(hours, zone, told):
    hall = Hall(quiet_hours=hours, timezone=zone)
    hall.sound("knock")
    assert hall.sentences() == told


@pytest.mark.parametrize(("state", "words"), [("lost", "No audio"), ("silent", "Only silence")])
def test_a_source_that_never_works_is_told_once_after_a_minute(state, words):
    hall = Hall(quiet_hours="22:00-07:00")
    hall.wait(600, state)
    ((at_s, sentence),) = hall.told
    assert (at_s, sentence.startswith(words)) == (61, True)


def test_a_flapping_source_cannot_flood_and_its_last_state_is_told():
    hall = Hall()
    for _ in range(5):
        hall.wait(50, "lost")
        hall.wait(20)
    assert not hall.told
    for _ in range(40):
        hall.wait(70, "lost")
        hall.wait(20)
    assert len(hall.told) <= 14
    hall.wait(1900, "lost")
    assert hall.sentences()[-1].startswith("No audio")


def test_a_reload_tells_a_new_url_of_a_warning_once_and_ends_none():
    hall = Hall()
    start = replace(EVENT, source="hall", label="smoke_alarm", phase="start", time=hall.time())
    for _ in range(2):
        hall.keep(hall.policy.catch_up([start], 0, hall.time()))
    hall.policy.configure(Notify(url="", labels=("knock",)), {})
    hall.wait(200)
    assert hall.sentences() == ["Smoke alarm heard by hall at 03:00."]


def test_the_labels_of_a_table_are_turned_on():
    config = Config(notify=(Notify(url="", labels=("*", "sound")),))
    assert config.named_labels() == {"sound"}


@pytest.mark.parametrize(
    "setting", [{"quiet_hours": "10pm"}, {"quiet_hours": "7:00-07:00"}, {"timezone": "Mars"}]
)
def test_a_bad_setting_is_named_with_an_example(setting):
    with pytest.raises(AedstreamError, match=f"{next(iter(setting))} .* such as"):
        convert({"notify": [{"url": "", **setting}]}, Config, "a.toml")
