"""Fills a store with a known past, before its daemon starts."""

from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

from aedstream.store.listening import StateChange
from aedstream.store.writer import Entry, Writer
from tests.helpers import EVENT


def stock(tmp_path, sounds, listened=()):
    """sounds have a Unix time, a label and a source. listened has a source and two times.

    Each sound lasts 1.5 s. Return the flags that keep a daemon from expiring them.
    """
    items = []
    for number, (time_s, label, source) in enumerate(sounds):
        time = datetime.fromtimestamp(time_s, UTC)
        start = replace(EVENT, id=number, label=label, source=source, time=time, onset=10.0)
        items += [Entry(start), Entry(replace(start, phase="end", offset=11.5, level_dbfs=-20.0))]
    for source, began_s, ended_s in listened:
        items += [StateChange(source, "listening", began_s), StateChange(source, "ended", ended_s)]
    (tmp_path / "store").mkdir()
    with closing(Writer(tmp_path / "store")) as writer:
        writer.add(items)
    (tmp_path / "keep.toml").write_text("store.max_days = 1e5")
    return "--config", tmp_path / "keep.toml"
