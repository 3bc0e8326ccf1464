"""Teaches each of many fixed sounds from one recording, and listens for it in other rooms.

DATA has train/, whose clips and rooms are used, and the folders of negatives. Each sound is taught
as `aedstream train` teaches it, and whatever that chooses, forests too, is what is scored.
"""

import argparse
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from scipy import signal

from aedstream import Detector, Event, load_model
from aedstream.detector.detector import finished
from aedstream.labels.dataset import Recording
from aedstream.labels.energy import find_sounding, hop_power
from aedstream.model.model import Model
from aedstream.sources.files import find_audio, read_audio, write_clip
from aedstream.sources.synthesis import coloured_noise
from aedstream.text_tables import print_markdown
from aedstream.training.presets import train
from aedstream.training.settings import Teach
from aedstream.training.teach.merge import add_templates, templates_alone
from train.intervals import share
from train.peer import RATE_HZ

from .field import NEGATIVES, read_padded

# From each kind of sound to its folders under train/.
_KINDS = {
    "doorbells": ("sounds/doorbell",),
    "telephones": ("sounds/phone_ring", "office/phone"),
    "alarms": ("sounds/alarm", "sounds/appliance_beep"),
    "jingles": ("sounds/jingle",),
}
_MAX_SOUNDS_OF_KIND = 36
_LENGTH_RANGE_S = (0.7, 6)
_HOP_SAMPLES = 160
_ROOM_TONE_DB = -30
_WALL = signal.butter(2, 500, fs=RATE_HZ, output="sos")
_N_SPEECH_CLIPS = 80
# Speech is one voice or chatter, equally often.
_N_VOICES = (1, 4)
_N_TIMED_TEMPLATES = 20
_STEP_SAMPLES = 640


class Condition(NamedTuple):
    """speech_db is the level of any speech, over that of the sound at the microphone."""

    speech_db: float | None = 0
    speed: float = 1
    has_wall: bool = False
    is_8_khz: bool = False
    is_cut_short: bool = False


_UNDER_SPEECH = "Speech at 0 dB"
_QUIET = "Quiet"
_CONDITIONS = {
    _QUIET: Condition(None),
    _UNDER_SPEECH: Condition(),
    "At -10 dB": Condition(10),
    "Wall, quiet": Condition(None, has_wall=True),
    "Wall": Condition(has_wall=True),
    "8 kHz": Condition(is_8_khz=True),
    "2% slow": Condition(speed=0.98),
    "2% fast": Condition(speed=1.02),
    "Cut short": Condition(is_cut_short=True),
    # Another chime of the same make. It should not be found.
    "A semitone up": Condition(None, speed=2 ** (1 / 12)),
}


class Sound(NamedTuple):
    """room is the index of the one in which it was taught."""

    kind: str
    wave: np.ndarray
    room: int
    model: Model

    @property
    def label(self) -> str:
        return self.model.labels[0]


class Home:
    """Plays a sound in a room, with a second before and after it."""

    def __init__(self, data: Path, rng: np.random.Generator) -> None:
        self.rng = rng
        responses = [read_audio(path, RATE_HZ) for path in find_audio(data / "train/rooms")]
        # Without the time of flight, so that onsets are known.
        self.rooms = [each[max(0, np.abs(each).argmax() - 16) :] for each in responses]
        paths = list(find_audio(data / "train/sounds/speech"))
        clips = [read_audio(path, RATE_HZ) for path in paths[:: len(paths) // _N_SPEECH_CLIPS]]
        self._speech = np.concatenate([clip / clip.std() for clip in clips])

    def another_room(self, room: int) -> int:
        return (room + int(self.rng.integers(1, len(self.rooms)))) % len(self.rooms)

    def speech(self, n_samples: int) -> np.ndarray:
        firsts = self.rng.integers(self._speech.size - n_samples, size=self.rng.choice(_N_VOICES))
        voices = sum(self._speech[first : first + n_samples] for first in firsts)
        room = self.rooms[self.rng.integers(len(self.rooms))]
        heard = signal.oaconvolve(voices, room)[:n_samples]
        return heard / heard.std()

    def play(self, wave: np.ndarray, room: int, condition: Condition) -> tuple[np.ndarray, float]:
        """Return what is heard, and the sound's onset in seconds."""
        wave = signal.resample_poly(wave, 500, round(500 * condition.speed))
        if condition.is_cut_short:
            wave = wave[: max(RATE_HZ, wave.size // 2)]
        n_before = RATE_HZ + int(self.rng.integers(_STEP_SAMPLES))
        wave = np.pad(wave, (n_before, RATE_HZ))
        wave = signal.oaconvolve(wave, self.rooms[room])[: wave.size]
        if condition.has_wall:
            wave = signal.sosfilt(_WALL, wave)
        if condition.is_8_khz:
            wave = _through_8_khz(wave)
        is_sounding = find_sounding(wave, _HOP_SAMPLES, steady=True)
        wave /= np.sqrt(hop_power(wave, _HOP_SAMPLES)[is_sounding].mean())
        noise = 10 ** (_ROOM_TONE_DB / 20) * coloured_noise(self.rng, wave.size, 1)
        if condition.speech_db is not None:
            noise += 10 ** (condition.speech_db / 20) * self.speech(wave.size)
        if condition.is_8_khz:
            noise = _through_8_khz(noise)
        return (0.02 * (wave + noise)).astype(np.float32), n_before / RATE_HZ


def _through_8_khz(wave: np.ndarray) -> np.ndarray:
    return signal.resample_poly(signal.resample_poly(wave, 1, 2), 2, 1)[: wave.size]


def _read_sounds(data: Path) -> Iterator[tuple[str, str, np.ndarray]]:
    """Yield each one's kind, name and trimmed samples."""
    shortest_s, longest_s = _LENGTH_RANGE_S
    for kind, folders in _KINDS.items():
        paths = [path for folder in folders for path in find_audio(data / "train" / folder)]
        for path in paths[:: -(-len(paths) // _MAX_SOUNDS_OF_KIND)]:
            wave = read_audio(path, RATE_HZ)
            hops = np.flatnonzero(find_sounding(wave, _HOP_SAMPLES, steady=True))
            wave = wave[hops[0] * _HOP_SAMPLES : (hops[-1] + 1) * _HOP_SAMPLES]
            if wave.size >= shortest_s * RATE_HZ:
                yield kind, f"{path.parent.name}-{path.stem}", wave[: int(longest_s * RATE_HZ)]


def _teach(home: Home, kind: str, name: str, wave: np.ndarray) -> Sound:
    room = int(home.rng.integers(len(home.rooms)))
    recording, _ = home.play(wave, room, _CONDITIONS[_QUIET])
    with TemporaryDirectory() as folder:
        path = Path(folder, "take.wav")
        write_clip(path, recording, RATE_HZ)
        model = train([Recording(path, label=name)], Teach(), Path(folder)).model
    return Sound(kind, wave, room, model)


def _events(detector: Detector, samples: np.ndarray) -> list[Event]:
    detector.rewind()
    return detector.push(samples) + detector.flush()


def _timing(events: Sequence[Event], onset_s: float, length_s: float) -> list[float]:
    """Alert delay, onset error, offset error, and 1 if it was one event. The length has no echo."""
    ends = finished(events)
    offset_s = max(end.offset or 0 for end in ends)
    errors_s = abs(ends[0].onset - onset_s), abs(offset_s - onset_s - length_s)
    return [events[0].decided - onset_s, *errors_s, len(ends) == 1]


def _report_recall(home: Home, sounds: Sequence[Sound], n_trials: int) -> None:
    # Both are by (kind, condition).
    n_found: Counter[tuple[str, str]] = Counter()
    n_played: Counter[tuple[str, str]] = Counter()
    # From condition, to the timing of each playing that was found.
    timings = defaultdict(list)
    for sound in sounds:
        detector = Detector(sound.model)
        for name, condition in _CONDITIONS.items():
            for _ in range(n_trials):
                samples, onset_s = home.play(sound.wave, home.another_room(sound.room), condition)
                events = _events(detector, samples)
                for kind in (sound.kind, "all"):
                    n_played[kind, name] += 1
                    n_found[kind, name] += bool(events)
                if events and name in (_QUIET, _UNDER_SPEECH):
                    timings[name].append(_timing(events, onset_s, sound.wave.size / RATE_HZ))
    rows = []
    for name in _CONDITIONS:
        recalls = [n_found[kind, name] / n_played[kind, name] for kind in _KINDS]
        rows.append([name, *recalls, share(n_found["all", name], n_played["all", name])])
    print_markdown("Recall in another room", ["Condition", *_KINDS, "all"], rows)
    rows = []
    for name, found in timings.items():
        *times_s, is_whole = np.array(found).T
        rows.append([name, *np.median(times_s, axis=1), is_whole.mean()])
    columns = ["Condition", "Alert delay, s", "Onset error, s", "Offset error, s", "As one event"]
    print_markdown("Median times", columns, rows)


def _false_alarm_row(
    name: str, clips: Sequence[np.ndarray], hours: float, models: Sequence[Model]
) -> list[object]:
    counts: Counter[str] = Counter()
    for model in models:
        detector = Detector(model)
        counts.update(end.label for clip in clips for end in finished(_events(detector, clip)))
    labels = [label for model in models for label in model.labels]
    worst = ", ".join(f"{label} {count}" for label, count in counts.most_common(3))
    n_clean = sum(not counts[label] for label in labels)
    per_hour = counts.total() / hours / len(labels)
    return [name, 60 * hours, counts.total(), per_hour, f"{n_clean} of {len(labels)}", worst]


def _report_false_alarms(
    data: Path, folders: Sequence[str], together: Model, with_forests: Sequence[Model]
) -> None:
    """together has every label that got templates alone."""
    rows = []
    for folder in folders:
        clips, hours = read_padded(data / folder)
        name = f"{folder}/{NEGATIVES}"
        rows.append(_false_alarm_row(name, clips[NEGATIVES], hours, [together]))
        if with_forests:
            name += ", labels with forests"
            rows.append(_false_alarm_row(name, clips[NEGATIVES], hours, with_forests))
    for folder in ("train/sounds/church_bells", "train/background/music"):
        waves = [read_audio(path, RATE_HZ) for path in find_audio(data / folder)]
        hours = sum(wave.size for wave in waves) / RATE_HZ / 3600
        rows.append(_false_alarm_row(folder, waves, hours, [together]))
    columns = ["Audio", "Minutes", "In all", "An hour, a label", "Labels with none", "Most"]
    print_markdown("False alarms", columns, rows)


def _paced_us(
    pushes: Mapping[str, Callable[[np.ndarray], object]], samples: np.ndarray
) -> dict[str, float]:
    """Each detector's median CPU time for a step. They take turns, each after a step's sleep."""
    costs_s = defaultdict(list)
    for step in samples[: samples.size // _STEP_SAMPLES * _STEP_SAMPLES].reshape(-1, _STEP_SAMPLES):
        for name, push in pushes.items():
            time.sleep(_STEP_SAMPLES / RATE_HZ)
            began_s = time.thread_time()
            push(step)
            costs_s[name].append(time.thread_time() - began_s)
    return {name: 1e6 * float(np.median(costs)) for name, costs in costs_s.items()}


def _report_cost(home: Home, model: Model, seconds: int) -> None:
    built_in = load_model()
    chosen = np.linspace(0, len(model.templates) - 1, _N_TIMED_TEMPLATES, dtype=int)
    with_templates = add_templates(built_in, [model.templates[number] for number in chosen])
    n_samples = seconds * RATE_HZ
    room_tone = 0.001 * coloured_noise(home.rng, n_samples, 1)
    rows = []
    for name, samples in (("Room tone", room_tone), ("Speech", 0.02 * home.speech(n_samples))):
        detectors = {"without": Detector(built_in), "with": Detector(with_templates)}
        pushes = {key: detector.warm_up().push for key, detector in detectors.items()}
        costs_us = _paced_us(pushes, samples.astype(np.float32))
        added = costs_us["with"] / costs_us["without"] - 1
        rows.append([name, costs_us["without"], costs_us["with"], f"{added:.0%}"])
    columns = ["Audio", "Built-in model", f"With {_N_TIMED_TEMPLATES} templates", "Added"]
    print_markdown("Microseconds of CPU in Detector.push, a live step", columns, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument(
        "--negatives", nargs="+", default=["validation"], help="folders of DATA that hold a none/"
    )
    parser.add_argument("--trials", type=int, default=2, help="for each sound and condition")
    parser.add_argument("--seconds", type=int, default=20, help="of each timed stream")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    home = Home(arguments.data, np.random.default_rng(arguments.seed))
    sounds = [_teach(home, *each) for each in _read_sounds(arguments.data)]
    alone = [sound for sound in sounds if sound.model.template_labels]
    rows = []
    for kind in _KINDS:
        models = [sound.model for sound in sounds if sound.kind == kind]
        n_alone = sum(bool(model.template_labels) for model in models)
        n_forests = sum(not model.templates for model in models)
        rows.append([kind, n_alone, len(models) - n_alone - n_forests, n_forests])
    print_markdown("What training chose", ["Sounds", "Template", "Both", "Forests"], rows)
    _report_recall(home, sounds, arguments.trials)
    templates = [template for sound in alone for template in sound.model.templates]
    together = templates_alone(load_model(), templates)
    with_forests = [sound.model for sound in sounds if not sound.model.template_labels]
    _report_false_alarms(arguments.data, arguments.negatives, together, with_forests)
    _report_cost(home, together, arguments.seconds)


if __name__ == "__main__":
    main()
