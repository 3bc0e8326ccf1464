import io
import wave
from dataclasses import replace

import numpy as np

from aedstream.daemon.audio_history import AudioHistory
from aedstream.daemon.clip_recorder import ClipRecorder
from aedstream.sinks.settings import Storage
from tests.helpers import EVENT

RATE_HZ = 1000


def audible_seconds(clip):
    with wave.open(io.BytesIO(clip.encode())) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
    return (samples[::RATE_HZ] != 0).tolist()


def clips_of(tmp_path, model, events, **settings):
    """Events are (label, onset, offset), in audio whose every sample is 0.5."""
    history = AudioHistory()
    recorder = ClipRecorder(Storage(path=tmp_path, **settings), history)
    clips = {}
    for now_s in range(200):
        history.add(now_s, np.full(RATE_HZ, 0.5, np.float32), RATE_HZ)
        history.drop_before(recorder.advance())
        for number, (label, onset, offset) in enumerate(events):
            start = replace(EVENT, id=number, label=label, onset=onset)
            if now_s == onset:
                recorder.clip_for(start, model)
            elif now_s == offset:
                clip = recorder.clip_for(replace(start, phase="end", offset=offset), model)
                if clip:
                    clips[label] = audible_seconds(clip)
    return clips


def test_speech_is_kept_only_by_name_and_is_silenced_in_other_clips(tmp_path, model):
    events = [("speech", 15, 19), ("cough", 20, 22)]
    assert clips_of(tmp_path, model, events) == {"cough": [False, True, True, True, True]}
    assert list(clips_of(tmp_path, model, events, clips=("speech",))) == ["speech"]


def test_a_long_event_keeps_its_beginning(tmp_path, model):
    assert len(clips_of(tmp_path, model, [("siren", 30, 190)], max_clip_s=40)["siren"]) == 42


def test_sounds_that_people_talk_over_are_kept_only_by_name(tmp_path, model):
    events = [("music", 10, 190), ("running_water", 20, 90), ("speech", 25, 29), ("cough", 30, 32)]
    assert clips_of(tmp_path, model, events) == {"cough": [False, True, True, True, True]}
    assert list(clips_of(tmp_path, model, events, clips=("*", "music"))) == ["cough", "music"]
