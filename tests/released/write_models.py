"""Writes the models that README.md describes. Run it with commit 480d140 on PYTHONPATH.

A tiny net stands in for the built-in one, to keep the files small.
"""

import json
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from aedstream.detector.layers import Layer
from aedstream.detector.model_file import save_model
from aedstream.training.augment import Bank
from aedstream.training.material import gather

import aedstream
from aedstream import synthesis
from aedstream.labels.dataset import read_dataset
from aedstream.sources.files import write_clip
from aedstream.training import forests, presets, synthetic, tuning
from aedstream.training.settings import choose_settings
from tests.helpers import write_audio
from train import fit_model

RATE_HZ = 16000
TINY_TRUNK = (
    Layer(8, (3, 3), (2, 2), pad_bands=1),
    Layer(16, (3, 3), (2, 2), pad_bands=1),
    Layer(16, (3, 3), (1, 2), pad_bands=1),
    Layer(32, (1, 8)),
    *(Layer(32, (3, 1), dilation=dilation, residual=True) for dilation in (1, 3, 9)),
)
SMALL_XIA = {"trees": 3, "depth": 6, "hidden": [8], "bottleneck": 4, "longest_s": 2, "minutes": 5}
SMALL_YU = {
    "trees": 8,
    "max_frames": 500,
    "random_forests": 1,
    "completely_random_forests": 1,
    "scan_frames": [20],
    "scan_trees": 4,
    "minutes": 5,
}


def rasp(rng):
    time = synthesis.seconds(1)
    return np.diff(rng.normal(0, 0.2, time.size + 1)) * (1.2 + np.sin(70 * time)) / 2


def beep(rng):
    return synthesis.smoke_alarm(rng, rng.choice([0.6, 1.6, 2.6]))


def knock(rng):
    return synthesis.knocks(rng, rng.integers(2, 6))


def yelp(rng):
    return synthesis.siren(rng, rng.uniform(1.5, 6), "yelp")


def two_tone(rng):
    return synthesis.siren(rng, 2, "two-tone")


def siren(rng):
    return yelp(rng) if rng.random() < 0.8 else synthesis.siren(rng, 4, "wail")


def chime(rng):
    return synthesis.strike(rng, rng.uniform(0.99, 1.01) * np.array([660, 1830, 3550]), 0.15)


def room_with(rng, *sounds):
    pause = np.zeros(RATE_HZ)
    samples = np.concatenate([pause, *(np.r_[0.15 * sound, pause] for sound in sounds)])
    return samples + 0.002 * synthesis.coloured_noise(rng, samples.size, 1)


def make_clips(folder, n_clips, **makers):
    rng = np.random.default_rng(0)
    for label, make in makers.items():
        (folder / label).mkdir(parents=True)
        for number in range(n_clips):
            write_clip(folder / label / f"{number}.wav", room_with(rng, make(rng)), RATE_HZ)
    return read_dataset(folder)


def train(name, clips, preset, work, base=None, **settings):
    model = presets.train(clips, choose_settings(preset, **settings), work, base=base).model
    save_model(model, f"{name}.aed")
    return model


def write_tiny(clips, work):
    tuning.DEFAULT_TRUNK = TINY_TRUNK
    forests._ACTIVITY = replace(forests._ACTIVITY, n_trees=6, max_leaves=24)
    forests._ONSET = replace(forests._ONSET, n_trees=2, max_leaves=64)
    forests._OFFSET = replace(forests._OFFSET, n_trees=2, max_leaves=48)
    model = train("tiny", clips, "scratch", work, steps=1500, band_hz=[60, 7400])
    about = {"summary": "For tests.", "credits": "Trained on synthetic sounds alone."}
    model = replace(model, patterns=aedstream.load_model().patterns, about=about)
    save_model(model, "tiny.aed")
    return model


def stand_in_for_the_built_in(tiny, clips):
    bank = Bank(gather(clips, tiny.features, 0), np.random.default_rng(0), 60)
    fit_model.LABELS = tiny.labels
    negatives = fit_model.collect_negatives(tiny.front.nets[0], bank.mixer().sounds, 200)
    presets.load_model = lambda: tiny
    presets.load_negatives = lambda _: negatives


def write_events():
    rng = np.random.default_rng(1)
    sounds = knock(rng), yelp(rng)[: 2 * RATE_HZ], rasp(rng), chime(rng), two_tone(rng)
    write_audio("scene.flac", room_with(rng, *sounds), codec="flac")
    for name in ("tiny", "taught", "corrected", "xia", "yu"):
        events = aedstream.detect("scene.flac", f"{name}.aed", sensitivity=0.8)
        rows = [[e.label, e.onset, e.offset, e.decided, e.confidence] for e in events]
        Path(f"{name}.json").write_text(json.dumps(rows) + "\n")


def main(work):
    makers = {"alarm": beep, "knock": knock, "siren": siren, "speech": synthetic.voice}
    clips = make_clips(work / "tiny", 60, **makers)
    tiny = write_tiny(clips, work)
    stand_in_for_the_built_in(tiny, clips)
    train("taught", make_clips(work / "taught", 5, chime=chime), "teach", work, tiny)
    train("corrected", make_clips(work / "wrong", 5, not_siren=two_tone), "teach", work, tiny)
    clips = make_clips(work / "papers", 10, knock=knock, rasp=rasp)
    train("xia", clips, "xia-cs-e", work, **SMALL_XIA)
    train("yu", clips, "yu-deep-forest", work / "yu", **SMALL_YU)
    write_events()


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(Path(folder))
