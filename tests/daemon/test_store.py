"""The daemon as a process, with a store."""

import resource
import sqlite3
import subprocess
from contextlib import closing
from itertools import islice

import numpy as np
import pytest

import aedstream
from aedstream.sources.files import read_audio
from tests.helpers import PATIENCE_S, RATE_HZ, assert_one_line_error, free_endpoint, run, wait_for


def rows(folder, query="SELECT * FROM events ORDER BY number"):
    with closing(sqlite3.connect(folder / "events.sqlite")) as database:
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute(query)]


@pytest.mark.parametrize("reason", ["shutdown", "lost"])
def test_an_event_that_is_cut_short_has_its_end_and_a_whole_clip(fed, tmp_path, reason):
    hall = fed("--store", tmp_path / "s")
    hall.sound(3)
    hall.start_siren()
    if reason == "lost":
        hall.stall()
    else:
        hall.daemon.terminate()
    end = hall.subscriber.until(phase="end")
    hall.daemon.terminate()
    assert hall.daemon.wait(PATIENCE_S) == 0
    (row,) = rows(tmp_path / "s")
    assert (
        (row["reason"], row["offset"]) == (end["reason"], end["offset"]) == (reason, end["offset"])
    )
    clip = read_audio(tmp_path / "s" / "clips" / row["clip_name"], RATE_HZ)
    first = round(row["clip_start"] * RATE_HZ)
    assert row["clip_start"] == pytest.approx(end["onset"] - 2)
    np.testing.assert_array_equal(clip, hall.sent()[first : round(end["decided"] * RATE_HZ)])
    assert (tmp_path / "s").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("flags", [[], ["--store", "s", "--clips", "none"]])
def test_no_audio_is_written_unless_asked_for(fed, tmp_path, flags):
    hall = fed(*flags, cwd=tmp_path)
    hall.start_siren()
    hall.daemon.terminate()
    hall.daemon.wait(PATIENCE_S)
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} <= {"events.sqlite"}


def test_a_subscriber_that_was_away_gets_everything_once_even_past_a_kill(fed, tmp_path):
    def take(count):
        options = {"resume": tmp_path / "place", "timeout_s": PATIENCE_S}
        with aedstream.subscribe(hall.endpoint, **options) as events:
            return list(islice(events, count))

    hall = fed("--store", tmp_path / "s")
    for _ in range(150):
        hall.sound(1, siren=True)
        hall.sound(1)
    got = take(7)
    hall.daemon.kill()
    hall.daemon.wait()
    n_committed = len(rows(tmp_path / "s", "SELECT * FROM messages"))
    hall = fed("--store", tmp_path / "s")
    hall.start_siren()
    last = hall.stop_siren()
    with aedstream.subscribe(
        hall.endpoint, resume=tmp_path / "place", timeout_s=PATIENCE_S
    ) as rest:
        while (got[-1].run, got[-1].phase) != (last["run"], "end"):
            got.append(next(rest))
    assert [event.position for event in got] == list(range(1, len(got) + 1))
    assert len(got) >= n_committed + 2
    starts, ends = ({(e.run, e.id) for e in got if e.phase == p} for p in ("start", "end"))
    assert starts == ends
    clips = {path.name for path in (tmp_path / "s" / "clips").iterdir()}
    assert clips == {row["clip_name"] for row in rows(tmp_path / "s") if row["clip_bytes"]}


def test_detection_goes_on_while_nothing_can_be_written_and_the_store_recovers(fed, tmp_path):
    hall = fed("--store", tmp_path / "s")
    # The kernel refuses writes past this limit, as it does on a full disk.
    resource.prlimit(hall.daemon.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    hall.start_siren()
    hall.stop_siren()
    hall.subscriber.until(state="listening")
    assert rows(tmp_path / "s") == []
    resource.prlimit(hall.daemon.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    wait_for(lambda: [row["reason"] for row in rows(tmp_path / "s")] == ["offset"])


def test_it_starts_while_nothing_can_be_written(fed, tmp_path):
    def forbid_writing():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))

    fed()  # so that the kernels are compiled
    hall = fed("--store", tmp_path, preexec_fn=forbid_writing, stderr=subprocess.DEVNULL)
    hall.start_siren()
    resource.prlimit(hall.daemon.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    hall.subscriber.until(store=bool)
    wait_for(lambda: rows(tmp_path))


def test_two_daemons_cannot_share_a_store(fed, tmp_path):
    fed("--store", tmp_path)
    result = run("listen", "--input", "-", "--store", tmp_path, "--publish", free_endpoint())
    assert_one_line_error(result, "another daemon")
