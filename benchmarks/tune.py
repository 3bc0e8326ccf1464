"""Tunes on half of a room's audio, and counts the false alarms in the other half."""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from aedstream import load_model
from aedstream.labels.dataset import Recording, read_dataset
from aedstream.sources.files import find_audio
from aedstream.text_tables import print_markdown
from aedstream.training.home.tune.candidates import PRESENT, Candidates
from aedstream.training.home.tune.outcome import Outcome, tune
from aedstream.training.home.tune.tally import Tally
from train.corpus import Clip, read_clips, split

from .homes import Home, cut_take


class Room(NamedTuple):
    """Its sounds are held-out clips with these labels, none of which the model should name."""

    labels: tuple[str, ...]
    mean_gap_s: float
    snr_db: tuple[float, float]


_BEDROOM = ("breathing", "clock_tick", "door", "door_wood_creaks", "drawer", "keys", "pageturn")
_OUTDOORS = ("airplane", "car_horn", "chirping_birds", "crow", "engine", "train", "wind")
_KITCHEN = ("can_opening", "dishes", "doorslam", "drawer", "drinking_sipping", "keys", "microwave")
_CHORES = ("pouring_water", "vacuum_cleaner", "washing_machine", "washing_up", "water_drops")
ROOMS = {
    "Quiet bedroom": Room((*_BEDROOM, *_OUTDOORS), 120, (3, 18)),
    "Living room": Room((*_BEDROOM, *_OUTDOORS, *_KITCHEN, "object"), 20, (5, 30)),
    "Beside a kitchen": Room((*_KITCHEN, *_CHORES), 4, (10, 35)),
}
_WANTED_PER_DAY = (24, 100)
# Its halves last 24 minutes, in which these are 4 and 8 false alarms.
_WANTED_IN_DENSE_NOISE = (240, 480)
# The constants were chosen on seeds from 100 up.
_SEEDS = range(2)
_HOURS_IN_A_HALF = 4
_FILE_S = 1200
# About the length of a sound, with its echo.
_TAKE_S = 2.5


def record_half(
    room: Room, home: Home, clips: Sequence[Clip], rng: np.random.Generator, path: Path
) -> Iterator[Recording]:
    """Yield the same path again and again, with new audio each time."""
    by_label = [[clip for clip in clips if clip.label == label] for label in room.labels]
    n_takes = round(_FILE_S / (room.mean_gap_s + _TAKE_S))
    for _ in range(_HOURS_IN_A_HALF * 3600 // _FILE_S):
        of_labels = [by_label[i] for i in rng.integers(len(by_label), size=n_takes)]
        takes = [cut_take(rng, each[rng.integers(len(each))]) for each in of_labels]
        home.record(path, takes, gap_s=(0, 2 * room.mean_gap_s), snr_db=room.snr_db)
        yield Recording(path)


def tally_of(candidates: Candidates, recordings: Iterable[Recording]) -> Tally:
    tally = Tally(candidates)
    for recording in recordings:
        tally.add(recording, on_progress=lambda _: None)
    return tally


def real_halves(folder: Path) -> tuple[list[Recording], list[Recording]]:
    """Every other file."""
    recordings = [Recording(path) for path in find_audio(folder)]
    return recordings[::2], recordings[1::2]


def _recall(labelled: Tally, trials: np.ndarray | int) -> float:
    n_found = labelled.n_found[trials, np.arange(labelled.n_true.size)]
    return float(n_found.sum() / labelled.n_true.sum())


def _row(
    candidates: Candidates, halves: Sequence[tuple[Tally, Tally]], labelled: Tally, wanted: float
) -> list[object]:
    """halves holds the audio to tune on and the audio to count in, for each draw of a room."""
    n_default = n_kept = n_tuned = 0
    ratios = []
    recalls = []
    foretold = []
    for given, other in halves:
        outcome = tune(candidates, given, wanted)
        n_false = other.n_false[outcome.trials, np.arange(outcome.trials.size)]
        is_kept = outcome.trials == PRESENT
        n_default += other.n_false[PRESENT].sum()
        n_kept += n_false[is_kept].sum()
        n_tuned += n_false[~is_kept].sum()
        ratios.append(f"{n_false.sum() / other.days / wanted:.1f}")
        recalls.append(_recall(labelled, outcome.trials))
        foretold.append(_foretold_recall(labelled, outcome))
    days = sum(other.days for _, other in halves)
    per_day = [float(count / days) for count in (n_default, n_kept + n_tuned, n_kept)]
    return [wanted, *per_day, ", ".join(ratios), float(np.mean(recalls)), float(np.mean(foretold))]


def _foretold_recall(labelled: Tally, outcome: Outcome) -> float:
    """The default's recall, changed as the report says for a user without labels."""
    n_found = 0.0
    for label in outcome.labels:
        index = outcome.model.all_labels.index(label.label)
        n_found += labelled.n_found[PRESENT, index] * label.usual_recall_ratio
    return n_found / labelled.n_true.sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with clips.csv, train/ and test/")
    data = parser.parse_args().data
    _, held_out = split(read_clips(data))
    candidates = Candidates(load_model())
    labelled = tally_of(candidates, read_dataset(data / "test" / "home"))

    rows = []
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "room.wav")
        for name, room in ROOMS.items():
            halves = []
            for seed in _SEEDS:
                rng = np.random.default_rng(seed)
                home = Home(held_out, rng)
                first = tally_of(candidates, record_half(room, home, held_out, rng, path))
                second = tally_of(candidates, record_half(room, home, held_out, rng, path))
                halves += [(first, second), (second, first)]
            for wanted in _WANTED_PER_DAY:
                rows.append([name, *_row(candidates, halves, labelled, wanted)])
    first, second = (tally_of(candidates, half) for half in real_halves(data / "test/field/none"))
    for wanted in _WANTED_IN_DENSE_NOISE:
        row = _row(candidates, [(first, second), (second, first)], labelled, wanted)
        rows.append(["Real kitchens and streets", *row])

    headings = ["Room", "Wanted a day", "Default", "Tuned", "Of those, never tuned"]
    headings += ["Tuned over wanted, each half", "Recall", "Recall as foretold"]
    print_markdown(
        f"tune: the default's recall is {_recall(labelled, PRESENT):.2f}", headings, rows
    )


if __name__ == "__main__":
    main()
