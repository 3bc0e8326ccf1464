"""Everyday situations that the test sets lack, built from held-out and synthetic sounds."""

from collections import Counter
from pathlib import Path

import numpy as np
from scipy import signal

from aedstream.model.model import Model
from aedstream.sources import synthesis
from aedstream.sources.files import find_audio, read_audio
from aedstream.training.data import synthetic
from train.corpus import read_clips, split
from train.peer import RATE_HZ
from train.recordings import hear
from train.report import hourly, share, table

from .scenes import EAGER

_N_TRIES = 40


def report(model: Model, data: Path) -> None:
    rng, held_out = np.random.default_rng(0), split(read_clips(data))[1]
    rooms, music = (
        [read_audio(clip.path, RATE_HZ) for clip in held_out if clip.label in labels]
        for labels in (["rooms"], ["music", "jingle"])
    )

    def in_a_room(wave: np.ndarray) -> np.ndarray:
        wave = signal.fftconvolve(np.pad(wave, RATE_HZ), rooms[rng.integers(len(rooms))])
        return 0.2 * wave / np.abs(wave).max() + 0.001 * synthesis.coloured_noise(rng, wave.size, 1)

    def television(speech: np.ndarray, music_db: float) -> np.ndarray:
        tunes = np.concatenate([music[i] / music[i].std() for i in rng.permutation(len(music))])
        return in_a_room(
            speech / speech.std() + np.resize(tunes, speech.size) * 10 ** (music_db / 20)
        )

    def knock_during_siren() -> np.ndarray:
        wave, knocks = 0.2 * synthesis.siren(rng, 4, "wail"), synthesis.knocks(rng, 4)
        wave[RATE_HZ : RATE_HZ + knocks.size] += knocks
        return wave

    talk = [read_audio(path, RATE_HZ) for path in find_audio(data / "test" / "meeting")]
    shows = [television(speech, music_db) for music_db in (-15, -8, 0) for speech in talk]
    tries = {
        ("One person clapping, synthetic", "applause"): lambda: synthetic.claps(rng),
        ("A knock during a siren, synthetic", "knock"): knock_during_siren,
        ("Eight seconds of wail, yelp or two-tone siren, synthetic", "siren"): lambda: (
            synthesis.siren(rng, 8, rng.choice(["wail", "yelp", "two-tone"]))
        ),
    }
    rows: list[list[object]] = [["Speech over music: other labels an hour"]]
    for sensitivity in (0.5, EAGER):
        found = (
            span.label for show in shows for span in hear(model, show, sensitivity=sensitivity)
        )
        others = Counter(label for label in found if label != "speech")
        rows[0].append(
            f"{hourly(others.total(), sum(map(len, shows)) / RATE_HZ / 3600)} {dict(others)}"
        )
    for (name, label), make in tries.items():
        waves = [in_a_room(make()) for _ in range(_N_TRIES)]
        counts = (
            sum(bool(hear(model, w, labels=[label], sensitivity=s)) for w in waves)
            for s in (0.5, EAGER)
        )
        rows.append([name, *(share(count, _N_TRIES) for count in counts)])
    table("Situations", ["Situation", "Default", f"At {EAGER}"], rows)
