"""Marks five false alarms of one kind, retrains, and counts what is left on other recordings."""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from aedstream import load_model
from aedstream.daemon.near_misses import MARGIN_S
from aedstream.detector.sensitivity import EAGER_SENSITIVITY
from aedstream.labels.dataset import DENIAL, read_dataset
from aedstream.model.model import Model
from aedstream.sources.files import write_clip
from aedstream.text_tables import print_markdown
from aedstream.training.data.scenes import Mixer, SceneSpec
from aedstream.training.presets import train
from aedstream.training.settings import Teach
from train.corpus import LABELS, Clip, read_clips, split
from train.library import SPEC
from train.peer import RATE_HZ
from train.recordings import Recordings, detect_spans
from train.sound_maker import SoundMaker

# Each was recorded 14 times in one office, and no net has trained on them.
_SOURCES = ("clearthroat", "doorslam", "drawer", "keys", "pageturn")
_SCENE = SceneSpec(
    n_frames=6000,
    mean_gap_frames=250,
    target_share=0,
    overlap_share=0,
    snr_db=(12, 35),
    rough=False,
)
_N_MARKED = 5


def mix(clips: Sequence[Clip], rest: Sequence[Clip], seed: int) -> list[np.ndarray]:
    """Ten minutes of one source's clips, in held-out rooms and backgrounds."""
    maker = SoundMaker([*clips, *rest], seed, variety=False)
    sounds = list(maker.from_clips(clips[0].label, 60))
    backgrounds = [maker.background() for _ in range(20)]
    mixer = Mixer(sounds + backgrounds, LABELS, SPEC, by_label=False)
    rng = np.random.default_rng(seed)
    return [mixer.mix(rng, _SCENE).samples for _ in range(10)]


def count_events(model: Model, scenes: Sequence[np.ndarray]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for samples in scenes:
        spans = detect_spans(model, samples, sensitivity=EAGER_SENSITIVITY)
        counts.update(span.label for span in spans)
    return counts


def false_alarm_clips(
    model: Model, scenes: Sequence[np.ndarray], label: str
) -> Iterator[np.ndarray]:
    """Cut as the page would cut them."""
    for samples in scenes:
        for span in detect_spans(model, samples, sensitivity=EAGER_SENSITIVITY):
            if span.label == label:
                first = max(0, round(RATE_HZ * (span.onset_s - MARGIN_S)))
                last = round(RATE_HZ * (span.offset_s + MARGIN_S))
                yield samples[first:last]


def correct(model: Model, scenes: Sequence[np.ndarray], label: str) -> Model:
    """Mark a label's first false alarms, and retrain."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, DENIAL + label)
        folder.mkdir()
        marked = islice(false_alarm_clips(model, scenes, label), _N_MARKED)
        for number, samples in enumerate(marked):
            write_clip(folder / f"{number}.wav", samples, RATE_HZ)
        return train(read_dataset(Path(scratch)), Teach(), Path(scratch), base=model).model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with clips.csv, train/ and test/")
    data = parser.parse_args().data
    model = load_model()
    _, validation = split(read_clips(data))
    rest = [clip for clip in validation if clip.label not in _SOURCES]
    home = Recordings.read(data / "test" / "home")
    before = home.score(home.detect(model, sensitivity=EAGER_SENSITIVITY))
    rows = []
    for source in _SOURCES:
        clips = [clip for clip in validation if clip.label == source and "DCASE" in clip.dataset]
        seen = mix(clips[::2], rest, seed=0)
        unseen = mix(clips[1::2], rest, seed=1)
        counts = count_events(model, seen)
        if max(counts.values(), default=0) < _N_MARKED:
            continue
        label, _ = counts.most_common(1)[0]
        corrected = correct(model, seen, label)
        after = home.score(home.detect(corrected, sensitivity=EAGER_SENSITIVITY))
        false_before = count_events(model, unseen)[label]
        false_after = count_events(corrected, unseen)[label]
        found_before = before["labels"][label]["matched_events"]
        found_after = after["labels"][label]["matched_events"]
        rows.append(
            [
                f"{source} as {label}",
                f"{false_before} to {false_after}",
                f"{before['event_recall']:.3f} to {after['event_recall']:.3f}",
                f"{found_before} to {found_after}",
            ]
        )
    headings = ["Mistake", "On other recordings", "Recall on home", "That label's events found"]
    print_markdown(f"Five marked, at sensitivity {EAGER_SENSITIVITY}", headings, rows)


if __name__ == "__main__":
    main()
