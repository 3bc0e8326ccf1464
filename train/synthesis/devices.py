"""What a home's devices sound: doorbells, telephones, appliances and alarms."""

import numpy as np

from aedstream.sources import synthesis
from aedstream.sources.synthesis import RATE_HZ, log_uniform
from aedstream.training.data import synthetic

from . import parts

# The modes of a bar with free ends, as multiples of its lowest.
_BAR_MODES = np.array([1, 2.756, 5.404, 8.933])
# Doorbells' tunes, in semitones from the first note. Most fall by a third or a fourth.
_DING_DONGS = ((0, -4), (0, -3), (0, -5), (0, -4, 0, -4), (0, -3, 0, -3), (0, -3, -7), (0, -4, -9))
_WESTMINSTER = ((0, -4, -2, -9), (0, -4, -2, -9, -9, -2, 0, -4), (0, 4, 2, -5), (0, 4, 7, 12))
# How long a telephone rings and then rests, in turn, in North America, Britain and Europe.
_CADENCES_S = ((2.0, 4.0), (0.4, 0.2, 0.4, 2.0), (1.0, 4.0), (1.5, 3.5), (1.0, 2.0))


def _struck_bar(rng: np.random.Generator, pitches_hz: np.ndarray) -> list[np.ndarray]:
    """A mechanical chime's notes, each with the plunger's thud."""
    gains = np.r_[1, rng.lognormal(-1.2, 1.1, 3)]
    decays_s = log_uniform(rng, 0.25, 1.2) * _BAR_MODES ** -rng.uniform(0.2, 1)
    modes = _BAR_MODES * np.r_[1, rng.normal(1, 0.015, 3)]
    thud_level = log_uniform(rng, 0.02, 1)
    notes = []
    for pitch_hz in pitches_hz:
        note = parts.ring(pitch_hz * modes, gains * rng.uniform(0.6, 1.4, 4), decays_s)
        thud = parts.hiss(rng, 1600, 150, 3000) * parts.decay(1600, 0.012)
        parts.add_at(note, 0, thud_level * thud)
        notes.append(note)
    return notes


def _chip_notes(rng: np.random.Generator, pitches_hz: np.ndarray) -> list[np.ndarray]:
    """An electronic chime's notes: a plain wave that dies away."""
    harmonics = parts.random_harmonics(rng, rng.uniform(0.8, 3))
    decay_s = log_uniform(rng, 0.2, 0.9)
    notes = []
    for pitch_hz in pitches_hz:
        note = parts.steady_tone(pitch_hz, harmonics, min(3, 4 * decay_s))
        notes.append(parts.faded(note * parts.decay(note.size, decay_s), 0.003, 0.05))
    return notes


def doorbell(rng: np.random.Generator) -> np.ndarray:
    tunes = _DING_DONGS if rng.random() < 0.8 else _WESTMINSTER
    semitones = np.array(tunes[rng.integers(len(tunes))], float)
    semitones += rng.normal(0, 0.25, semitones.size)
    pitches_hz = log_uniform(rng, 480, 1300) * 2 ** (semitones / 12)
    is_mechanical = rng.random() < 0.55
    notes = _struck_bar(rng, pitches_hz) if is_mechanical else _chip_notes(rng, pitches_hz)
    spacing_s = log_uniform(rng, 0.22, 1.0 if len(notes) == 2 else 0.65)
    wave = parts.silence(len(notes) * spacing_s + 2)
    # A chip with one voice cuts each note off as it starts the next.
    has_one_voice = not is_mechanical and rng.random() < 0.5
    for number, note in enumerate(notes):
        is_cut_off = has_one_voice and number < len(notes) - 1
        heard = note[: parts.n_samples_in(spacing_s)] if is_cut_off else note
        parts.add_at(wave, number * spacing_s, rng.uniform(0.6, 1) * heard)
    return wave if is_mechanical else parts.through_loudspeaker(rng, wave)


def _gong(rng: np.random.Generator, lowest_hz: float, decay_s: float) -> np.ndarray:
    ratios = np.arange(1, 8) ** rng.uniform(1.0, 1.45) * np.r_[1, rng.normal(1, 0.05, 6)]
    return parts.ring(lowest_hz * ratios, rng.lognormal(0, 0.8, 7), decay_s * ratios**-0.5, 1.5)


def _hammered_gongs(
    rng: np.random.Generator, is_on: np.ndarray, lowest_hz: float, rate_hz: float, decay_s: float
) -> np.ndarray:
    """A clapper that swings between two gongs while is_on."""
    wave = np.zeros(is_on.size)
    period = RATE_HZ / rate_hz
    rattle_level = log_uniform(rng, 0.1, 3)
    for side, pitch_hz in enumerate([lowest_hz, lowest_hz * rng.uniform(1.03, 1.35)]):
        times = np.arange(side * period / 2, is_on.size, period)
        places = (times + rng.normal(0, 8, times.size)).astype(int).clip(0, is_on.size - 1)
        blows = np.zeros(is_on.size)
        blows[places] = rng.uniform(0.5, 1, places.size) * is_on[places]
        gong = _gong(rng, pitch_hz, decay_s)
        parts.add_at(gong, 0, rattle_level * rng.standard_normal(200) * parts.decay(200, 0.003))
        wave += parts.convolved(blows, gong)[: wave.size]
    return wave


def _trill(rng: np.random.Generator, n_samples: int) -> np.ndarray:
    """An electronic ringer, which flips between two or three pitches."""
    n_pitches = rng.choice([2, 2, 2, 3])
    pitches_hz = log_uniform(rng, 450, 2200) * rng.uniform(1.12, 1.35) ** np.arange(n_pitches)
    turn = parts.cycles(np.full(n_samples, log_uniform(rng, 7, 26)))
    harmonics = parts.random_harmonics(rng, rng.uniform(0.3, 2))
    wave = parts.oscillator(pitches_hz[(turn * n_pitches).astype(int)], harmonics)
    if rng.random() < 0.25:
        wave *= turn * n_pitches % 1 < rng.uniform(0.5, 0.9)
    return wave


def phone_ring(rng: np.random.Generator) -> np.ndarray:
    cadence_s = np.array(_CADENCES_S[rng.integers(len(_CADENCES_S))]) * rng.uniform(0.7, 1.15)
    changes_s = np.cumsum(cadence_s)
    time = synthesis.seconds(changes_s[-2] + 1.2)
    is_on = np.searchsorted(changes_s, time) % 2 == 0
    if rng.random() < 0.35:
        lowest_hz = log_uniform(rng, 700, 1700)
        return _hammered_gongs(rng, is_on, lowest_hz, rng.uniform(16, 26), rng.uniform(0.2, 0.7))
    return parts.through_loudspeaker(rng, _trill(rng, time.size) * is_on)


def beep(rng: np.random.Generator) -> np.ndarray:
    """A microwave, an oven or a keypad: one beep, or a few."""
    count = rng.choice([1, 1, 1, 1, 2, 2, 3, 3, 4])
    pitch_hz = log_uniform(rng, 1800, 4300) if rng.random() < 0.7 else log_uniform(rng, 800, 1800)
    harmonics = parts.random_harmonics(rng, rng.uniform(0.7, 4))
    on_s = log_uniform(rng, 0.06, 1.0 if count == 1 else 0.55)
    period_s = on_s + log_uniform(rng, 0.07 if count <= 2 else 0.35, 0.8)
    release_s = log_uniform(rng, 0.002, 0.03)
    step = rng.uniform(0.8, 1.25) if rng.random() < 0.15 else 1
    wave = parts.silence(count * period_s + 0.3)
    for number in range(count):
        note = parts.steady_tone(pitch_hz * step**number, harmonics, on_s)
        parts.add_at(wave, 0.05 + number * period_s, parts.faded(note, 0.002, release_s))
    return wave


def horn(rng: np.random.Generator, duration_s: float) -> np.ndarray:
    """A smoke alarm's or a fire panel's: unbroken, quickly pulsed, or sweeping."""
    n_samples = parts.n_samples_in(duration_s)
    pitch_hz = np.full(n_samples, rng.uniform(2600, 3500))
    turn = parts.cycles(np.full(n_samples, log_uniform(rng, 1, 9)))
    harmonics = parts.random_harmonics(rng, rng.uniform(0.5, 4))
    kind = rng.choice(["unbroken", "pulsed", "sweeping"])
    if kind == "sweeping":
        sweep = np.interp(turn, [0, rng.uniform(0.5, 0.99), 1], [-1, 1, -1])
        pitch_hz *= 1 + rng.uniform(0.05, 0.16) * sweep
    wave = parts.oscillator(pitch_hz, harmonics)
    if kind == "pulsed":
        wave *= turn < rng.uniform(0.45, 0.8)
    return wave


def alarm(rng: np.random.Generator, duration_s: float = 6.0) -> np.ndarray:
    kind = rng.random()
    if kind < 0.25:
        return horn(rng, duration_s)
    if kind < 0.37:  # a wind-up clock
        is_on = np.ones(parts.n_samples_in(duration_s), bool)
        lowest_hz = log_uniform(rng, 1900, 4200)
        return _hammered_gongs(rng, is_on, lowest_hz, rng.uniform(7, 18), rng.uniform(0.05, 0.4))
    return parts.through_loudspeaker(rng, synthetic.alarm(rng))


def siren(rng: np.random.Generator, duration_s: float = 6.0) -> np.ndarray:
    """One or two, on a street: passing, echoing, dulled by distance, and over traffic."""
    n_samples = parts.n_samples_in(duration_s)
    wave = np.zeros(n_samples)
    for level in [1.0, rng.random()][: rng.choice([1, 1, 2])]:
        kind = rng.choice(["wail", "wail", "wail", "yelp", "two-tone", "rotor"])
        if kind == "rotor":  # a civil defence or fire engine siren, which winds up and down slowly
            pitch_hz = log_uniform(rng, 420, 1100) * parts.wander(rng, n_samples, 0.3, 0.22)
            wave += level * parts.oscillator(pitch_hz, parts.random_harmonics(rng, 1.3, 8))
        else:
            wave += level * parts.at_unit_rms(synthesis.siren(rng, duration_s, kind))
    if rng.random() < 0.7:
        street = parts.crackle(rng, np.full(RATE_HZ, log_uniform(rng, 10, 1000)), 0.7)
        street *= parts.decay(RATE_HZ, rng.uniform(0.08, 0.4))
        street[0] = rng.uniform(0.3, 2) * np.linalg.norm(street) + 1e-3
        wave = parts.convolved(wave, street)[:n_samples]
    wave = parts.band_passed(wave, 200, log_uniform(rng, 900, 8000))
    wave = parts.at_unit_rms(wave) * parts.wander(rng, n_samples, 2, rng.uniform(0, 0.5))
    traffic = parts.hiss(rng, n_samples, 40, log_uniform(rng, 150, 1500))
    return wave + log_uniform(rng, 0.02, 2) * traffic


def two_tone_siren(rng: np.random.Generator) -> np.ndarray:
    """Nearby. It differs from a doorbell in that its notes do not die away."""
    return synthesis.siren(rng, 6, "two-tone")


def smoke_alarm(rng: np.random.Generator) -> np.ndarray:
    """It differs from an appliance's beep only in its pitch and its length."""
    return synthesis.smoke_alarm(rng, 6.5)
