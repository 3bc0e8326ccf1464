"""A daemon with many sources, which a pool analyses."""

import logging
import resource
import threading
import time
from contextlib import contextmanager
from itertools import chain, repeat
from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import replace

from aedstream import AedstreamError, Event, Status
from aedstream.daemon import overload, rounds, supervisor, worker
from aedstream.daemon.metrics import check_health
from aedstream.daemon.outputs import Outputs
from aedstream.daemon.overload import OverloadGuard
from aedstream.daemon.pool import Pool
from aedstream.daemon.pooled_listener import analyse_together
from aedstream.daemon.settings import Config, SourceSettings
from aedstream.daemon.supervisor import Daemon
from aedstream.sources.base import Audio
from aedstream.sources.playback import Playback
from tests.helpers import RATE_HZ, TINY_MODEL, essence, events_in, wait_for

N_SOURCES = 10
SPEED = 8


class Camera:
    """It sends packets faster than the real pace."""

    name = "camera"
    overruns = 0
    max_pause_s = 1000
    n_connections = 0

    def __init__(self, packets):
        self._packets = packets
        self._stopping = threading.Event()

    def blocks(self):
        gap_s = 1.0 if self.n_connections else 0.0
        self.n_connections += 1
        for packet in self._packets:
            if self._stopping.wait(len(packet) / RATE_HZ / SPEED):
                return
            yield Audio(packet, RATE_HZ, time.monotonic(), gap_s, time.monotonic())
            gap_s = 0.0

    def stop(self):
        self._stopping.set()


def camera_of(samples):
    return Camera(np.array_split(samples, samples.size // 1000))


def file_of(pieces):
    return Playback("file", pieces, RATE_HZ, 640)


@pytest.fixture(autouse=True)
def fast_files(monkeypatch):
    """A file is taken as far as it has been read, and that is several times its real pace."""
    monkeypatch.setattr(
        Playback, "start", lambda self: setattr(self, "_began", time.monotonic() - 3600)
    )
    monkeypatch.setattr(
        Playback, "_play_until", lambda self, _: not self._running.acquire(timeout=0.1)
    )
    monkeypatch.setattr(worker, "_STOP_WAIT_S", 0.3)


@contextmanager
def running(sources, **settings):
    """Yield the daemon, with the lists sent and failures. The sources are named by number."""
    named = tuple(
        SourceSettings(name=str(i), model=TINY_MODEL, **settings) for i in range(len(sources))
    )
    config = Config(sources=named, publish="tcp://127.0.0.1:*")
    with Outputs(config) as outputs:
        daemon = Daemon(config, outputs, opener=lambda each, *_: sources[int(each.name)])
        daemon.sent = []
        daemon.failures = []
        sink = SimpleNamespace(name="test", dropped=0, failing=False, send=daemon.sent.append)
        outputs.sinks.append(sink)

        def run():
            try:
                daemon.run()
            except Exception as error:
                daemon.failures.append(error)

        thread = threading.Thread(target=run)
        thread.start()
        try:
            yield daemon
        finally:
            daemon.stop()
            thread.join()


def sent_by(daemon, source, kind):
    return [each for each in daemon.sent if isinstance(each, kind) and each.source == str(source)]


def states(daemon):
    return [each.listener.state for each in daemon.workers.values()]


def test_each_source_has_its_own_events_despite_a_reload_and_others_that_hang(
    monkeypatch, model, scene
):
    monkeypatch.setattr(overload, "_LATE_S", np.inf)
    released = threading.Event()

    def hanging():
        yield scene[:RATE_HZ]
        released.wait()

    streams = [np.roll(scene, number * RATE_HZ)[: 12 * RATE_HZ] for number in range(N_SOURCES)]
    sources = [camera_of(each) for each in streams[::2]]
    sources += [file_of(np.array_split(each, 13)) for each in streams[1::2]]
    sources += [file_of(hanging()), Camera(hanging())]
    with running(sources) as daemon:
        wait_for(lambda: sent_by(daemon, 0, Event))
        swapped = tuple(replace(each, spl_offset_db=90.0) for each in daemon.config.sources)
        daemon.reload(replace(daemon.config, sources=swapped))
        wait_for(lambda: states(daemon)[:N_SOURCES] == ["ended"] * N_SOURCES)
    released.set()

    assert daemon.stuck
    assert not daemon.failures
    for number, samples in enumerate(streams[::2] + streams[1::2]):
        assert essence(sent_by(daemon, number, Event)) == essence(events_in(model, samples)) != []


@pytest.mark.parametrize("kind", ["file", "camera"])
def test_a_source_that_fails_is_lost_alone(monkeypatch, scene, kind):
    monkeypatch.setattr(overload, "_LATE_S", np.inf)

    def damaged():
        yield scene[: 5 * RATE_HZ]
        raise AedstreamError("damaged")

    stereo = np.zeros((1000, 2), np.float32)
    loses_a_channel = Camera(chain([stereo] * 3, repeat(stereo[:, :1])))
    sources = [file_of(damaged()) if kind == "file" else loses_a_channel]
    sources += [Camera([stereo] * 40) for _ in range(N_SOURCES)]
    with running(sources, channel=2) as daemon:
        wait_for(lambda: daemon.failures)
    assert states(daemon) == ["lost"] + ["ended"] * N_SOURCES
    assert [type(each) for each in daemon.failures] == [AedstreamError]
    if kind == "file":
        assert sent_by(daemon, 0, Status)[-1].clock == 5


@pytest.mark.parametrize("address", ["-", "rtsp://camera"])
def test_an_overloaded_daemon_sheds_its_last_sources_says_so_and_recovers(
    monkeypatch, caplog, scene, address
):
    cost = SimpleNamespace(seconds=0.0)

    def slowly(listeners):
        time.sleep(cost.seconds)
        analyse_together(listeners)

    monkeypatch.setattr(supervisor, "analyse_together", slowly)
    monkeypatch.setattr(rounds, "_ROUND_S", 0.05)
    siren = scene[4 * RATE_HZ : 5 * RATE_HZ].reshape(-1, 1000)
    sources = [Camera(chain.from_iterable(repeat(siren))) for _ in range(N_SOURCES)]
    last = N_SOURCES - 1
    with caplog.at_level(logging.WARNING), running(sources, input=address) as daemon:
        wait_for(lambda: sent_by(daemon, last, Event))
        cost.seconds = 0.5
        wait_for(lambda: sent_by(daemon, last, Status)[-1].shed)
        assert sent_by(daemon, last, Status)[-1].state == "lost"
        assert sent_by(daemon, last, Event)[-1].reason == "lost"
        assert not check_health(daemon.outputs)["healthy"]
        cost.seconds = 0.0
        wait_for(lambda: check_health(daemon.outputs)["healthy"])
        wait_for(lambda: sent_by(daemon, last, Event)[-1].phase == "start")

    assert sent_by(daemon, last, Status)[-1].dropped_seconds > 0
    assert sources[last].n_connections == (1 if address == "-" else 2)
    assert sent_by(daemon, 0, Status)[-1].dropped_seconds == 0
    assert "are not being heard" in caplog.text
    assert "no longer overloaded" in caplog.text


class Sheddable:
    name = "hall"
    is_shed = False
    is_stream = True
    queued_late_s = 0.0
    closed = False

    def shed(self):
        self.is_shed = True

    def resume(self):
        self.is_shed = False


@pytest.mark.parametrize("capacity", [100, 500, 950])
def test_shedding_settles_near_what_the_machine_holds(capacity):
    listeners = [Sheddable() for _ in range(1000)]
    guard = OverloadGuard()
    late_s = 0.0
    n_heard = []
    for _ in range(200):
        n_heard.append(sum(not each.is_shed for each in listeners))
        load = n_heard[-1] / capacity
        late_s = min(5, late_s + 0.5) if load > 1 else late_s * load / 2
        guard.check(listeners, late_s, busy_share=min(1, load))
    assert 0.75 * capacity <= min(n_heard[100:]) == max(n_heard[100:]) <= capacity
    assert not any(each.is_shed for each in listeners[: n_heard[-1]])


def test_a_stall_that_clears_by_itself_sheds_nothing():
    listeners = [Sheddable() for _ in range(100)]
    guard = OverloadGuard()
    for late_s in (0.3, 0.3, 0, 8, 5, 3, 2, 1, 0.5, 0.3, 0):
        guard.check(listeners, late_s, busy_share=1)
    assert not any(each.is_shed for each in listeners)


def test_listen_opens_more_files_than_the_usual_limit(listen, scene_file):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (16, 1024))

    _, subscriber = listen(*[f"--input={scene_file}"] * 20, preexec_fn=limit_files)
    subscriber.until(source=f"{scene_file} #20", state="listening", clock=lambda s: s > 0.1)


def test_streams_that_queue_to_be_read_show_overload_though_the_pool_is_on_time(monkeypatch):
    monkeypatch.setattr(rounds, "_ROUND_S", 0)
    monkeypatch.setattr(rounds, "PooledListener", Sheddable)
    listeners = [Sheddable() for _ in range(100)]
    guarded = rounds.Rounds(Pool(analyse_together, pytest.fail))
    for n_queued, n_heard in ((19, 100), (20, 85)):
        for listener in listeners[:n_queued]:
            listener.queued_late_s = 1.0
        for _ in range(3):
            guarded.guard_against_overload(listeners)
        assert sum(not each.is_shed for each in listeners) == n_heard
