"""One source's listener, on a clock that the test moves."""

import io
import time
import wave
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from aedstream import Detector, Event, Status
from aedstream.daemon import clip_recorder
from aedstream.daemon import listener as listener_module
from aedstream.daemon.listener import Listener
from aedstream.sinks.settings import Storage
from aedstream.sources import synthesis
from aedstream.sources.base import Audio
from tests.helpers import RATE_HZ, essence


class Rig:
    """It is the source, and the supervisor that checks on the listener every second."""

    name = "hall"
    overruns = 0

    def __init__(self, monkeypatch, detector, max_pause_s, storage=None):
        self.max_pause_s = max_pause_s
        self.now = 0.0
        self.messages = []
        self.clips = []
        clock = SimpleNamespace(monotonic=lambda: self.now, time=time.time)
        monkeypatch.setattr(listener_module, "time", clock)
        self.listener = Listener(self, detector, self._keep, storage)

    def _keep(self, message, clip=None):
        self.messages.append(message)
        if clip:
            self.clips.append((message, clip))

    def blocks(self):
        return self._blocks

    def give(self, samples, gap_s=0.0):
        pieces = np.array_split(samples.astype(np.float32), max(1, samples.size // 1600))
        gaps = [gap_s] + [0.0] * len(pieces)
        self._blocks = [
            Audio(piece, RATE_HZ, self.now, gap, self.now)
            for piece, gap in zip(pieces, gaps, strict=False)
        ]
        self.listener.run()

    def wait(self, seconds):
        for _ in range(seconds):
            self.now += 1
            self.listener.check(self.now)

    def events(self):
        return [message for message in self.messages if isinstance(message, Event)]

    def states(self):
        return [message.state for message in self.messages if isinstance(message, Status)]


@pytest.mark.parametrize("burst_s", [2, 3, 6, 11])
def test_bursts_give_the_events_of_a_file_and_are_no_loss(
    monkeypatch, model, scene, scene_events, burst_s
):
    rig = Rig(monkeypatch, Detector(model), max_pause_s=10)
    for start in range(0, scene.size, burst_s * RATE_HZ):
        rig.wait(burst_s if start else 0)
        rig.give(scene[start : start + burst_s * RATE_HZ])
    rig.listener.close("offset")
    assert essence(rig.events()) == essence(scene_events)
    assert set(rig.states()[:-1]) == {"listening"}
    assert rig.states()[-1] == "ended"


def test_a_stall_is_reported_but_resets_nothing_if_the_audio_turns_out_whole(
    monkeypatch, model, scene, scene_events
):
    rig = Rig(monkeypatch, Detector(model), max_pause_s=10)
    for second in np.split(scene[: 11 * RATE_HZ], 11):
        rig.give(second)
        rig.wait(1)
    rig.wait(5)
    assert rig.states()[-1] == "lost"
    rig.give(scene[11 * RATE_HZ :])
    rig.listener.close("offset")
    assert essence(rig.events()) == essence(scene_events)


@pytest.mark.parametrize(("max_pause_s", "pause_s", "gap_s"), [(0, 2, 0), (10, 11, 0), (10, 9, 9)])
def test_a_real_loss_ends_events_as_lost(monkeypatch, model, scene, max_pause_s, pause_s, gap_s):
    rig = Rig(monkeypatch, Detector(model, labels=["siren"]), max_pause_s)
    for second in np.split(scene[: 5 * RATE_HZ], 5):
        rig.wait(1)
        rig.give(second)
    rig.wait(pause_s)
    if gap_s:
        rig.give(scene[:RATE_HZ], gap_s)
    assert [event.reason for event in rig.events()] == [None, "lost"]


def test_a_source_is_not_listening_before_its_first_audio_nor_after_its_last(monkeypatch, model):
    rig = Rig(monkeypatch, Detector(model), max_pause_s=0)
    rig.wait(2)
    rig.give(np.ones(1600))
    rig.listener.close("offset")
    rig.wait(2)
    assert rig.states() == ["lost", "listening", "ended", "ended", "ended"]


@pytest.mark.parametrize("knows_speech", [True, False])
def test_speech_is_silenced_in_clips_without_being_reported(
    monkeypatch, model, tmp_path, knows_speech
):
    """A siren stands in for speech, under a model that calls it so."""
    renamed = {"siren": "speech", "speech": "other"}
    talker = replace(model, labels=tuple(renamed.get(label, label) for label in model.labels))
    mute = replace(model, labels=tuple(label.replace("speech", "other") for label in model.labels))
    monkeypatch.setattr(clip_recorder, "_built_in_model", lambda: talker)
    rng = np.random.default_rng(0)
    samples = 0.002 * synthesis.coloured_noise(rng, 12 * RATE_HZ, 1)
    samples[2 * RATE_HZ : 5 * RATE_HZ] += 0.15 * synthesis.siren(rng, 3, "yelp")
    samples[6 * RATE_HZ : 7 * RATE_HZ] += 0.15 * synthesis.smoke_alarm(rng, 1)
    detector = Detector(talker if knows_speech else mute, labels=["alarm"])
    rig = Rig(monkeypatch, detector, 0, Storage(path=tmp_path))
    rig.give(samples)

    assert {event.label for event in rig.events()} == {"alarm"}
    ((_, clip),) = rig.clips
    with wave.open(io.BytesIO(clip.encode())) as file:
        kept = np.frombuffer(file.readframes(file.getnframes()), "<i2")
    assert clip.start_s == pytest.approx(4, abs=0.1)
    assert not kept[: round(0.8 * RATE_HZ)].any()
    assert np.abs(kept[round(2.1 * RATE_HZ) :]).max() > 3000
