"""Marks five false alarms of one kind, retrains, and counts what is left on other recordings."""

import argparse
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from aedstream import load_model
from aedstream.labels.dataset import DENIAL, read_dataset
from aedstream.model.model import Model
from aedstream.sources.files import write_clip
from aedstream.training.data.scenes import Mixer, SceneSpec
from aedstream.training.presets import train
from aedstream.training.settings import Teach
from aedstream.web.corrections import MARGIN_S
from train.bank import SPEC, BankMaker
from train.corpus import LABELS, Clip, read_clips, split
from train.peer import RATE_HZ
from train.recordings import Recordings, hear
from train.report import table

from .scenes import EAGER

# Each is one office's own, recorded 14 times, and no net has trained on them.
_SOURCES = ("clearthroat", "doorslam", "drawer", "keys", "pageturn", "phone_ring")
_PLAN = SceneSpec(6000, 250, target_share=0, overlap_share=0, snr_db=(12, 35), rough=False)
_N_MARKED = 5


def mix(clips: Sequence[Clip], rest: Sequence[Clip], seed: int) -> list[np.ndarray]:
    """Ten minutes of one source's clips, in held-out rooms and backgrounds."""
    maker, rng = BankMaker([*clips, *rest], seed, variety=False), np.random.default_rng(seed)
    sounds = [maker.sound(clips[0].label) for _ in range(60)]
    mixer = Mixer([*sounds, *(maker.background() for _ in range(20))], LABELS, SPEC)
    return [mixer.mix(rng, _PLAN).samples for _ in range(10)]


def count(model: Model, scenes: Sequence[np.ndarray]) -> Counter[str]:
    return Counter(span.label for own in scenes for span in hear(model, own, sensitivity=EAGER))


def mark(model: Model, scenes: Sequence[np.ndarray], label: str, folder: Path) -> None:
    """Save the first false alarms, as the page would."""
    folder.mkdir()
    found = ((own, span) for own in scenes for span in hear(model, own, sensitivity=EAGER))
    for number, (samples, span) in enumerate(
        [pair for pair in found if pair[1].label == label][:_N_MARKED]
    ):
        first, last = (
            round(RATE_HZ * t) for t in (span.onset_s - MARGIN_S, span.offset_s + MARGIN_S)
        )
        write_clip(folder / f"{number}.wav", samples[max(0, first) : last], RATE_HZ)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with clips.csv, train/ and test/")
    data = parser.parse_args().data
    model, validation = load_model(), split(read_clips(data))[1]
    rest = [clip for clip in validation if clip.label not in _SOURCES]
    home, rows = Recordings.read(data / "test" / "home"), []
    before = home.score(home.hear(model, sensitivity=EAGER))
    for source in _SOURCES:
        clips = [clip for clip in validation if clip.label == source and "DCASE" in clip.dataset]
        seen, unseen = mix(clips[::2], rest, 0), mix(clips[1::2], rest, 1)
        ((label, n_heard),) = count(model, seen).most_common(1) or [("", 0)]
        if n_heard < _N_MARKED:
            continue
        with TemporaryDirectory() as folder:
            mark(model, seen, label, Path(folder, DENIAL + label))
            new = train(read_dataset(Path(folder)), Teach(), Path(folder), base=model).model
        after = home.score(home.hear(new, sensitivity=EAGER))
        recalls = (f"{figures['event_recall']:.3f}" for figures in (before, after))
        own = (str(figures["labels"][label]["matched_events"]) for figures in (before, after))
        counts = (str(count(each, unseen)[label]) for each in (model, new))
        rows.append([f"{source} as {label}", *map(" to ".join, (counts, recalls, own))])
    headings = ["Mistake", "On other recordings", "Recall on home", "That label's events found"]
    table(f"Five marked, at sensitivity {EAGER}", headings, rows)


if __name__ == "__main__":
    main()
