"""Teaching from five clips of each label that no net has trained on, beside YAMNet's embeddings."""

import argparse
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from aedstream.detector.detector import Detector, finished
from aedstream.detector.sensitivity import DEFAULT_SENSITIVITY
from aedstream.labels.dataset import read_dataset
from aedstream.labels.energy import GAP_FRAMES, find_spans
from aedstream.labels.spans import Span
from aedstream.model.model import Model
from aedstream.sources.files import write_clip
from aedstream.text_tables import print_markdown
from aedstream.training.data.audio import gather
from aedstream.training.data.augment import AugmentedSounds
from aedstream.training.data.scenes import Mixer, Scene, SceneSpec
from aedstream.training.data.sounds import Sound
from aedstream.training.fit.report import Interval, LabelReport, Trained
from aedstream.training.presets import train
from aedstream.training.settings import Teach
from train.corpus import UNTAUGHT, Clip, read_clips, split
from train.intervals import hourly, share
from train.library import SPEC
from train.peer import RATE_HZ, windows
from train.recordings import Found, Recordings
from train.sound_maker import SoundMaker
from train.validation import HOME_SCENE
from train.yamnet import EMBEDDING_SIZE, Yamnet

from . import field
from .audio import read_labelled

_N_CLIPS = 5
_N_DRAWS = 5
# What the docs suggest for a label that is missed too often.
_EAGER_SENSITIVITY = 0.7
_N_TEST_SCENES = 12
_N_PEER_SCENES = 60
_PEER_SCENE = SceneSpec(
    n_frames=3000, mean_gap_frames=100, target_share=0.6, overlap_share=0.1, snr_db=(3, 32)
)
_PEER_TRAINING_HOP_S = 0.5
_PEER_TEST_HOP_S = 0.1
# A window in which no label sounds for this long is a negative.
_MIN_SOUNDING_FRAMES = 3


class Errors(NamedTuple):
    """Each is 1 - event F."""

    default: float
    eager: float
    peer: float


class Outcome(NamedTuple):
    """What training said of one label, and what was then measured."""

    report: LabelReport
    recall: float
    false_alarms_per_hour: float

    @property
    def interval(self) -> Interval:
        assert self.report.false_alarms_per_hour
        return self.report.false_alarms_per_hour

    @property
    def is_held(self) -> bool:
        return self.interval.low <= self.false_alarms_per_hour <= self.interval.high


def draw_clips(clips: Sequence[Clip], rng: np.random.Generator, folder: Path) -> list[Clip]:
    """Link five recordings of each label into folder, and return the other recordings' clips."""
    others = []
    for label in UNTAUGHT:
        shuffled = [clips[i] for i in rng.permutation(len(clips)) if clips[i].label == label]
        one_per_group = {clip.group: clip for clip in shuffled}
        chosen_groups = list(one_per_group)[:_N_CLIPS]
        (folder / label).mkdir(parents=True)
        for group in chosen_groups:
            path = one_per_group[group].path
            (folder / label / path.name).symlink_to(path.resolve())
        others += [clip for clip in shuffled if clip.group not in chosen_groups]
    return others


def true_spans(scene: Scene) -> list[Span]:
    spans = []
    for label, sounding in zip(UNTAUGHT, scene.sounding.T, strict=True):
        times_s = find_spans(sounding, GAP_FRAMES) / SPEC.frame_rate_hz
        spans += [Span(onset_s, offset_s, label) for onset_s, offset_s in times_s.tolist()]
    return spans


def make_distractors(clips: Sequence[Clip]) -> list[Sound]:
    """With backgrounds."""
    return list(SoundMaker(clips, 0, variety=False).make(25))


def mix_scenes(clips: Sequence[Clip], distractors: Sequence[Sound], seed: int) -> Recordings:
    """clips holds the targets and the rooms."""
    maker = SoundMaker(clips, seed, variety=False)
    sounds: list[Sound] = []
    for label in UNTAUGHT:
        sounds += maker.from_clips(label, 50)
    mixer = Mixer([*sounds, *distractors], UNTAUGHT, SPEC)
    rng = np.random.default_rng(seed)
    scenes = {Path(str(i)): mixer.mix(rng, HOME_SCENE) for i in range(_N_TEST_SCENES)}
    reference = {name: true_spans(scene) for name, scene in scenes.items()}
    return Recordings(reference, {name: scene.samples for name, scene in scenes.items()})


def embed(yamnet: Yamnet, samples: np.ndarray, hop_s: float) -> np.ndarray:
    """Shaped (window, value)."""
    embeddings = []
    for window in windows(samples, hop_s):
        embeddings.append(yamnet.embedding_and_logits(window)[:EMBEDDING_SIZE])
    return np.array(embeddings, np.float32)


def window_classes(scene: Scene) -> np.ndarray:
    """The class that sounds longest in each window's later half, or one past the last for none."""
    hop_frames = round(_PEER_TRAINING_HOP_S * SPEC.frame_rate_hz)
    # (window, class)
    n_sounding = scene.sounding.reshape(-1, hop_frames, len(UNTAUGHT)).sum(axis=1)
    has_sound = n_sounding.max(axis=1) >= _MIN_SOUNDING_FRAMES
    return np.where(has_sound, n_sounding.argmax(axis=1), len(UNTAUGHT))


def fit_peer(
    yamnet: Yamnet, folder: Path, everyday: Sequence[Sound], seed: int
) -> LogisticRegression:
    """It gets our augmentation, and negatives from the clips that ours were made from."""
    rng = np.random.default_rng(seed)
    augmented = AugmentedSounds(gather(read_dataset(folder), SPEC, seed), rng, 100)
    targets = [sound for sound in augmented.mixer().sounds if sound.label in UNTAUGHT]
    mixer = Mixer([*targets, *everyday], UNTAUGHT, SPEC)
    scenes = [mixer.mix(rng, _PEER_SCENE) for _ in range(_N_PEER_SCENES)]
    rows = np.concatenate([embed(yamnet, scene.samples, _PEER_TRAINING_HOP_S) for scene in scenes])
    answers = np.concatenate([window_classes(scene) for scene in scenes])
    return LogisticRegression(C=0.1, max_iter=300).fit(rows, answers)


def measure_errors(
    scenes: Recordings, model: Model, yamnet: Yamnet, head: LogisticRegression
) -> Errors:
    def error(found: Found) -> float:
        return 1 - scenes.score(found)["event_f"]

    peer_scores = {}
    for name, samples in scenes.audio.items():
        probabilities = head.predict_proba(embed(yamnet, samples, _PEER_TEST_HOP_S))
        peer_scores[name] = probabilities[:, :-1]
    return Errors(
        default=error(scenes.detect(model)),
        eager=error(scenes.detect(model, sensitivity=_EAGER_SENSITIVITY)),
        peer=error(scenes.best_threshold(peer_scores, UNTAUGHT, _PEER_TEST_HOP_S)),
    )


def count_false_alarms(
    model: Model, negatives: Sequence[np.ndarray], sensitivity: float = DEFAULT_SENSITIVITY
) -> Counter[str]:
    detector = Detector(model, sensitivity=sensitivity)
    counts: Counter[str] = Counter()
    for clip in negatives:
        counts.update(event.label for event in finished(detector.push(clip) + detector.flush()))
    return counts


def check_reports(
    trained: Trained, scenes: Recordings, false_alarms: Counter[str], hours: float
) -> list[Outcome]:
    confusion = scenes.score(scenes.detect(trained.model))["confusion"]
    outcomes = []
    for report in trained.reports:
        taken_for = confusion[report.label]
        recall = taken_for.get(report.label, 0) / sum(taken_for.values())
        outcomes.append(Outcome(report, recall, false_alarms[report.label] / hours))
    return outcomes


def time_teaching(clips: Sequence[Clip], folder: Path) -> float:
    """In seconds of CPU. Five labels have five clips of 20 s, each four of the corpus joined."""
    for label in UNTAUGHT:
        pieces = read_labelled(clips, label)
        (folder / label).mkdir(parents=True)
        for i in range(_N_CLIPS):
            samples = np.concatenate(pieces[4 * i : 4 * i + 4])
            write_clip(folder / label / f"{i}.wav", samples, RATE_HZ)
    before = os.times()
    command = [sys.executable, "-m", "aedstream", "train", str(folder), "-o", f"{folder}.aed"]
    subprocess.run(command, check=True, capture_output=True)
    after = os.times()
    user_s = after.children_user - before.children_user
    return user_s + after.children_system - before.children_system


def print_draws(
    rows: Sequence[Sequence[object]], errors: Sequence[Errors], rates: np.ndarray
) -> None:
    """rates is (draw, sensitivity), in false alarms an hour."""
    mean = Errors(*np.mean(errors, axis=0).tolist())
    ratios = f"{mean.default / mean.peer:.2f} and {mean.eager / mean.peer:.2f}"
    at_eager = f"At {_EAGER_SENSITIVITY}"
    headings = ["Draw", "Events", "1 - F, default", at_eager, "1 - F, YAMNet"]
    headings += ["False alarms an hour", at_eager]
    mean_row = ["Mean", None, *mean, *rates.mean(axis=0).tolist()]
    print_markdown(f"Five clips a label: {ratios} of YAMNet's error", headings, [*rows, mean_row])


def print_outcomes(outcomes: Sequence[Outcome]) -> None:
    rows = []
    for label in UNTAUGHT:
        draws = [each for each in outcomes if each.report.label == label]
        recalls = [
            (each.report.recall_in_quiet, each.report.recall_in_noise, each.recall)
            for each in draws
        ]
        rates = [f"{each.false_alarms_per_hour:.1f} ({each.interval})" for each in draws]
        rows.append([label, *np.mean(np.array(recalls), axis=0).tolist(), ", ".join(rates)])
    n_held = sum(each.is_held for each in outcomes)
    width = np.median([each.interval.high - each.interval.low for each in outcomes])
    title = f"Intervals that hold: {share(n_held, len(outcomes))}, with a median width of {width:g}"
    headings = ["Label", "Reported in quiet", "In noise", "Recall", "False alarms an hour (report)"]
    print_markdown(title, headings, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with clips.csv, train/ and test/")
    parser.add_argument("yamnet", type=Path, help="the folder with yamnet.tflite and classes.json")
    arguments = parser.parse_args()
    yamnet = Yamnet(arguments.yamnet)
    training, validation = split(read_clips(arguments.data))
    rest = [clip for clip in validation if clip.label not in UNTAUGHT]
    rooms = [clip for clip in rest if clip.label == "rooms"]
    distractors = make_distractors(rest)
    everyday = make_distractors(training)
    field_clips, hours = field.read_padded(arguments.data / "test" / "field")
    negatives = field_clips[field.NEGATIVES]
    rows = []
    errors = []
    rates = []
    outcomes = []
    with TemporaryDirectory() as scratch:
        for seed in range(_N_DRAWS):
            folder = Path(scratch, str(seed))
            others = draw_clips(validation, np.random.default_rng(seed), folder)
            scenes = mix_scenes(others + rooms, distractors, seed)
            trained = train(read_dataset(folder), Teach(), folder)
            model = trained.model
            head = fit_peer(yamnet, folder, everyday, seed)
            errors.append(measure_errors(scenes, model, yamnet, head))
            n_events = sum(map(len, scenes.reference.values()))
            false_alarms = count_false_alarms(model, negatives)
            eager_per_hour = (
                count_false_alarms(model, negatives, _EAGER_SENSITIVITY).total() / hours
            )
            rates.append((false_alarms.total() / hours, eager_per_hour))
            outcomes += check_reports(trained, scenes, false_alarms, hours)
            rate = hourly(false_alarms.total(), hours)
            rows.append([seed, n_events, *errors[-1], rate, eager_per_hour])
        seconds = time_teaching(validation, Path(scratch, "long"))
    print_draws(rows, errors, np.array(rates))
    print_outcomes(outcomes)
    print(f"\nFive labels from five 20 s clips each: {seconds:.1f} s of CPU, start-up included")


if __name__ == "__main__":
    main()
