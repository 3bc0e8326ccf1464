"""Voices of people and pets: a buzz and a breath, through the resonances of a throat."""

from collections.abc import Sequence

import numpy as np

from aedstream.sources.synthesis import RATE_HZ, log_uniform

from . import parts

# A man's first three formants, in the vowels of "ha", "huh", "heh", "hee" and "ho".
_VOWELS_HZ = np.array(
    [[750, 1200, 2600], [600, 1350, 2500], [560, 1750, 2550], [380, 2100, 2800], [520, 950, 2450]]
)
_N_HARMONICS = 100


def _buzz(rng: np.random.Generator, pitch_hz: np.ndarray, roughness: float) -> np.ndarray:
    """The vocal folds. roughness, from 0 to 1, unsteadies them and adds half their pitch."""
    n_samples = pitch_hz.size
    pitch_hz = pitch_hz * parts.wander(rng, n_samples, 120, 0.003 + 0.05 * roughness)
    harmonics = np.arange(1, _N_HARMONICS + 1) ** -rng.uniform(0.6, 1.7)
    wave = parts.oscillator(pitch_hz, harmonics)
    wave *= 1 + 0.6 * roughness * np.sin(2 * np.pi * parts.cycles(pitch_hz / 2))
    return wave * parts.wander(rng, n_samples, 60, 0.05 + 0.3 * roughness)


def _through_throat(
    rng: np.random.Generator,
    wave: np.ndarray,
    formants_hz: Sequence[np.ndarray | float] | np.ndarray,
) -> np.ndarray:
    """Further formants follow the given ones at even steps, or the treble would be missing."""
    damping = log_uniform(rng, 0.05, 0.18)
    highest_hz = float(np.mean(formants_hz[-1]))
    step_hz = highest_hz / (len(formants_hz) - 0.5)
    further_hz = np.arange(highest_hz + step_hz, rng.uniform(6500, 8000), step_hz)
    for formant_hz in [*formants_hz, *further_hz]:
        width_hz = 50 + damping * float(np.mean(formant_hz))
        wave = parts.through_formant(wave, formant_hz * np.ones(wave.size), width_hz)
    return parts.at_unit_rms(wave)


def _smooth_curve(n_samples: int, values: np.ndarray, places: np.ndarray) -> np.ndarray:
    coarse = np.pad(parts.curve(60, values, places), 5, "edge")
    return parts.curve(n_samples, np.convolve(coarse, np.hanning(11) / 5, "valid"))


def meow(rng: np.random.Generator) -> np.ndarray:
    """The mouth opens and closes while the pitch arches. Some begin as a trill."""
    n_samples = parts.n_samples_in(log_uniform(rng, 0.3, 1.5))
    places = np.array([0, rng.uniform(0.12, 0.45), rng.uniform(0.55, 0.8), 1])
    arch = rng.uniform([0.6, 0.95, 0.85, 0.55], [1.0, 1.1, 1.1, 1.05])
    pitch_hz = log_uniform(rng, 330, 1000) * _smooth_curve(n_samples, arch, places)
    pitch_hz *= parts.wander(rng, n_samples, 14, rng.uniform(0.003, 0.02))
    source = _buzz(rng, pitch_hz, rng.random() ** 4)
    source += log_uniform(rng, 0.005, 0.15) * rng.standard_normal(n_samples)

    size = rng.uniform(0.8, 1.25)
    first_hz = rng.uniform([450, 1000, 1000, 600], [900, 1700, 1700, 1100])
    second_hz = rng.uniform([2200, 2200, 1700, 1200], [3200, 3200, 2600, 2000])
    formants_hz = [size * _smooth_curve(n_samples, hz, places) for hz in (first_hz, second_hz)]
    wave = _through_throat(rng, source, [*formants_hz, size * 3900, size * 5400])
    loudness = rng.uniform([0.05, 0.6, 0.5, 0], [0.5, 1, 1, 0.2])
    wave *= _smooth_curve(n_samples, loudness, places)
    if rng.random() < 0.2:
        flutter = np.sin(2 * np.pi * parts.cycles(np.full(n_samples, rng.uniform(22, 38))))
        wave *= 1 + flutter * parts.curve(n_samples, [0.9, 0.7, 0, 0], places)
    return np.pad(parts.faded(wave, 0.03, 0.06), 2400)


def _laugh_times_s(rng: np.random.Generator) -> np.ndarray:
    """About five calls a second, slowing down. The last time is the laugh's end."""
    count = rng.integers(4, 13)
    gaps_s = rng.uniform(0.14, 0.24) * np.linspace(1, rng.uniform(1, 1.3), count)
    return np.r_[0, np.cumsum(gaps_s * rng.lognormal(0, 0.07, count))]


def laugh(rng: np.random.Generator) -> np.ndarray:
    times_s = _laugh_times_s(rng)
    count = times_s.size - 1
    is_man = rng.random() < 0.45
    first_hz = log_uniform(rng, 140, 340) if is_man else log_uniform(rng, 270, 620)
    pitches_hz = first_hz * np.geomspace(1, rng.uniform(0.6, 1.05), count)
    levels = np.geomspace(1, rng.uniform(0.15, 0.9), count) * rng.lognormal(0, 0.25, count)
    voiced_share = rng.uniform(0.3, 0.65)
    roughness = rng.random() ** 2
    breath_level = log_uniform(rng, 0.04, 0.6)
    source = parts.silence(times_s[-1] + 0.1)
    for call in range(count):
        n_samples = parts.n_samples_in(times_s[call + 1] - times_s[call])
        n_voiced = round(n_samples * voiced_share * rng.uniform(0.8, 1.2))
        contour = parts.curve(n_voiced, rng.normal([0.97, 1.05, 0.88], 0.06))
        buzz = _buzz(rng, pitches_hz[call] * contour, roughness)
        syllable = breath_level * parts.hiss(rng, n_samples, 400, 4000)
        syllable *= parts.curve(n_samples, [0.25, 1, 0.9, 0.4, 0.25])
        parts.add_at(syllable, 0.025, buzz * parts.curve(n_voiced, [0, 1, 0.8, 0.4, 0]))
        parts.add_at(source, times_s[call], levels[call] * syllable)

    size = rng.uniform(0.95, 1.1) if is_man else rng.uniform(1.1, 1.4)
    formants_hz = size * np.r_[_VOWELS_HZ[rng.integers(len(_VOWELS_HZ))], 3600]
    moving_hz = [hz * parts.wander(rng, source.size, 4, 0.06) for hz in formants_hz]
    return np.pad(_through_throat(rng, source, moving_hz), 2400)


def laugh_from(rng: np.random.Generator, voice: np.ndarray) -> np.ndarray:
    """A loud moment of a real voice, repeated in a laugh's rhythm, with its breath between."""
    n_samples = RATE_HZ // 5
    voice = np.pad(voice, n_samples)
    power = voice.astype(float) ** 4 + 1e-30
    centre = rng.choice(voice.size, p=power / power.sum())
    vowel = np.pad(voice, n_samples)[centre + n_samples // 2 :][:n_samples]
    # Noise through the vowel's first moments has its formants, and no pitch.
    breath = parts.convolved(rng.standard_normal(RATE_HZ), vowel[1550:1650] * np.hanning(100))
    breath = parts.at_unit_rms(parts.band_passed(breath, 700, 8000))

    times_s = _laugh_times_s(rng)
    count = times_s.size - 1
    speeds = rng.uniform(1.0, 1.5) * np.geomspace(1, rng.uniform(0.75, 1), count)
    levels = np.geomspace(1, rng.uniform(0.2, 0.9), count) * rng.lognormal(0, 0.25, count)
    breath_level = log_uniform(rng, 0.03, 0.3)
    call_s = rng.uniform(0.08, 0.15)
    wave = parts.silence(times_s[-1] + 0.2)
    for call in range(count):
        played = parts.at_speed(vowel, speeds[call] * rng.lognormal(0, 0.04))
        played = parts.at_unit_rms(played[: parts.n_samples_in(call_s * rng.uniform(0.8, 1.2))])
        played *= parts.curve(played.size, [0, 1, 0.7, 0.3, 0])
        exhaled = breath[rng.integers(RATE_HZ // 2) :][:n_samples] * np.hanning(n_samples)
        parts.add_at(wave, times_s[call], levels[call] * breath_level * exhaled)
        parts.add_at(wave, times_s[call] + 0.05, levels[call] * played)
    return np.pad(wave, 2400)


def snore(rng: np.random.Generator) -> np.ndarray:
    """One breath in, which sets the soft palate flapping."""
    n_samples = parts.n_samples_in(rng.uniform(0.7, 2.0))
    flap_hz = log_uniform(rng, 22, 130) * parts.wander(rng, n_samples, 3, 0.15)
    flap_hz *= parts.wander(rng, n_samples, 50, log_uniform(rng, 0.01, 0.25))
    flaps = np.exp(-parts.cycles(flap_hz) * log_uniform(rng, 4, 40))
    flapping = parts.curve(n_samples, rng.uniform([0, 0.3, 0.7, 0.7, 0.1], [0.4, 1, 1, 1, 0.8]))
    flaps *= flapping * parts.wander(rng, n_samples, 25, rng.uniform(0.1, 0.5))
    air = rng.standard_normal(n_samples)
    source = air * (flaps + log_uniform(rng, 0.02, 0.25))
    source += log_uniform(rng, 1, 20) * (flaps - flaps.mean())

    formants_hz = rng.uniform([180, 800, 2000, 3200], [750, 1600, 2900, 4400])
    moving_hz = [hz * parts.wander(rng, n_samples, 2, 0.1) for hz in formants_hz]
    wave = _through_throat(rng, source, moving_hz)
    wave += log_uniform(rng, 0.01, 0.3) * parts.hiss(rng, n_samples, 1200, 5000) * (0.3 + flaps)
    swell = rng.uniform([0, 0.2, 0.6, 0.7, 0.4, 0], [0.02, 0.8, 1, 1, 1, 0.02])
    return np.pad(wave * parts.curve(n_samples, swell), 4800)


def sneeze(rng: np.random.Generator) -> np.ndarray:
    """An "ah", a catch of the breath, and a "tchoo"."""
    pitch_hz = log_uniform(rng, 180, 600)
    size = rng.uniform(0.95, 1.3)
    wave = parts.silence(1.6)

    def vowel(duration_s: float, contour: list[float], formants_hz: np.ndarray) -> np.ndarray:
        n_samples = parts.n_samples_in(duration_s)
        source = _buzz(rng, pitch_hz * parts.curve(n_samples, contour), rng.random())
        source += log_uniform(rng, 0.1, 2) * rng.standard_normal(n_samples)
        moving_hz = [size * parts.curve(n_samples, hz) for hz in formants_hz.T]
        return _through_throat(rng, source, [*moving_hz, size * 3600])

    if rng.random() < 0.5:
        ah = vowel(rng.uniform(0.1, 0.3), [0.8, 1.1], _VOWELS_HZ[[1, int(rng.integers(3))]])
        parts.add_at(wave, 0.15, log_uniform(rng, 0.1, 1) * parts.faded(ah, 0.07, 0.02))
    burst_s = rng.uniform(0.07, 0.22)
    start_s = rng.uniform(0.45, 0.6)
    tch = parts.hiss(rng, parts.n_samples_in(burst_s + 0.1), log_uniform(rng, 800, 3500), 6000)
    tch = _through_throat(rng, tch, size * rng.uniform([400, 1500, 2400], [900, 2100, 3000]))
    tch *= parts.wander(rng, tch.size, 40, 0.3)
    parts.add_at(wave, start_s, log_uniform(rng, 0.4, 2) * parts.faded(tch, 0.015, 0.12))
    contour = [1.1, rng.uniform(1, 1.3), rng.uniform(0.5, 0.9)]
    oo = vowel(rng.uniform(0.15, 0.45), contour, _VOWELS_HZ[[3, int(rng.integers(5))]])
    oo *= parts.curve(oo.size, [0, 1, 0.6, 0.2, 0], [0, 0.1, 0.35, 0.7, 1])
    parts.add_at(wave, start_s + burst_s - 0.02, oo)
    return wave


def bark(rng: np.random.Generator) -> np.ndarray:
    pitch_hz = log_uniform(rng, 250, 950)
    formants_hz = (pitch_hz / 500) ** 0.5 * rng.uniform([550, 1100, 2100], [950, 1700, 3000])
    roughness = rng.uniform(0.2, 1)
    noise_level = log_uniform(rng, 0.05, 1)
    duration_s = rng.uniform(0.11, 0.26)
    spacing_s = duration_s + log_uniform(rng, 0.08, 0.5)
    count = rng.integers(1, 6)
    wave = parts.silence(count * spacing_s + 0.4)
    for number in range(count):
        n_samples = parts.n_samples_in(duration_s * rng.uniform(0.85, 1.15))
        contour = parts.curve(n_samples, rng.normal([0.7, 1.05, 1, 0.8, 0.55], 0.04))
        source = _buzz(rng, pitch_hz * contour, roughness)
        source += noise_level * rng.standard_normal(n_samples)
        opening = parts.curve(n_samples, [0.7, 1.05, 1, 0.85, 0.65])
        woof = _through_throat(rng, source, [hz * opening for hz in formants_hz])
        woof *= parts.curve(n_samples, [0, 1, 0.8, 0.2, 0], [0, 0.15, 0.45, 0.75, 1])
        parts.add_at(wave, 0.1 + spacing_s * (number + rng.uniform(0, 0.2)), woof)
    return wave


def breaths(rng: np.random.Generator) -> np.ndarray:
    """Breathing, sighs and yawns, which are no snore."""
    wave = parts.silence(5)
    for start_s in np.cumsum(rng.uniform(1, 2.2, 3)) - 1:
        n_samples = parts.n_samples_in(rng.uniform(0.3, 1.5))
        source = parts.hiss(rng, n_samples, log_uniform(rng, 100, 1500), 5000)
        if rng.random() < 0.25:
            pitch_hz = log_uniform(rng, 130, 330) * parts.curve(n_samples, [1, 1.05, 0.8, 0.6])
            source += log_uniform(rng, 1, 20) * _buzz(rng, pitch_hz, 0.1)
        formants_hz = rng.uniform(0.9, 1.3) * _VOWELS_HZ[rng.integers(len(_VOWELS_HZ))]
        breath = _through_throat(rng, source, formants_hz)
        swell = parts.curve(n_samples, [0, *rng.uniform(0.3, 1, 3), 0])
        parts.add_at(wave, start_s, rng.uniform(0.3, 1) * breath * swell)
    return wave


def shout(rng: np.random.Generator) -> np.ndarray:
    """A person's scream, whoop or held note, which is neither a siren nor a cat."""
    n_samples = parts.n_samples_in(log_uniform(rng, 0.6, 2.5))
    contour = rng.uniform([0.6, 0.95, 0.95, 0.9, 0.5], [0.95, 1.05, 1.1, 1.05, 0.95])
    places = np.array([0, 0.1, 0.45, 0.85, 1])
    pitch_hz = log_uniform(rng, 250, 1700) * _smooth_curve(n_samples, contour, places)
    pitch_hz *= parts.wander(rng, n_samples, 12, rng.uniform(0.01, 0.035))
    source = _buzz(rng, pitch_hz, rng.uniform(0.1, 1))
    source += log_uniform(rng, 0.03, 0.6) * rng.standard_normal(n_samples)
    formants_hz = rng.uniform(1.05, 1.4) * _VOWELS_HZ[rng.choice([0, 0, 1, 2, 4])]
    wave = _through_throat(rng, source, formants_hz) * parts.wander(rng, n_samples, 6, 0.2)
    return np.pad(parts.faded(wave, 0.06, 0.15), 2400)
