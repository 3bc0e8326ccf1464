"""Warnings through a wall, and sounds that must not raise them: the tables of docs/warnings.md.

Only the spectrum and the patterns run, so nothing here depends on a model's nets or forests.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import signal

from aedstream import load_model
from aedstream.detector.patterns.stage import PatternMatcher
from aedstream.detector.spectrum import MelSpectrum
from aedstream.model.model import Model
from aedstream.sinks.alerts import CONFIRM_S
from aedstream.sources.files import find_audio, read_audio
from aedstream.sources.synthesis import RATE_HZ
from aedstream.text_tables import print_markdown
from train.corpus import Clip, read_clips
from train.signals import PATTERNS

from . import warning_sounds as sounds
from .audio import read_labelled

_LABELS = ("alarm", "smoke_alarm", "co_alarm", "low_battery")
# The corpus's recordings of alarms. Those of T3 come with the length of a cycle in seconds.
_T3_CYCLES_S = {"0014": 4.012, "0020": 3.268, "0021": 4.072}
_PULSING = ("0022", "0023")
_HARSH = ("0024", "0025")
# These rooms are spread evenly over the corpus's. The rules' limits were set on the others.
_N_ROOMS = 20
_TRIES_PER_ROOM = 5
# Each try is background alone, and then with the warning.
_LEAD_S = 3
_BACKGROUND_RMS = 0.003
_BACKGROUND_SAMPLES = 25 * RATE_HZ
# The warning's level against the whole background, after the wall.
_SNR_DB = (-5, 15)
_LOOK_ALIKE_SNR_DB = (0, 30)
# A second alarm is up to this much quieter than the first.
_SECOND_ALARM_DB = 6
_LONGEST_CYCLE_S = 4
# A chirp's level is that of its loudest 100 ms.
_CHIRP_SAMPLES = RATE_HZ // 10
_CHIRP_PERIODS_S = (30, 60)
_HOUSEHOLD_SOUNDS_PER_S = 0.1
_QUIET_ROOM_RMS = 1e-4
_LONG_TONE_S = 60
_MUSICAL = ("object", "other", "jingle", "church_bells", "chirping_birds", "crickets", "music")
_DEVICES = ("alarm", "beep", "clock_tick", "doorbell", "microwave", "phone_ring")
_IRREGULAR = ("chirping_birds", "water_drops", "mouse_click", "clock_tick", "dishes")
# As (old, new) numbers of samples. The limits were set at 0.67, 0.83, 1, 1.2 and 1.5 times.
_SPEEDS = ((3, 4), (9, 10), (1, 1), (11, 10), (4, 3))
_LOOP_S = 17
# Looped, a shorter clip with one note or glide in it becomes a pulsing or sweeping alarm.
_SHORT_CLIP_S = 1.5
_N_SYNTHETIC = 60
_SYNTHETIC_S = 60
_IRREGULAR_S = 600
_N_IRREGULAR = 10

Maker = Callable[[np.random.Generator, float], np.ndarray]


class _Found(NamedTuple):
    label: str
    started_s: float
    onset_s: float
    offset_s: float


class _Listener:
    """A model's spectrum and patterns."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._spectrum = MelSpectrum(model.features)
        self._patterns = PatternMatcher(model, model.all_labels, np.zeros(len(model.labels)))

    def hear(self, samples: np.ndarray, loop_s: float = 0) -> list[_Found]:
        """With loop_s, the spectrum is repeated until it is that long."""
        frame_rate_hz = self._model.features.frame_rate_hz
        self._spectrum.reset()
        power = self._spectrum.push(samples[None])
        n_frames = max(power.shape[1], round(loop_s * frame_rate_hz))
        n_frames -= n_frames % self._model.step_frames
        decisions = self._patterns.push(np.resize(power, (1, n_frames, power.shape[2])))
        started: dict[str, int] = {}
        found = []
        for decision in np.concatenate([decisions, self._patterns.flush()]):
            label = self._model.all_labels[decision["label"]]
            if decision["is_end"]:
                frames = started[label], decision["onset"], decision["offset"]
                found.append(_Found(label, *(frame / frame_rate_hz for frame in frames)))
            else:
                started[label] = decision["decided"]
        return found


class _Home:
    """Rooms, and the sounds that go on in them."""

    def __init__(self, clips: Sequence[Clip], seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        rooms = read_labelled(clips, "rooms")
        chosen = np.linspace(0, len(rooms) - 1, _N_ROOMS).round().astype(int)
        self.rooms = [rooms[number] for number in chosen]
        self._backgrounds = read_labelled(clips, "roomtone", "ambience", "music")
        self._household = read_labelled(clips, "dishes", "door", "drawer", "footsteps", "laugh")

    def pick(self, choices: Sequence[np.ndarray]) -> np.ndarray:
        return choices[int(self.rng.integers(len(choices)))]

    def each_try(self) -> list[np.ndarray]:
        """The room of each."""
        return self.rooms * _TRIES_PER_ROOM

    def _background(self, n_samples: int) -> np.ndarray:
        """A long one is made of several clips, since a looped one repeats like a flat battery."""
        parts = []
        for _ in range(0, n_samples, _BACKGROUND_SAMPLES):
            part = np.resize(self.pick(self._backgrounds), min(n_samples, _BACKGROUND_SAMPLES))
            parts.append(_BACKGROUND_RMS / part.std() * part)
        return np.concatenate(parts)[:n_samples]

    def mix(self, sound: np.ndarray, snr_db: tuple[float, float] = _SNR_DB) -> np.ndarray:
        """Put a sound of unit RMS into a background, after the lead."""
        first = _LEAD_S * RATE_HZ
        samples = self._background(first + sound.size)
        samples[first:] += _BACKGROUND_RMS * 10 ** (self.rng.uniform(*snr_db) / 20) * sound
        return samples

    def scatter(self, choices: Sequence[np.ndarray], duration_s: float) -> np.ndarray:
        """Some of these sounds at random times, each 10 dB over the background."""
        n_sounds = round(duration_s * _HOUSEHOLD_SOUNDS_PER_S)
        picked = [self.pick(choices) for _ in range(n_sounds)]
        scaled = [_BACKGROUND_RMS * np.sqrt(10) / each.std() * each for each in picked]
        times_s = self.rng.uniform(0, duration_s, n_sounds).tolist()
        return sounds.scatter(duration_s, scaled, times_s)

    def with_chirps(self, times_s: Sequence[float], room: np.ndarray) -> np.ndarray:
        """Like chirps through a wall, among household sounds. Times count from after the lead."""
        chirp = np.pad(sounds.chirp(self.rng), (0, RATE_HZ))
        heard = sounds.through_a_wall(chirp, room)
        heard /= np.sqrt(np.mean(heard[:_CHIRP_SAMPLES] ** 2))
        samples = self.mix(sounds.scatter(times_s[-1] + 2, [heard] * len(times_s), times_s))
        return samples + self.scatter(self._household, samples.size / RATE_HZ)


def report(model: Model, data: Path, seed: int = 0) -> None:
    clips = read_clips(data)
    listener = _Listener(model)
    home = _Home(clips, seed)
    alarms = {clip.path.stem: clip.path for clip in clips if clip.label == "alarm"}
    _report_recall(listener, home, alarms)
    _report_long_events(listener, home)
    true_alarms = [alarms[name] for name in (*_T3_CYCLES_S, *_PULSING, *_HARSH)]
    others = [clip for clip in clips if clip.path not in true_alarms and clip.label != "rooms"]
    _report_false_alarms(listener, home, others, data / "validation")


def _looping(recordings: Sequence[np.ndarray]) -> Maker:
    def make(rng: np.random.Generator, duration_s: float) -> np.ndarray:
        return np.resize(recordings[int(rng.integers(len(recordings)))], int(duration_s * RATE_HZ))

    return make


def _two_cycles(samples: np.ndarray, cycle_s: float) -> np.ndarray:
    is_loud = np.abs(samples) > 0.5 * np.abs(samples).max()
    return samples[np.argmax(is_loud) :][: round(2 * cycle_s * RATE_HZ)]


def _alone(home: _Home, make: Maker) -> Iterator[np.ndarray]:
    for room in home.each_try():
        yield sounds.through_a_wall(make(home.rng, CONFIRM_S), room)


def _in_pairs(home: _Home, recordings: Sequence[np.ndarray], apart: int) -> Iterator[np.ndarray]:
    """Two recordings, this far apart in the list, from two rooms. Both are under way."""
    for number, room in enumerate(home.each_try()):
        heard = []
        for index, its_room in ((number, room), (number + apart, home.pick(home.rooms))):
            shift = home.rng.integers(_LONGEST_CYCLE_S * RATE_HZ)
            recording = np.roll(recordings[index % len(recordings)], shift)
            looped = np.resize(recording, int(CONFIRM_S * RATE_HZ))
            heard.append(sounds.through_a_wall(looped, its_room))
        both = heard[0] + 10 ** (-home.rng.uniform(0, _SECOND_ALARM_DB) / 20) * heard[1]
        yield both / both.std()


def _report_recall(listener: _Listener, home: _Home, alarms: dict[str, Path]) -> None:
    def read(*names: str) -> list[np.ndarray]:
        return [read_audio(alarms[name], RATE_HZ) for name in names]

    t3 = list(map(_two_cycles, read(*_T3_CYCLES_S), _T3_CYCLES_S.values()))
    signals = {
        "T3, three recordings": _alone(home, _looping(t3)),
        "T3 at 2.8 to 3.5 kHz": _alone(home, sounds.t3),
        "T3 at 1 to 2 kHz": _alone(home, partial(sounds.t3, pitches_hz=(1000, 2000))),
        "T3 at 520 Hz": _alone(home, partial(sounds.t3, pitches_hz=(500, 540))),
        "T3 from a buzzer": _alone(home, sounds.buzzer_t3),
        "Two recordings of T3, out of step": _in_pairs(home, t3, apart=1),
        "One recording of T3 twice, out of step": _in_pairs(home, t3, apart=0),
        "T4": _alone(home, sounds.t4),
        "Pulses, two recordings": _alone(home, _looping(read(*_PULSING))),
        "Pulses": _alone(home, sounds.pulses),
        "A sweep": _alone(home, sounds.sweep),
        "A harsh bell, two recordings": _alone(home, _looping(read(*_HARSH))),
        "A steady tone": _alone(home, sounds.steady_tone),
    }
    rows = []
    for name, tries in signals.items():
        delays_s: dict[str, list[float]] = {label: [] for label in _LABELS[:-1]}
        for sound in tries:
            found = listener.hear(home.mix(sound))
            for label, delays in delays_s.items():
                delays += [each.started_s - _LEAD_S for each in found if each.label == label][:1]
        rows.append([name, *map(_count_and_delay, delays_s.values())])
    title = f"Found within {CONFIRM_S:g} s, of {len(home.each_try())} tries, and the median delay"
    print_markdown(title, ["Signal", *delays_s], rows)


def _count_and_delay(delays_s: Sequence[float]) -> str:
    return f"{len(delays_s)}, {np.median(delays_s):.1f} s" if delays_s else "0"


def _report_long_events(listener: _Listener, home: _Home) -> None:
    n_chirping = 0
    for room in home.each_try():
        period_s = home.rng.uniform(*_CHIRP_PERIODS_S)
        found = listener.hear(home.with_chirps([0, period_s, 2 * period_s], room))
        n_chirping += any(each.label == "low_battery" for each in found)

    n_whole = 0
    for room in home.rooms:
        tone = np.pad(sounds.steady_tone(home.rng, _LONG_TONE_S), _LEAD_S * RATE_HZ)
        hiss = home.rng.normal(0, _QUIET_ROOM_RMS, tone.size)
        found = listener.hear(0.03 * sounds.through_a_wall(tone, room) + hiss)
        lengths_s = [each.offset_s - each.onset_s for each in found]
        n_whole += len(found) == 1 and abs(lengths_s[0] - _LONG_TONE_S) < 1
    rows = [
        ["A flat battery", "low_battery by the third chirp", n_chirping, len(home.each_try())],
        ["A tone of 60 s, in a quiet room", "One alarm of 59 to 61 s", n_whole, len(home.rooms)],
    ]
    print_markdown("Long events", ["Signal", "Wanted", "Right", "Tries"], rows)


def _at_speeds(recordings: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    for recording in recordings:
        for old, new in _SPEEDS:
            yield signal.resample_poly(recording, new, old)


def _synthetic(home: _Home, make: Maker) -> Iterator[np.ndarray]:
    """Every third is heard directly, and the others through a wall."""
    for number in range(_N_SYNTHETIC):
        sound = make(home.rng, _SYNTHETIC_S)
        if number % 3:
            sound = sounds.through_a_wall(sound, home.pick(home.rooms))
        yield home.mix(sound / sound.std(), _LOOK_ALIKE_SNR_DB)


def _irregular_beeps(home: _Home) -> Iterator[np.ndarray]:
    for _ in range(_N_IRREGULAR):
        times_s = np.cumsum(home.rng.uniform(5, 70, _IRREGULAR_S))
        yield home.with_chirps(times_s[times_s < _IRREGULAR_S].tolist(), home.pick(home.rooms))


def _irregular_sounds(home: _Home, recordings: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    for _ in range(_N_IRREGULAR):
        yield home.mix(home.scatter(recordings, _IRREGULAR_S) / _BACKGROUND_RMS, snr_db=(0, 10))


def _report_false_alarms(
    listener: _Listener, home: _Home, clips: Sequence[Clip], validation: Path
) -> None:
    def row(name: str, recordings: Iterable[np.ndarray], loop_s: float = 0) -> list[object]:
        hours = 0.0
        raised: Counter[str] = Counter()
        for samples in recordings:
            hours += max(samples.size / RATE_HZ, loop_s) / 3600
            raised.update(found.label for found in listener.hear(samples, loop_s))
        return [name, f"{hours:.1f}", *(raised[label] for label in _LABELS)]

    def read(paths: Iterable[Path]) -> Iterator[np.ndarray]:
        return (read_audio(path, RATE_HZ) for path in paths)

    musical = read_labelled(clips, *_MUSICAL)
    long = _at_speeds(each for each in musical if each.size >= _SHORT_CLIP_S * RATE_HZ)
    short = _at_speeds(each for each in musical if each.size < _SHORT_CLIP_S * RATE_HZ)
    devices = read_labelled(clips, *_DEVICES)
    echoing = (
        home.mix(sounds.through_a_wall(np.resize(each, _LOOP_S * RATE_HZ), room))
        for each in devices
        for room in home.rooms[::4]
    )
    irregular = read_labelled(clips, *_IRREGULAR)
    rows = [
        row("train/, but for its seven alarms above", read(clip.path for clip in clips)),
        row("validation/", read(find_audio(validation))),
        row("Objects, bells, birds, crickets and music, looped at five speeds", long, _LOOP_S),
        row(f"The same, for clips under {_SHORT_CLIP_S} s", short, _LOOP_S),
        row("Alarm clocks, phones and appliances, looped", devices, _LOOP_S),
        row("The same, through a wall", echoing),
        row("Morse", _synthetic(home, sounds.morse)),
        row("Wind chimes", _synthetic(home, sounds.wind_chimes)),
        row("Reversing trucks", _synthetic(home, sounds.reversing_truck)),
        row("Microwave reminders", _synthetic(home, sounds.microwave)),
        row("One beep at irregular times", _irregular_beeps(home)),
        row("Birds, drips and clicks at irregular times", _irregular_sounds(home, irregular)),
    ]
    print_markdown("Events raised by other sounds", ["Audio", "Hours", *_LABELS], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with clips.csv, train/ and validation/")
    parser.add_argument("--model", type=Path, help="default: the patterns of train/signals.py")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    model = load_model(arguments.model)
    if not arguments.model:
        model = replace(model, patterns=PATTERNS)
    report(model, arguments.data, arguments.seed)


if __name__ == "__main__":
    main()
