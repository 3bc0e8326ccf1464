"""Everyday situations that the test sets lack, built from held-out and synthetic sounds."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aedstream.detector.detector import Detector
from aedstream.labels.spans import Span
from aedstream.model.model import Model
from aedstream.sources import synthesis
from aedstream.sources.files import find_audio, read_audio
from aedstream.text_tables import print_markdown
from aedstream.training.data import synthetic
from train.corpus import read_clips, split
from train.intervals import hourly, share
from train.peer import RATE_HZ
from train.recordings import Recordings, detect_spans
from train.synthesis import devices, impacts, music, noises, parts

from .audio import in_a_room, read_labelled

_N_TRIES = 40
_N_SHOWS = 240
_SHOW_S = 30
_MUSIC_LEVELS_DB = (-15, -8, 0)
_SNORES_IN_A_BOUT = 15
_BOUTS_PER_SNORE = 3
_SNORE_SNR_DB = 20
_ROOM_TONE_RMS = 0.001
_LONG_S = 60
_N_LONG_TRIES = 10
# A long sound is found whole if its events cover this share of it.
_COVERED_SHARE = 0.9
Maker = Callable[[np.random.Generator], np.ndarray]


class Situation(NamedTuple):
    """make gives a sound in which label is looked for."""

    name: str
    label: str
    make: Maker


def _knock_during_siren(rng: np.random.Generator) -> np.ndarray:
    wave = 0.2 * synthesis.siren(rng, 4, "wail")
    knocks = synthesis.knocks(rng, 4)
    wave[RATE_HZ : RATE_HZ + knocks.size] += knocks
    return wave


def _any_siren(rng: np.random.Generator) -> np.ndarray:
    return synthesis.siren(rng, 8, rng.choice(["wail", "yelp", "two-tone"]))


_SITUATIONS = (
    Situation("One person clapping", "applause", synthetic.claps),
    Situation("Knocks on wood, metal or glass", "knock", impacts.knocks),
    Situation("A knock during a siren", "knock", _knock_during_siren),
    Situation("Eight seconds of wail, yelp or two-tone siren", "siren", _any_siren),
    Situation("A lone note, which is no siren", "siren", music.note),
)
_LONG_SOUNDS = (
    Situation("A horn", "alarm", lambda rng: devices.horn(rng, _LONG_S)),
    Situation("A siren", "siren", lambda rng: devices.siren(rng, _LONG_S)),
    Situation("Music", "music", lambda rng: music.music(rng, _LONG_S)),
    Situation("A tap", "running_water", lambda rng: noises.running_water(rng, _LONG_S)),
)


def _shuffled(rng: np.random.Generator, clips: Sequence[np.ndarray], seconds: float) -> np.ndarray:
    """Clips at one level, end to end."""
    wave = np.zeros(0, np.float32)
    while wave.size < seconds * RATE_HZ:
        clip = clips[int(rng.integers(len(clips)))]
        start = rng.integers(max(1, clip.size - _SHOW_S * RATE_HZ))
        wave = np.concatenate([wave, clip[start:] / clip.std()])
    return wave[: round(seconds * RATE_HZ)]


def shows(
    speech: Sequence[np.ndarray], tunes: Sequence[np.ndarray], rooms: Sequence[np.ndarray]
) -> Iterator[np.ndarray]:
    """Speech over music, from a small loudspeaker."""
    rng = np.random.default_rng(0)
    for _ in range(_N_SHOWS):
        music_gain = 10 ** (rng.choice(_MUSIC_LEVELS_DB) / 20)
        show = _shuffled(rng, speech, _SHOW_S) + music_gain * _shuffled(rng, tunes, _SHOW_S)
        yield in_a_room(rng, parts.through_loudspeaker(rng, show), rooms)


def television(model: Model, programmes: Iterator[np.ndarray]) -> str:
    """The shows follow each other in one stream, as they do in a room."""
    detector = Detector(model)
    counts: Counter[str] = Counter()
    for show in programmes:
        counts.update(event.label for event in detector.push(show) if event.phase == "start")
    del counts["speech"]
    del counts["music"]
    return f"{hourly(counts.total(), _N_SHOWS * _SHOW_S / 3600)} {dict(counts)}"


def _clear_snores(home: Recordings) -> list[np.ndarray]:
    """Those with the least background, and no other labelled sound on top."""
    snores = []
    for path, spans in home.reference.items():
        for span in spans:
            n_sounding = sum(s.onset_s < span.offset_s and span.onset_s < s.offset_s for s in spans)
            if span.label == "snore" and "snr25" in path.name and n_sounding == 1:
                first = round(span.onset_s * RATE_HZ)
                snores.append(home.audio[path][first : round(span.offset_s * RATE_HZ)])
    return snores


def snores_found(
    model: Model, snores: Sequence[np.ndarray], room_tones: Sequence[np.ndarray]
) -> str:
    """Each snore makes bouts, in which it varies a little in speed and level."""
    rng = np.random.default_rng(0)
    n_found = 0
    for snore in list(snores) * _BOUTS_PER_SNORE:
        period_s = snore.size / RATE_HZ + rng.uniform(2, 3.5)
        wave = _ROOM_TONE_RMS * _shuffled(rng, room_tones, (_SNORES_IN_A_BOUT + 1) * period_s)
        true = []
        for number in range(_SNORES_IN_A_BOUT):
            played = parts.at_unit_rms(parts.at_speed(snore, rng.uniform(0.94, 1.06)))
            gain = _ROOM_TONE_RMS * 10 ** (rng.normal(_SNORE_SNR_DB, 2) / 20)
            onset_s = (number + 0.5) * period_s
            parts.add_at(wave, onset_s, gain * parts.faded(played, 0.02, 0.02))
            true.append(Span(onset_s, onset_s + played.size / RATE_HZ, "snore"))
        found = detect_spans(model, wave, labels=["snore"])
        n_found += sum(span.overlaps_any(found) for span in true)
    return share(n_found, len(snores) * _BOUTS_PER_SNORE * _SNORES_IN_A_BOUT)


def report_synthetic(model: Model, rooms: Sequence[np.ndarray]) -> None:
    rng = np.random.default_rng(0)
    rows = []
    for name, label, make in _SITUATIONS:
        waves = (in_a_room(rng, make(rng), rooms) for _ in range(_N_TRIES))
        n_found = sum(bool(detect_spans(model, wave, labels=[label])) for wave in waves)
        rows.append([name, label, share(n_found, _N_TRIES)])
    for name, label, make in _LONG_SOUNDS:
        n_whole = 0
        for _ in range(_N_LONG_TRIES):
            spans = detect_spans(model, in_a_room(rng, make(rng), rooms), labels=[label])
            n_whole += sum(s.offset_s - s.onset_s for s in spans) >= _COVERED_SHARE * _LONG_S
        name = f"{name} for {_LONG_S} s, covered for {_COVERED_SHARE:.0%} of it"
        rows.append([name, label, share(n_whole, _N_LONG_TRIES)])
    print_markdown("Synthetic sounds", ["Sound", "Label", "Raised"], rows)


def report(model: Model, data: Path) -> None:
    _, held_out = split(read_clips(data))
    rooms = read_labelled(held_out, "rooms")
    speech = read_labelled(held_out, "speech")
    speech += [read_audio(path, RATE_HZ) for path in find_audio(data / "test" / "meeting")]
    programmes = shows(speech, read_labelled(held_out, "music", "jingle"), rooms)
    snores = _clear_snores(Recordings.read(data / "test" / "home"))
    room_tones = read_labelled(held_out, "roomtone")
    rows = [
        ["Television: other labels an hour", television(model, programmes)],
        [f"Snores in bouts, from {len(snores)} snores", snores_found(model, snores, room_tones)],
    ]
    print_markdown("Situations", ["Situation", "Default"], rows)
    report_synthetic(model, rooms)
