"""Everyday situations that the test sets lack, built from held-out and synthetic sounds."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import signal

from aedstream.detector.sensitivity import DEFAULT_SENSITIVITY, EAGER_SENSITIVITY
from aedstream.model.model import Model
from aedstream.sources import synthesis
from aedstream.sources.files import find_audio, read_audio
from aedstream.text_tables import print_markdown
from aedstream.training.data import synthetic
from train.corpus import read_clips, split
from train.intervals import hourly, share
from train.peer import RATE_HZ
from train.recordings import detect_spans

from .audio import read_labelled

_N_TRIES = 40
_SENSITIVITIES = (DEFAULT_SENSITIVITY, EAGER_SENSITIVITY)


class Situation(NamedTuple):
    """make gives a sound in which label should be found."""

    name: str
    label: str
    make: Callable[[np.random.Generator], np.ndarray]


def _knock_during_siren(rng: np.random.Generator) -> np.ndarray:
    wave = 0.2 * synthesis.siren(rng, 4, "wail")
    knocks = synthesis.knocks(rng, 4)
    wave[RATE_HZ : RATE_HZ + knocks.size] += knocks
    return wave


def _any_siren(rng: np.random.Generator) -> np.ndarray:
    return synthesis.siren(rng, 8, rng.choice(["wail", "yelp", "two-tone"]))


_SITUATIONS = (
    Situation("One person clapping, synthetic", "applause", synthetic.claps),
    Situation("A knock during a siren, synthetic", "knock", _knock_during_siren),
    Situation("Eight seconds of wail, yelp or two-tone siren, synthetic", "siren", _any_siren),
)


def _in_a_room(
    rng: np.random.Generator, wave: np.ndarray, rooms: Sequence[np.ndarray]
) -> np.ndarray:
    room = rooms[int(rng.integers(len(rooms)))]
    wave = signal.fftconvolve(np.pad(wave, RATE_HZ), room)
    noise = 0.001 * synthesis.coloured_noise(rng, wave.size, 1)
    return 0.2 * wave / np.abs(wave).max() + noise


def _over_music(
    rng: np.random.Generator, speech: np.ndarray, music: Sequence[np.ndarray], music_db: float
) -> np.ndarray:
    tunes = np.concatenate([music[i] / music[i].std() for i in rng.permutation(len(music))])
    return speech / speech.std() + np.resize(tunes, speech.size) * 10 ** (music_db / 20)


def _other_than_speech(model: Model, shows: Sequence[np.ndarray], sensitivity: float) -> str:
    counts: Counter[str] = Counter()
    for show in shows:
        spans = detect_spans(model, show, sensitivity=sensitivity)
        counts.update(span.label for span in spans if span.label != "speech")
    hours = sum(map(len, shows)) / RATE_HZ / 3600
    return f"{hourly(counts.total(), hours)} {dict(counts)}"


def _share_found(model: Model, waves: Sequence[np.ndarray], label: str, sensitivity: float) -> str:
    n_found = 0
    for wave in waves:
        if detect_spans(model, wave, labels=[label], sensitivity=sensitivity):
            n_found += 1
    return share(n_found, len(waves))


def report(model: Model, data: Path) -> None:
    rng = np.random.default_rng(0)
    _, held_out = split(read_clips(data))
    rooms = read_labelled(held_out, "rooms")
    music = read_labelled(held_out, "music", "jingle")
    meetings = [read_audio(path, RATE_HZ) for path in find_audio(data / "test" / "meeting")]

    # As from a television.
    shows = []
    for music_db in (-15, -8, 0):
        for speech in meetings:
            shows.append(_in_a_room(rng, _over_music(rng, speech, music, music_db), rooms))
    cells = [_other_than_speech(model, shows, sensitivity) for sensitivity in _SENSITIVITIES]
    rows = [["Speech over music: other labels an hour", *cells]]

    for name, label, make in _SITUATIONS:
        waves = [_in_a_room(rng, make(rng), rooms) for _ in range(_N_TRIES)]
        cells = [_share_found(model, waves, label, sensitivity) for sensitivity in _SENSITIVITIES]
        rows.append([name, *cells])
    print_markdown("Situations", ["Situation", "Default", f"At {EAGER_SENSITIVITY}"], rows)
