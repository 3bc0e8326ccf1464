"""Which warnings the Now view shows, and for how long."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from aedstream.sinks.alerts import Alert
from aedstream.web.live.standing_warnings import FILE_NAME, StandingWarnings
from tests.helpers import EVENT


@pytest.fixture
def warnings(tmp_path):
    return StandingWarnings(tmp_path)


def tell(warnings, now_s, state, label="alarm", source="hall"):
    event = replace(EVENT, label=label, source=source, time=datetime.fromtimestamp(now_s, UTC))
    warnings.note(Alert(state, event), now_s)


def shown(warnings):
    return [(each.label, each.began_s, each.state) for each in warnings.shown()]


def dismiss_all(warnings):
    warnings.dismiss({each.id for each in warnings.shown()})


def test_one_alarm_is_one_warning_under_its_most_exact_label(warnings):
    tell(warnings, 100, "on")
    tell(warnings, 107, "on", "smoke_alarm")
    tell(warnings, 120, "off", "smoke_alarm")
    assert shown(warnings) == [("smoke_alarm", 100, "sounding")]
    tell(warnings, 121, "off")
    tell(warnings, 5000, "on")
    tell(warnings, 5003, "off")
    assert shown(warnings) == [("smoke_alarm", 100, "ended"), ("alarm", 5000, "ended")]


def test_dismissing_never_hides_an_alarm_that_sounds_worsens_or_resumes(warnings):
    tell(warnings, 100, "on")
    dismiss_all(warnings)
    assert shown(warnings) == [("alarm", 100, "sounding")]
    tell(warnings, 107, "on", "smoke_alarm")
    for label in ("alarm", "smoke_alarm"):
        tell(warnings, 120, "off", label)
    assert shown(warnings) == [("smoke_alarm", 100, "ended")]
    dismiss_all(warnings)
    assert shown(warnings) == []
    tell(warnings, 150, "on")
    tell(warnings, 155, "off")
    assert shown(warnings) == [("smoke_alarm", 100, "ended")]


def test_a_kill_leaves_a_sounding_warning_in_doubt(warnings, tmp_path):
    tell(warnings, 50, "on", source="attic")
    dismiss_all(warnings)
    tell(warnings, 55, "off", source="attic")
    tell(warnings, 100, "on", "Gas alarm")
    warnings.save(warnings.encode())
    assert shown(StandingWarnings(tmp_path)) == [("Gas alarm", 100, "cut_off")]


def test_doubt_lasts_until_the_source_is_heard_without_the_alarm(warnings):
    tell(warnings, 100, "on")
    tell(warnings, 110, "unknown")
    assert shown(warnings) == [("alarm", 100, "cut_off")]
    tell(warnings, 200, "off")
    assert shown(warnings) == [("alarm", 100, "ended")]


def test_endless_timers_never_push_out_a_smoke_alarm(warnings):
    for number in range(300):
        label = "alarm" if number else "smoke_alarm"
        tell(warnings, 100 * number, "on", label)
        tell(warnings, 100 * number + 3, "off", label)
    assert (len(shown(warnings)), shown(warnings)[0]) == (200, ("smoke_alarm", 0, "ended"))


def test_a_damaged_file_does_not_stop_the_page(tmp_path, caplog):
    (tmp_path / FILE_NAME).write_text("{")
    assert shown(StandingWarnings(tmp_path)) == []
    assert FILE_NAME in caplog.text
