"""smoke_alarm through a wall, and on sounds that must not raise it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import signal

from aedstream.model.model import Model
from aedstream.sources import synthesis
from aedstream.sources.files import find_audio, read_audio
from aedstream.text_tables import print_markdown
from train.corpus import Clip, read_clips
from train.intervals import share
from train.peer import RATE_HZ
from train.recordings import detect_spans

from .audio import read_labelled

# The corpus's recordings of smoke alarms. The other two beep rapidly, in no standard pattern.
_RECORDED_T3 = ("0014", "0020", "0021")
_RECORDED_OTHER = ("0022", "0023")
_LOOK_ALIKES = (
    "alarm",
    "appliance_beep",
    "clock_tick",
    "doorbell",
    "jingle",
    "microwave",
    "music",
    "phone_ring",
)
_N_TRIES = 100
# Each try is background alone, and then with the alarm.
_LEAD_S = 3
_DURATION_S = 12
_DEADLINE_S = 10
_BACKGROUND_RMS = 0.003
# The alarm's level against the whole background, after the wall.
_SNR_DB = (-5, 15)
# The direct sound is over this soon after a room's peak: 2.5 ms.
_DIRECT_SAMPLES = RATE_HZ // 400


def report(model: Model, data: Path) -> None:
    clips = read_clips(data)
    alarms = {clip.path.stem: clip.path for clip in clips if clip.label == "alarm"}
    _report_recall(model, clips, [alarms[name] for name in _RECORDED_T3])
    true_alarms = [alarms[name] for name in (*_RECORDED_T3, *_RECORDED_OTHER)]
    others = [clip for clip in clips if clip.path not in true_alarms and clip.label != "rooms"]
    _report_false_alarms(model, others, data / "test")


def _report_recall(model: Model, clips: Sequence[Clip], recorded_paths: Sequence[Path]) -> None:
    rng = np.random.default_rng(2)
    rooms = read_labelled(clips, "rooms")
    backgrounds = read_labelled(clips, "roomtone", "ambience", "music")
    recorded = [_from_first_beep(read_audio(path, RATE_HZ)) for path in recorded_paths]
    makers = {
        "T3, three recordings": lambda: _pick(rng, recorded),
        "T3, synthetic": lambda: _synthetic(
            rng, rng.uniform(2800, 3500), beep_s=0.5, count=3, pause_s=1.5
        ),
        "T3 at 520 Hz, synthetic": lambda: _synthetic(rng, 520, beep_s=0.5, count=3, pause_s=1.5),
        "T4, synthetic": lambda: _synthetic(
            rng, rng.uniform(2800, 3500), beep_s=0.1, count=4, pause_s=5
        ),
    }
    rows = []
    for name, make in makers.items():
        n_found = 0
        for _ in range(_N_TRIES):
            background = _pick(rng, backgrounds)
            alarm = _through_a_wall(make()[: _DURATION_S * RATE_HZ], _pick(rng, rooms))
            samples = _mix(background, alarm, rng.uniform(*_SNR_DB))
            spans = detect_spans(model, samples, labels=["smoke_alarm"])
            if any((span.started_s or 0) <= _LEAD_S + _DEADLINE_S for span in spans):
                n_found += 1
        rows.append([name, share(n_found, _N_TRIES)])
    print_markdown("smoke_alarm through a wall", ["Signal", f"Found within {_DEADLINE_S} s"], rows)


def _report_false_alarms(model: Model, clips: Sequence[Clip], test: Path) -> None:
    look_alikes = [clip.path for clip in clips if clip.label in _LOOK_ALIKES]
    rest = [clip.path for clip in clips if clip.label not in _LOOK_ALIKES]
    rows = [
        [
            "Clocks, beeps, jingles and music, looped to 30 s or more",
            *_hours_and_events(model, look_alikes, at_least_s=30),
        ],
        ["All other clips", *_hours_and_events(model, rest)],
        ["All of test/", *_hours_and_events(model, find_audio(test))],
    ]
    print_markdown("smoke_alarm on other sounds", ["Audio", "Hours", "Raised"], rows)


def _hours_and_events(model: Model, paths: Sequence[Path], at_least_s: int = 0) -> list[str]:
    hours = 0.0
    n_raised = 0
    for path in paths:
        samples = read_audio(path, RATE_HZ)
        samples = np.resize(samples, max(samples.size, at_least_s * RATE_HZ))
        hours += samples.size / RATE_HZ / 3600
        n_raised += len(detect_spans(model, samples, labels=["smoke_alarm"]))
    return [f"{hours:.1f}", str(n_raised)]


def _pick(rng: np.random.Generator, choices: Sequence[np.ndarray]) -> np.ndarray:
    return choices[int(rng.integers(len(choices)))]


def _from_first_beep(samples: np.ndarray) -> np.ndarray:
    is_loud = np.abs(samples) > 0.5 * np.abs(samples).max()
    return samples[np.argmax(is_loud) :]


def _mix(background: np.ndarray, alarm: np.ndarray, snr_db: float) -> np.ndarray:
    samples = np.resize(background, (_LEAD_S + _DURATION_S) * RATE_HZ)
    samples *= _BACKGROUND_RMS / samples.std()
    first = _LEAD_S * RATE_HZ
    samples[first : first + alarm.size] += _BACKGROUND_RMS * 10 ** (snr_db / 20) * alarm
    return samples


def _synthetic(
    rng: np.random.Generator, pitch_hz: float, beep_s: float, count: int, pause_s: float
) -> np.ndarray:
    tempo = rng.uniform(0.92, 1.08)
    on_s, off_s = beep_s * tempo * rng.uniform(0.97, 1.03, 2)
    return synthesis.beeps(
        rng,
        pitch_hz,
        on_s=on_s,
        off_s=off_s,
        count=count,
        pause_s=pause_s * tempo,
        duration_s=_DURATION_S,
    )


def _through_a_wall(samples: np.ndarray, room: np.ndarray) -> np.ndarray:
    """A measured room without its direct sound, and 6 dB less an octave above 250 Hz; unit RMS."""
    echo = room[np.abs(room).argmax() + _DIRECT_SAMPLES :]
    echoing = signal.fftconvolve(samples, echo)[: samples.size]
    numerator, denominator = signal.butter(1, 250, fs=RATE_HZ)
    muffled = signal.lfilter(numerator, denominator, echoing)
    return muffled / muffled.std()
