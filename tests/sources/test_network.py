"""Streams from real servers, read in this process with short waits."""

import io
import threading
import time
from contextlib import ExitStack

import av
import numpy as np
import pytest

from aedstream.sources import network
from aedstream.sources.network import NetworkStream
from aedstream.sources.repeats import RepeatFilter
from tests.daemon.camera import FussyCamera
from tests.daemon.servers import PASSWORD
from tests.helpers import PATIENCE_S, RATE_HZ, wait_for
from tests.sources.media import MediaServer, encode, noise, playlist, segments


class Reader:
    """Runs a stream in a thread, and keeps its audio."""

    def __init__(self, url):
        self.stream = NetworkStream(url)
        self.blocks = []
        self.thread = threading.Thread(target=self._run, daemon=True)
        self.thread.start()

    def _run(self):
        for audio in self.stream.blocks():
            self.blocks.append(audio)

    @property
    def seconds(self):
        return sum(len(audio.samples) / audio.sample_rate_hz for audio in self.blocks)

    @property
    def gaps_s(self):
        return [audio.gap_s for audio in self.blocks if audio.gap_s]

    def assert_is(self, content):
        with av.open(io.BytesIO(content)) as container:
            expected = np.concatenate([frame.to_ndarray()[0] for frame in container.decode()])
        wait_for(lambda: self.seconds > expected.size / RATE_HZ - 0.001)
        samples = np.concatenate([audio.samples[:, 0] for audio in self.blocks])
        # AAC fills some bands with noise of its own, which differs when it starts elsewhere.
        assert samples.size == expected.size
        assert np.corrcoef(samples, expected)[0, 1] > 0.7
        assert self.gaps_s == []


@pytest.fixture
def threads(monkeypatch):
    """The short waits stay in place until every thread in this list has ended."""
    monkeypatch.setattr(network, "_SOON", network._Waits(0.02, 0.05))
    monkeypatch.setattr(network, "_SLOWLY", network._Waits(0.05, 0.1))
    monkeypatch.setattr(network, "_MUTE_S", 0.5)
    started = []
    yield started
    for thread in started:
        thread.join(PATIENCE_S)


@pytest.fixture
def stack(threads):
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def read_stream(stack, threads):
    def start(url):
        reader = Reader(url)
        threads.append(reader.thread)
        stack.callback(reader.stream.stop)
        return reader

    return start


@pytest.fixture
def serve(stack):
    return lambda answer: stack.enter_context(MediaServer(answer))


@pytest.fixture
def released(stack):
    """Waiting on this keeps a connection open until the test ends."""
    event = threading.Event()
    stack.callback(event.set)
    return event


def test_a_pause_between_bursts_keeps_the_connection_and_loses_nothing(serve, read_stream):
    content = encode(noise(8), "adts", "aac")
    may_close = threading.Event()

    def answer(request):
        request.reply(content[: len(content) // 2])
        time.sleep(4)
        request.wfile.write(content[len(content) // 2 :])
        may_close.wait()

    server = serve(answer)
    reader = read_stream(server.url)
    wait_for(lambda: reader.seconds > 7.5)
    assert len(server.requests) == 1
    assert reader.stream.max_pause_s > 10
    server.answer = lambda request: request.reply(status=503)
    may_close.set()
    wait_for(lambda: len(server.requests) > 1)
    assert reader.stream.max_pause_s == 0
    reader.assert_is(content)


def test_a_frozen_connection_is_replaced(serve, read_stream, released, monkeypatch):
    monkeypatch.setattr(network, "MAX_BURST_PAUSE_S", 0.5)

    def answer(request):
        request.reply(encode(noise(3, seed=len(server.requests)), "adts", "aac"))
        released.wait()

    server = serve(answer)
    reader = read_stream(server.url)
    wait_for(lambda: reader.seconds > 5)
    assert reader.gaps_s


def test_a_recording_without_a_length_is_heard_once_and_new_audio_after_it(
    serve, read_stream, caplog
):
    content = encode(np.r_[np.zeros(RATE_HZ, np.float32), noise(3)], "adts", "aac")
    server = serve(lambda request: request.reply(content))
    reader = read_stream(server.url)
    wait_for(lambda: len(server.requests) > 3)
    reader.assert_is(content)
    assert caplog.text.count("no new audio") == 1
    content = encode(noise(3, seed=1), "adts", "aac")
    wait_for(lambda: reader.seconds > 7)


@pytest.mark.parametrize("length", [None, 2**31 - 1])
def test_a_live_stream_that_claims_a_length_is_taken_up_again(serve, read_stream, length):
    def answer(request):
        content = bytearray(encode(noise(3, seed=len(server.requests)), "wav", "pcm_s16le"))
        data = content.index(b"data")
        content[data + 4 : data + 8] = (2**30).to_bytes(4, "little")
        request.reply(content, length=length)

    server = serve(answer)
    reader = read_stream(server.url)
    wait_for(lambda: reader.seconds > 7)
    assert len(reader.gaps_s) >= 2


def test_a_recording_that_breaks_off_goes_on_from_there_and_ends(serve, read_stream):
    content = encode(noise(2), "adts", "aac")
    with av.open(io.BytesIO(content)) as container:
        cut = list(container.demux())[20].pos

    def answer(request):
        request.reply(content[:cut] if len(server.requests) == 1 else content, length=len(content))

    server = serve(answer)
    reader = read_stream(server.url)
    reader.thread.join(PATIENCE_S)
    assert not reader.thread.is_alive()
    reader.assert_is(content)


def test_a_stream_survives_a_change_of_codec(serve, read_stream, released):
    def answer(request):
        request.reply(encode(noise(3), "mpegts", "aac") + encode(noise(4), "mpegts", "mp2"))
        released.wait()

    reader = read_stream(serve(answer).url)
    wait_for(lambda: reader.seconds > 6.5)
    assert reader.gaps_s == []


def test_a_hole_in_a_streams_timestamps_is_a_gap_but_a_clock_being_set_is_not(serve, read_stream):
    def retime(time_s):
        if time_s > 6:
            return time_s + 5000
        return None if 2 < time_s < 4 else time_s

    content = encode(noise(8), "flv", "aac", retime=retime)
    reader = read_stream(serve(lambda request: request.reply(content)).url)
    wait_for(lambda: reader.seconds > 5.9)
    assert reader.gaps_s == [pytest.approx(2, abs=0.1)]


@pytest.mark.parametrize("form", ["flv", "mpegts"])
def test_audio_behind_a_large_keyframe_is_found(serve, read_stream, caplog, form):
    content = encode(noise(3), form, "aac", retime=lambda s: s + 0.2, keyframe=768)
    assert len(content) > 400_000
    reader = read_stream(serve(lambda request: request.reply(content)).url)
    wait_for(lambda: reader.seconds > 2.9)
    assert "no audio" not in caplog.text


class Hls:
    """Serves the segments in numbers. With none, the playlist is unavailable."""

    def __init__(self, seconds, segment_s):
        self.pieces = segments(noise(seconds), segment_s)
        self.segment_s = segment_s
        self.numbers = range(0)
        self.finished = False

    def __call__(self, request):
        if request.path.endswith(".ts"):
            content = self.pieces[int(request.path[1:-3])]
        elif self.numbers:
            content = playlist(self.numbers, self.segment_s, finished=self.finished)
        else:
            return request.reply(status=503)
        return request.reply(content, length=len(content))


def test_a_live_playlist_is_heard_once_through_outages_and_after_it_finishes(
    serve, read_stream, caplog, monkeypatch
):
    monkeypatch.setattr(network, "_PLAYLIST_PAUSE_S", 0.5)
    hls = Hls(59, 6)
    hls.numbers = range(4)
    reader = read_stream(f"{serve(hls).url}/live.m3u8")
    wait_for(lambda: reader.seconds > 17)
    hls.numbers = range(0)
    wait_for(lambda: "Server Error" in caplog.text)
    hls.numbers = range(2, 5)
    wait_for(lambda: reader.seconds > 23)
    hls.finished = True
    hls.numbers = range(6)
    wait_for(lambda: "no new audio" in caplog.text)
    reader.assert_is(b"".join(hls.pieces[1:6]))

    hls.numbers = range(0)
    hls.finished = False
    hls.numbers = range(7, 10)
    wait_for(lambda: reader.seconds > 45)
    assert reader.gaps_s == [pytest.approx(6, abs=0.1)]


def test_a_finished_playlist_is_heard_once_and_ends(serve, read_stream):
    hls = Hls(1.9, 1)
    hls.numbers = range(len(hls.pieces))
    hls.finished = True
    reader = read_stream(f"{serve(hls).url}/a.m3u8")
    reader.thread.join(PATIENCE_S)
    assert not reader.thread.is_alive()
    reader.assert_is(b"".join(hls.pieces))


@pytest.mark.parametrize("period", [1, 50])
def test_live_silence_or_a_test_tone_is_not_taken_for_a_repeat_for_long(period):
    packets = [bytes([index % period]) for index in range(1000)]
    repeats = RepeatFilter()
    assert not any(repeats.is_repeat(packet, 0) for packet in packets)
    repeats.reconnect()
    skipped = [repeats.is_repeat(packet, 0.1 * index) for index, packet in enumerate(packets)]
    assert not any(skipped[25:])


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
@pytest.mark.parametrize("status", [401, 403])
def test_a_refused_login_is_tried_once_and_then_left_for_minutes(
    stack, serve, caplog, monkeypatch, scheme, status
):
    challenge = {"WWW-Authenticate": 'Basic realm="camera"'}

    def answer(request):
        request.reply(status=status if request.headers["Authorization"] else 401, headers=challenge)

    server = serve(answer) if scheme == "http" else stack.enter_context(FussyCamera(status))
    stream = NetworkStream(server.url.replace("//", f"//me:{PASSWORD}@"))
    waits_s = []

    def wait(seconds):
        waits_s.append(seconds)
        stream.stop()

    monkeypatch.setattr(stream._stopping, "wait", wait)
    assert list(stream.blocks()) == []
    assert waits_s == [300]
    assert sum("Authorization" in request.headers for request in server.requests) == 1
    assert "refused the login" in caplog.text
    assert PASSWORD not in caplog.text


def test_a_camera_is_heard_once_its_microphone_is_switched_on(stack, read_stream, caplog):
    camera = stack.enter_context(FussyCamera())
    camera.tracks = ["video"]
    reader = read_stream(camera.url)
    wait_for(lambda: len(camera.sessions) > 1)
    assert caplog.text.count("no audio track") == 1
    camera.tracks = ["video", "audio"]
    wait_for(lambda: reader.seconds)


def test_a_mute_camera_is_asked_for_video_too_from_then_on(stack, read_stream):
    camera = stack.enter_context(FussyCamera())
    read_stream(camera.url)
    wait_for(lambda: len(camera.sessions) > 2)
    assert camera.sessions[:3] == [["audio"], ["video", "audio"], ["video", "audio"]]
