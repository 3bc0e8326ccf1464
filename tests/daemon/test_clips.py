import io
import wave
from dataclasses import replace

import numpy as np

from aedstream.daemon.tape import Tape
from aedstream.sinks.settings import Storage
from tests.helpers import EVENT


def clips_of(tmp_path, model, events, **settings):
    """Events are (label, onset, offset), on a tape whose every sample is 0.5."""
    tape, clips = Tape(Storage(path=tmp_path, **settings)), {}
    for now in range(200):
        tape.add(now, np.full(1000, 0.5, np.float32), 1000)
        for number, (label, onset, offset) in enumerate(events):
            event = replace(EVENT, id=number, label=label, onset=onset)
            if now == onset:
                tape.clip_for(event, model)
            elif now == offset and (
                clip := tape.clip_for(replace(event, phase="end", offset=offset), model)
            ):
                with wave.open(io.BytesIO(clip.encode())) as file:
                    clips[label] = (
                        np.frombuffer(file.readframes(999_999), "<i2")[::1000].astype(bool).tolist()
                    )
    return clips


def test_speech_is_kept_only_by_name_and_is_silenced_in_other_clips(tmp_path, model):
    events = [("speech", 15, 19), ("cough", 20, 22)]
    assert clips_of(tmp_path, model, events) == {"cough": [False, True, True, True, True]}
    assert list(clips_of(tmp_path, model, events, clips=("speech",))) == ["speech"]


def test_a_long_event_keeps_its_beginning(tmp_path, model):
    assert len(clips_of(tmp_path, model, [("siren", 30, 190)], max_clip_s=40)["siren"]) == 42
