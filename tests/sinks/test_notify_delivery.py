"""Apprise's real plugins, against an HTTP server on loopback."""

import logging
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from apprise.plugins.telegram import NotifyTelegram

from aedstream.errors import AedstreamError
from aedstream.redaction import hide_secrets
from aedstream.sinks.alerts import SourceInfo
from aedstream.sinks.heartbeat import HeartbeatSink
from aedstream.sinks.notify import courier, service
from aedstream.sinks.notify.notice import Notice
from aedstream.sinks.notify.notifier import Notifier
from aedstream.sinks.notify.service import Service
from aedstream.sinks.settings import Heartbeat, Notify
from tests.daemon.hook import Hook
from tests.helpers import EVENT, wait_for

ONSET = datetime(2027, 1, 2, 3, 4, tzinfo=UTC)
PUSHOVER = f"pover://{'u' * 30}@{'a' * 30}"


@pytest.fixture
def gotify():
    with Hook() as hook:
        hook.url = f"gotify://127.0.0.1:{hook.server_port}/hunter2?rto=100"
        yield hook


@pytest.fixture
def notifier(gotify, monkeypatch):
    monkeypatch.setattr(courier, "FIRST_WAIT_S", 0.01)
    monkeypatch.setattr(courier, "LONGEST_WAIT_S", 0.01)
    monkeypatch.setattr(courier, "_MISSED_WAIT_S", 0.01)
    settings = Notify(url=gotify.url, timezone="UTC")
    opened = Notifier(settings, "notify 1")
    opened.describe({"hall": SourceInfo(("knock", "alarm", "co_alarm"), "device", "", True)})
    opened.configure(settings, {}, [])
    yield opened
    gotify.released.set()
    opened.close()


def start(notifier, *labels):
    for label in labels:
        notifier.send(replace(EVENT, source="hall", label=label, phase="start", time=ONSET))


def sentences(hook):
    return [body["message"] for body in hook.accepted]


def test_a_warning_passes_a_message_that_hangs(gotify, notifier):
    gotify.answer = lambda body: None if "Knock" in body["message"] else 200
    start(notifier, "knock")
    wait_for(lambda: gotify.posts)
    start(notifier, "alarm")
    wait_for(lambda: gotify.accepted)
    assert [body["priority"] for _, body in gotify.posts] == [5, 8]


def test_after_an_outage_the_most_exact_warning_comes_first_with_its_own_time(gotify, notifier):
    gotify.answer = lambda body: 503
    start(notifier, "knock", "alarm", "smoke_alarm", "co_alarm")
    wait_for(lambda: sum("Carbon" in body["message"] for _, body in gotify.posts) > 3)
    assert notifier.failing
    gotify.answer = lambda body: 200
    wait_for(lambda: len(gotify.accepted) == 2 and not notifier.failing)
    assert sentences(gotify) == [
        "Carbon monoxide alarm heard by hall at 03:04.",
        "Knock heard by hall at 03:04.",
    ]


def test_what_was_given_up_is_counted_and_owned_up_to(gotify, notifier, monkeypatch):
    monkeypatch.setattr(courier, "RETRY_FOR_S", 0.05)
    gotify.answer = lambda body: 503
    start(notifier, "knock", "alarm")
    wait_for(lambda: notifier.dropped == 2)
    assert notifier.failing
    gotify.answer = lambda body: 200
    wait_for(lambda: not notifier.failing)
    (sentence,) = sentences(gotify)
    assert "could not be delivered" in sentence


def test_a_refusal_is_final_and_no_logger_has_the_url(gotify, notifier, caplog):
    caplog.set_level(logging.DEBUG)
    gotify.answer = lambda body: 401
    start(notifier, "knock")
    wait_for(lambda: notifier.dropped)
    assert len(gotify.posts) == 1
    assert "it answered 401" in caplog.text
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(
    ("url", "attribute", "urgent"),
    [
        (PUSHOVER, "priority", 1),
        (PUSHOVER + "?priority=low", "priority", 1),
        (PUSHOVER + "?priority=2", "priority", 2),
        ("gotify://127.0.0.1/token?priority=10", "priority", 10),
        ("bark://127.0.0.1/key", "level", "critical"),
        (f"psafer://{'a' * 20}", "priority", 2),
    ],
)
def test_a_warning_has_each_services_high_priority(url, attribute, urgent):
    """Nothing is sent."""
    raised = service._with_high_priority(url, service._open(url, ""))
    assert getattr(service._open(raised, ""), attribute) == urgent


def test_names_stay_text_in_a_service_that_reads_html(gotify, monkeypatch):
    monkeypatch.setattr(NotifyTelegram, "notify_url", f"http://127.0.0.1:{gotify.server_port}/")
    notice = Notice(kind="heard", source="<b>a</b>\r\n{time}", label="x&y", time=ONSET)
    assert Service("tgram://123456789:abcdefg/42", "").send(notice.sentence(UTC)) is None
    text = gotify.accepted[0]["text"].replace("&nbsp;", " ")
    assert "X&amp;y heard by &lt;b&gt;a&lt;/b&gt;  {time} at 03:04." in text


@pytest.mark.parametrize(
    "url", ["tgram://hunter2/1", "tgarm://hunter2", "ntfy:/hunter2", "ntfy://hunter2.lan:80"]
)
def test_a_mistyped_url_is_refused_and_never_shown(url):
    with pytest.raises(AedstreamError, match="notify 1: ") as error:
        Service(url, "notify 1")
    assert "hunter2" not in str(error.value) + hide_secrets(f"unexpected argument ({url})")


def test_audio_is_refused_for_a_service_that_cannot_carry_it(notifier):
    assert not Service(PUSHOVER, "").takes_audio
    with pytest.raises(AedstreamError, match="cannot carry audio"):
        notifier.check(Notify(url=notifier.url, audio=True))


def test_the_heartbeat_is_fetched_once_an_interval_and_only_when_called():
    fetched = []
    with Hook() as monitor:
        monitor.RequestHandlerClass.log_request = lambda handler, *_: fetched.append(handler.path)
        heartbeat = HeartbeatSink(Heartbeat(url=monitor.url))
        heartbeat.beat(0)
        wait_for(lambda: fetched)
        for now_s in range(1, 100):
            heartbeat.beat(now_s)
        assert heartbeat.close()
    assert (fetched, heartbeat.dropped) == (["/hook"] * 2, 0)
