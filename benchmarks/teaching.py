"""Teaching from five clips of each label that no net has heard, beside YAMNet's embeddings."""

import argparse
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.linear_model import LogisticRegression

from aedstream import load_model
from aedstream.labels.dataset import read_dataset
from aedstream.labels.energy import GAP_FRAMES, find_spans
from aedstream.labels.spans import Span
from aedstream.model.model import Model
from aedstream.sources.files import read_audio, write_clip
from aedstream.training.data.audio import gather
from aedstream.training.data.augment import AugmentedSounds
from aedstream.training.data.scenes import Mixer, Scene, SceneSpec
from aedstream.training.data.sounds import Sound
from train.bank import SPEC, BankMaker
from train.corpus import UNTAUGHT, Clip, read_clips, split
from train.peer import RATE_HZ
from train.recordings import Recordings, hear
from train.report import hourly, table
from train.teacher import WINDOW_SAMPLES, Yamnet

from . import field

_N_CLIPS, _HOP_S = 5, 0.1
# The best for event F on three other draws.
_EAGER = 0.7
_TEST = SceneSpec(6000, 200, target_share=0.6, overlap_share=0.1, snr_db=(5, 25), rough=False)
_PEER_LESSON = SceneSpec(3000, 100, target_share=0.6, overlap_share=0.1, snr_db=(3, 32))


def draw_clips(clips: Sequence[Clip], rng: np.random.Generator, folder: Path) -> list[Clip]:
    """Link five recordings of each label into folder, and return the other recordings' clips."""
    others = []
    for label in UNTAUGHT:
        own = [clips[i] for i in rng.permutation(len(clips)) if clips[i].label == label]
        chosen = list({clip.group: clip for clip in own}.values())[:_N_CLIPS]
        (folder / label).mkdir(parents=True)
        for clip in chosen:
            (folder / label / clip.path.name).symlink_to(clip.path.resolve())
        others += [clip for clip in own if clip.group not in {c.group for c in chosen}]
    return others


def mix_scenes(
    others: Sequence[Clip], rest: Sequence[Clip], distractors: Sequence[Sound], seed: int, n: int
) -> Recordings:
    maker = BankMaker(
        [*others, *(clip for clip in rest if clip.label == "rooms")], seed, variety=False
    )
    sounds = [maker.sound(label) for label in UNTAUGHT for _ in range(50)]
    rng, mixer = np.random.default_rng(seed), Mixer([*sounds, *distractors], UNTAUGHT, SPEC)
    scenes = {Path(str(i)): mixer.mix(rng, _TEST) for i in range(n)}
    reference = {
        name: [
            Span(onset_s, offset_s, label)
            for label, marks in zip(UNTAUGHT, scene.sounding.T, strict=True)
            for onset_s, offset_s in (find_spans(marks, GAP_FRAMES) / SPEC.frame_rate_hz).tolist()
        ]
        for name, scene in scenes.items()
    }
    return Recordings(reference, {name: scene.samples for name, scene in scenes.items()})


def run_train(folder: Path) -> tuple[Model, float]:
    began = time.perf_counter()
    command = [sys.executable, "-m", "aedstream", "train", str(folder), "-o", f"{folder}.aed"]
    subprocess.run(command, check=True, capture_output=True)
    return load_model(f"{folder}.aed"), time.perf_counter() - began


def embed(yamnet: Yamnet, samples: np.ndarray, hop: int) -> np.ndarray:
    padded, rows = np.pad(samples, (WINDOW_SAMPLES - hop, 0)), []
    for at in range(0, padded.size - WINDOW_SAMPLES + 1, hop):
        yamnet.scores(padded[at : at + WINDOW_SAMPLES])
        rows.append(yamnet.lesson()[:1024])
    return np.array(rows, np.float32)


def fit_peer(
    yamnet: Yamnet, folder: Path, everyday: Sequence[Sound], seed: int
) -> LogisticRegression:
    """It gets our augmentation, and negatives from the clips that our own bank was made from."""
    rng = np.random.default_rng(seed)
    bank = AugmentedSounds(gather(read_dataset(folder), SPEC, seed), rng, 100)
    own = [sound for sound in bank.mixer().sounds if sound.label in UNTAUGHT]
    mixer = Mixer([*own, *everyday], UNTAUGHT, SPEC)
    scenes: list[Scene] = [mixer.mix(rng, _PEER_LESSON) for _ in range(60)]
    rows = np.concatenate([embed(yamnet, scene.samples, RATE_HZ // 2) for scene in scenes])
    # A window takes the label that sounds longest in its later half.
    hops = np.concatenate([s.sounding.reshape(-1, 50, len(UNTAUGHT)).sum(1) for s in scenes])
    answers = np.where(hops.max(axis=1) >= 3, hops.argmax(axis=1), len(UNTAUGHT))
    return LogisticRegression(C=0.1, max_iter=300).fit(rows, answers)


def time_teaching(clips: Sequence[Clip], folder: Path) -> float:
    """Five labels, each with five clips of 20 s."""
    for label in UNTAUGHT:
        own = [read_audio(clip.path, RATE_HZ) for clip in clips if clip.label == label]
        (folder / label).mkdir(parents=True)
        for i in range(_N_CLIPS):
            write_clip(folder / label / f"{i}.wav", np.concatenate(own[4 * i : 4 * i + 4]), RATE_HZ)
    return run_train(folder)[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with clips.csv, train/ and test/")
    parser.add_argument("yamnet", type=Path, help="the folder with yamnet.tflite and classes.json")
    arguments = parser.parse_args()
    yamnet, (training, validation) = Yamnet(arguments.yamnet), split(read_clips(arguments.data))
    rest = [clip for clip in validation if clip.label not in UNTAUGHT]
    distractors = BankMaker(rest, 0, variety=False).make(25)
    everyday = BankMaker(training, 0, variety=False).make(25)
    clips, hours = field.read_padded(arguments.data / "test" / "field")
    rows: list[list[object]] = []
    errors = []
    with TemporaryDirectory() as scratch:
        for seed in range(5):
            folder = Path(scratch, str(seed))
            others = draw_clips(validation, np.random.default_rng(seed), folder)
            scenes, (model, _) = mix_scenes(others, rest, distractors, seed, 12), run_train(folder)
            head, hop = fit_peer(yamnet, folder, everyday, seed), round(_HOP_S * RATE_HZ)
            scores = {
                name: head.predict_proba(embed(yamnet, samples, hop))[:, :-1]
                for name, samples in scenes.audio.items()
            }
            found = (
                scenes.hear(model),
                scenes.hear(model, sensitivity=_EAGER),
                scenes.best_threshold(scores, UNTAUGHT, _HOP_S),
            )
            errors.append([1 - scenes.score(spans)["event_f"] for spans in found])
            false = [span.label for clip in clips["none"] for span in hear(model, clip)]
            more = sum(len(hear(model, clip, sensitivity=_EAGER)) for clip in clips["none"])
            n_events = sum(map(len, scenes.reference.values()))
            rows.append(
                [
                    seed,
                    n_events,
                    *errors[-1],
                    hourly(len(false), hours),
                    dict(Counter(false)),
                    more / hours,
                ]
            )
        seconds = time_teaching(validation, Path(scratch, "long"))
    ours, eager, theirs = np.mean(errors, axis=0).tolist()
    rows.append(["Mean", None, ours, eager, theirs, None, None, None])
    headings = [
        "Draw",
        "Events",
        "1 - F, default",
        f"At {_EAGER}",
        "1 - F, YAMNet",
        "False alarms an hour",
        "Labels",
        f"At {_EAGER}",
    ]
    table(
        f"Five clips a label: {ours / theirs:.2f} and {eager / theirs:.2f} of YAMNet's error",
        headings,
        rows,
    )
    print(f"\nFive labels from five 20 s clips each: {seconds:.1f} s, start-up included")


if __name__ == "__main__":
    main()
