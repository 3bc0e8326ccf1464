"""A store, a publisher and a replayer in this process."""

import sqlite3
import threading
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from aedstream.sinks.replay import Replayer
from aedstream.sinks.settings import Storage
from aedstream.sinks.store import Clip, Store
from aedstream.sinks.zeromq import Publisher
from tests.helpers import EVENT, PATIENCE_S, STATUS, wait_for


def status(state="listening", source="hall", days_old=0, **fields):
    return replace(
        STATUS,
        source=source,
        state=state,
        level_dbfs=-52.1,
        clock=13,
        time=datetime.now(UTC) - timedelta(days_old),
        **fields,
    )


def add(store, number, days_old=0, n_bytes=100):
    start = replace(EVENT, id=number, time=datetime.now(UTC) - timedelta(days_old))
    store.add(start)
    store.add(replace(start, phase="end", offset=13.0), Clip(0, lambda: bytes(n_bytes)))


def add_and_wait(store, *numbers):
    position = store.position + 2 * len(numbers)
    for number in numbers:
        add(store, number)
    wait_for(lambda: store.position == position)


def column(folder, query="SELECT id FROM events ORDER BY number", name="events.sqlite"):
    with closing(sqlite3.connect(f"file:{folder / name}?mode=rw", uri=True)) as database:
        return [row[0] for row in database.execute(query)]


@contextmanager
def running(folder, **settings):
    store = Store(Storage(path=folder, **settings))
    try:
        yield store
    finally:
        assert store.close(PATIENCE_S)


@contextmanager
def published(store):
    """Yield the endpoints of a publisher that sends statuses, and of the store's replayer."""
    stopping = threading.Event()

    def send_statuses():
        while not stopping.wait(0.02):
            publisher.send(status(store=store.id, replay=replayer.endpoint))

    with (
        closing(Publisher("tcp://127.0.0.1:*")) as publisher,
        closing(Replayer(store, publisher)) as replayer,
    ):
        thread = threading.Thread(target=send_statuses)
        thread.start()
        try:
            yield publisher.endpoint, replayer.endpoint
        finally:
            stopping.set()
            thread.join()
