"""smoke_alarm through a wall, and on sounds that must not raise it."""

from pathlib import Path

import numpy as np
from scipy import signal

from aedstream.model.model import Model
from aedstream.sources import synthesis
from aedstream.sources.files import find_audio, read_audio
from train.corpus import read_clips
from train.peer import RATE_HZ
from train.recordings import hear
from train.report import share, table

# The corpus's recordings of smoke alarms. The last two beep rapidly, in no standard pattern.
_RECORDED_T3, _RECORDED_OTHER = ("0014", "0020", "0021"), ("0022", "0023")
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
_N_TRIALS, _LEAD_S, _DURATION_S = 100, 3, 12
# The alarm's level against the whole background, after the wall.
_SNR_DB = (-5, 15)


def report(model: Model, data: Path) -> None:
    clips, rng = read_clips(data), np.random.default_rng(2)
    rooms, backgrounds = (
        [read_audio(clip.path, RATE_HZ) for clip in clips if clip.label in labels]
        for labels in (["rooms"], ["roomtone", "ambience", "music"])
    )
    alarms = {clip.path.stem: clip.path for clip in clips if clip.label == "alarm"}
    recorded = [read_audio(alarms[name], RATE_HZ) for name in _RECORDED_T3]
    recorded = [
        samples[np.argmax(np.abs(samples) > 0.5 * np.abs(samples).max()) :] for samples in recorded
    ]
    makers = {
        "T3, three recordings": lambda: recorded[rng.integers(len(recorded))],
        "T3, synthetic": lambda: _synthetic(rng, rng.uniform(2800, 3500), 0.5, 3, 1.5),
        "T3 at 520 Hz, synthetic": lambda: _synthetic(rng, 520, 0.5, 3, 1.5),
        "T4, synthetic": lambda: _synthetic(rng, rng.uniform(2800, 3500), 0.1, 4, 5),
    }
    rows = []
    for name, make in makers.items():
        n_found = 0
        for _ in range(_N_TRIALS):
            heard = np.resize(
                backgrounds[rng.integers(len(backgrounds))], (_LEAD_S + _DURATION_S) * RATE_HZ
            )
            heard *= 0.003 / heard.std()
            alarm = _through_a_wall(
                make()[: _DURATION_S * RATE_HZ], rooms[rng.integers(len(rooms))]
            )
            heard[_LEAD_S * RATE_HZ :][: alarm.size] += (
                0.003 * 10 ** (rng.uniform(*_SNR_DB) / 20) * alarm
            )
            n_found += any(
                (span.started_s or 0) <= _LEAD_S + 10
                for span in hear(model, heard, labels=["smoke_alarm"])
            )
        rows.append([name, share(n_found, _N_TRIALS)])
    table("smoke_alarm through a wall", ["Signal", "Found within 10 s"], rows)

    true_alarms = [alarms[name] for name in (*_RECORDED_T3, *_RECORDED_OTHER)]
    others = [clip for clip in clips if clip.path not in true_alarms and clip.label != "rooms"]
    groups = {
        "Clocks, beeps, jingles and music, looped to 30 s or more": [
            (c.path, 30) for c in others if c.label in _LOOK_ALIKES
        ],
        "All other clips": [(c.path, 0) for c in others if c.label not in _LOOK_ALIKES],
        "All of test/": [(path, 0) for path in find_audio(data / "test")],
    }
    rows = []
    for name, items in groups.items():
        hours, n_raised = 0.0, 0
        for path, at_least_s in items:
            samples = read_audio(path, RATE_HZ)
            samples = np.resize(samples, max(samples.size, at_least_s * RATE_HZ))
            hours += samples.size / RATE_HZ / 3600
            n_raised += len(hear(model, samples, labels=["smoke_alarm"]))
        rows.append([name, f"{hours:.1f}", str(n_raised)])
    table("smoke_alarm on other sounds", ["Audio", "Hours", "Raised"], rows)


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
    echo = room[np.abs(room).argmax() + RATE_HZ // 400 :]
    muffled = signal.lfilter(*signal.butter(1, 250, fs=RATE_HZ), signal.fftconvolve(samples, echo))[
        : samples.size
    ]
    return muffled / muffled.std()
