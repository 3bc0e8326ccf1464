from contextlib import closing
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aedstream import AedstreamError, subscribe
from aedstream.messages import wire
from aedstream.messages.events import OpenEvent
from aedstream.sinks.terminal import describe
from aedstream.sinks.zeromq import Publisher
from tests import helpers
from tests.helpers import EVENT, wait_for

STATUS = replace(helpers.STATUS, level_dbfs=-52.1, clock=13, open=(OpenEvent(17, "dog", 12.34),))


@pytest.fixture
def publisher():
    with closing(Publisher("tcp://127.0.0.1:*")) as opened:
        yield opened


def joined(publisher, **options):
    subscription = subscribe(publisher.endpoint, status=True, timeout_s=0.3, **options)
    for _ in range(200):
        publisher.send(STATUS)
        if list(subscription):
            return subscription
    pytest.fail("the subscriber never joined")


@pytest.mark.parametrize(
    "message", [EVENT, replace(EVENT, phase="end", offset=13.0, reason="gap", time=None), STATUS]
)
def test_messages_survive_the_wire(message):
    assert wire.decode(wire.topic_of(message).encode(), wire.encode(message).encode()) == message


def test_time_is_utc_to_the_millisecond():
    assert '"time":"2027-01-04T09:30:12.340Z"' in wire.encode(EVENT)


@given(st.text("a/%2F\n é"), st.text("a/%2F\n é"))
def test_no_name_changes_a_topic_or_matches_another(a, b):
    assert wire.make_topic("event", a).count("/") == 2
    assert wire.make_topic("event", a).startswith(wire.make_topic("event", b)) == (a == b)


def test_a_label_cannot_send_codes_to_the_terminal():
    assert describe(replace(EVENT, label="\x1b[2J\n")).isprintable()


def test_a_subscriber_to_one_label_gets_it_alone_and_in_sequence(publisher):
    with joined(publisher, labels=["dog"]) as subscription:
        for label in ("dog", "dog_bark", "dog/x", "dog"):
            publisher.send(replace(EVENT, label=label))
        assert list(subscription) == [EVENT, replace(EVENT, seq=2)]
        assert subscription.lost == 0


def test_a_subscriber_that_falls_behind_can_count_its_losses(publisher):
    with joined(publisher) as subscription:
        for _ in range(30_000):
            publisher.send(replace(EVENT, source="x" * 2000))
        n_received = len(list(subscription))
        publisher.send(STATUS)
        list(subscription)
        assert subscription.lost == 30_000 - n_received > 0


def test_a_subscriber_to_events_is_warned_once_of_a_source_that_is_not_heard(publisher, caplog):
    with subscribe(publisher.endpoint, timeout_s=0.1) as subscription:
        wait_for(lambda: publisher.send(EVENT) and list(subscription))
        for state in ("listening", "lost", "lost", "listening", "silent", "ended", "ended"):
            publisher.send(replace(STATUS, state=state))
        last = publisher.send(EVENT)
        wait_for(lambda: last in list(subscription))
    assert caplog.messages == [
        "'hall' is lost, so no events come from it",
        "'hall' is back, and listening",
        "'hall' has ended, so no events come from it",
    ]


def test_a_second_daemon_does_not_steal_an_ipc_path(tmp_path_factory):
    endpoint = f"ipc://{tmp_path_factory.mktemp('z')}/s"
    with closing(Publisher(endpoint)), pytest.raises(AedstreamError, match="in use"):
        Publisher(endpoint)


@pytest.mark.parametrize("open_it", [Publisher, subscribe])
@pytest.mark.parametrize("endpoint", ["5556", "tcp://127.0.0.1", "tcp://127.0.0.1:99999"])
def test_a_bad_endpoint_shows_a_good_one(open_it, endpoint):
    with pytest.raises(AedstreamError, match=wire.DEFAULT_ENDPOINT):
        open_it(endpoint)
