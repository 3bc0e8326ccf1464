"""A webhook's posts, as a real receiver gets them."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from aedstream.messages.events import Event
from aedstream.sinks import webhook
from aedstream.sinks.alerts import Alert
from aedstream.sinks.settings import Webhook
from aedstream.sinks.state_changes import STEADY_S, StateChanges
from tests.daemon.hook import HANG_UP, Hook
from tests.helpers import STATUS, wait_for


@pytest.fixture
def hook():
    with Hook() as server:
        yield server


@pytest.fixture
def open_sink(hook, monkeypatch):
    monkeypatch.setattr(webhook, "FIRST_WAIT_S", 0.01)
    monkeypatch.setattr(webhook, "LONGEST_WAIT_S", 0.01)
    sinks = []

    def open_sink(url=hook.url, **settings):
        sinks.append(webhook.WebhookSink(Webhook(url=url, **settings), "webhook"))
        return sinks[-1]

    yield open_sink
    for sink in sinks:
        sink.close(0)


def tell(sink, *changes):
    """A change is "SOURCE STATE" or "SOURCE LABEL STATE"."""
    for change in changes:
        source, *label, state = change.split()
        if label:
            event = Event(
                run="r",
                seq=1,
                id=1,
                phase="start",
                source=source,
                label=label[0],
                confidence=1,
                onset=1,
                offset=None,
                decided=2,
            )
            sink.alert(Alert(state, event, None if state == "on" else "lost"))
        else:
            status = replace(
                STATUS, source=source, state=state, time=datetime(2027, 1, 2, tzinfo=UTC)
            )
            sink.status(status)


def received(hook):
    cells = [(body["source"], body["label"], body["state"]) for body in hook.accepted]
    return [" ".join(filter(None, row)) for row in cells]


def fail(hook, code=503):
    hook.answer = lambda body: code


def recover(hook, sink):
    """Return once no failure is on its way, and everything that waited has arrived."""
    hook.answer = lambda body: 200
    wait_for(lambda: hook.accepted and not sink.failing)
    assert sink.close(60)


def test_posts_say_why_a_sensor_is_not_on_and_what_became_of_the_source(hook, open_sink):
    sink = open_sink(labels=("alarm",))
    tell(sink, "a listening", "a listening", "a knock on", "a alarm on", "a lost", "a lost")
    tell(sink, "a alarm unknown")
    assert sink.close(60)
    assert received(hook) == ["a listening", "a alarm on", "a lost", "a alarm unknown"]
    _, on, lost, unknown = hook.accepted
    assert on.keys() == {"v", "state", "source", "label", "event"}
    assert unknown["reason"] == "lost"
    assert lost == {
        "v": 1,
        "state": "lost",
        "source": "a",
        "label": None,
        "event": None,
        "time": "2027-01-02T00:00:00.000Z",
    }


def test_a_receiver_that_was_down_hears_everything_with_warnings_first(open_sink, caplog):
    with Hook() as gone:
        url = gone.url + "/SECRET"
    sink = open_sink(url)
    tell(sink, "a knock on", "b listening", "b dog on", "a knock off", "b alarm on", "a lost")
    wait_for(lambda: sink.failing and "trying again" in caplog.text)
    with Hook(port=gone.server_port) as back:
        recover(back, sink)
    assert received(back) == [
        "b listening",
        "b alarm on",
        "a knock on",
        "b dog on",
        "a knock off",
        "a lost",
    ]
    assert sink.dropped == 0
    assert "SECRET" not in caplog.text


@pytest.mark.parametrize("code", [429, 500, 503, HANG_UP])
def test_a_loss_arrives_before_its_off_and_nothing_stale_after_a_warning(hook, open_sink, code):
    sink = open_sink()
    tell(sink, "a listening")
    wait_for(lambda: hook.accepted)
    answers = [code] * 2
    hook.answer = lambda body: answers.pop() if answers else 200
    changes = ["a lost", "a alarm off", "a listening", "a alarm on", "a lost", "a knock off"]
    tell(sink, *changes)
    wait_for(lambda: len(hook.accepted) == 7)
    assert received(hook)[1:] == changes


def test_a_loss_outlasts_a_receiver_that_crashes_on_everything(hook, open_sink):
    sink = open_sink()
    fail(hook, 500)
    tell(sink, "a listening", "a lost")
    wait_for(lambda: len(hook.posts) > 8)
    hook.answer = lambda body: 200
    wait_for(lambda: "a lost" in received(hook))
    assert sink.close(60)
    assert received(hook)[-1] == "a lost"


def test_a_full_backlog_keeps_warnings_and_each_last_word(hook, open_sink, monkeypatch):
    monkeypatch.setattr(webhook, "CAPACITY", 4)
    sink = open_sink()
    fail(hook)
    tell(sink, "a alarm on", "a alarm off", "a dog on", "a dog off", "a lost")
    tell(sink, *["b knock on", "b knock off"] * 50)
    recover(hook, sink)
    knocks = ["b knock on", "b knock off"] * 2
    assert received(hook) == ["a alarm on", "a alarm off", "a dog off", *knocks, "a lost"]
    assert sink.dropped == 97


def test_when_its_time_is_up_only_what_is_still_true_waits(hook, open_sink, monkeypatch):
    monkeypatch.setattr(webhook, "RETRY_FOR_S", 0.05)
    sink = open_sink()
    fail(hook)
    tell(sink, "a listening", "a knock on", "a knock off", "a lost")
    wait_for(lambda: sink.dropped == 2)
    recover(hook, sink)
    assert received(hook) == ["a knock off", "a lost"]


def test_a_post_that_always_crashes_the_receiver_is_given_up(hook, open_sink, monkeypatch):
    monkeypatch.setattr(webhook, "RETRY_FOR_S", 0.05)
    hook.answer = lambda body: 500 if body["label"] == "dog" else 200
    tell(open_sink(), "a dog on", "a knock on")
    wait_for(lambda: hook.accepted)
    assert received(hook) == ["a knock on"]


@pytest.mark.parametrize("code", [400, 500, HANG_UP])
def test_a_receiver_of_on_and_off_alone_gets_alerts_at_once(hook, open_sink, monkeypatch, code):
    monkeypatch.setattr(webhook, "FIRST_WAIT_S", 1000)
    hook.answer = lambda body: 200 if body["state"] in ("on", "off") else code
    sink = open_sink()
    tell(sink, "a listening")
    wait_for(lambda: hook.posts)
    tell(sink, "a alarm on", "a lost", "a alarm unknown", "a listening", "a alarm on", "a dog on")
    wait_for(lambda: len(hook.accepted) == 3 and not sink.failing)
    assert received(hook) == ["a alarm on", "a alarm on", "a dog on"]


def test_the_states_of_2000_sources_fit_and_wait_for_alerts(hook, open_sink):
    sink = open_sink()
    fail(hook)
    for state in ("listening", "lost"):
        tell(sink, *[f"{number} {state}" for number in range(2000)])
    tell(sink, "1999 knock off")
    wait_for(lambda: hook.posts and hook.posts[-1][1]["source"] == "1999")
    hook.answer = lambda body: 200
    wait_for(lambda: len(hook.accepted) > 5)
    assert received(hook)[:5] == [
        "1999 listening",
        "1999 lost",
        "1999 knock off",
        "0 listening",
        "0 lost",
    ]
    assert sink.dropped == 0


@pytest.mark.parametrize("retries", [0, 1])
def test_a_number_of_retries_is_all_that_a_post_gets(hook, open_sink, retries):
    sink = open_sink(retries=retries)
    fail(hook)
    tell(sink, "a knock on")
    wait_for(lambda: sink.dropped)
    assert len(hook.posts) == 1 + retries
    assert sink.failing


def test_closing_cuts_the_wait_short_and_tries_each_post(hook, open_sink, monkeypatch):
    monkeypatch.setattr(webhook, "FIRST_WAIT_S", 1000)
    hook.answer = lambda body: 503 if body["label"] == "dog" else 200
    sink = open_sink()
    tell(sink, "a dog on", "a knock on", "a ended")
    wait_for(lambda: sink.failing)
    assert sink.close(60)
    assert [body["label"] for _, body in hook.posts] == ["dog", "dog", "knock", None]


def test_a_noise_gate_is_told_twice_and_then_when_it_is_over():
    changes = StateChanges()
    states = (["listening"] * 3 + ["silent"] * 3) * 100 + ["listening"] * 100 + ["silent", "lost"]
    told = [(now, state) for now, state in enumerate(states) if changes.is_news("a", state, now)]
    assert told == [
        (0, "listening"),
        (3, "silent"),
        (6, "listening"),
        (9, "silent"),
        (599 + STEADY_S, "listening"),
        (700, "silent"),
        (701, "lost"),
    ]
