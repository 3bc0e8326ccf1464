"""Synthetic training audio at RATE_HZ: standard signals, sounds to ignore, and rooms."""

import numpy as np

from ...sources import synthesis
from ...sources.synthesis import RATE_HZ, beeps, coloured_noise, log_uniform, seconds, strike, tone
from .sounds import ROOM_FRAMES, random_response


def alarm(rng: np.random.Generator) -> np.ndarray:
    kind = rng.random()
    duration_s = rng.uniform(2, 6)
    if kind < 0.25:
        return synthesis.smoke_alarm(rng, duration_s)
    if kind < 0.35:  # T4, the carbon monoxide pattern
        pitch_hz = rng.uniform(2800, 3500)
        return beeps(rng, pitch_hz, on_s=0.1, off_s=0.1, count=4, pause_s=5, duration_s=1)
    if kind < 0.7:
        return _travel_clock(rng, duration_s)
    return _buzzer(rng, duration_s)


def _travel_clock(rng: np.random.Generator, duration_s: float) -> np.ndarray:
    pitch_hz = log_uniform(rng, 1500, 4400)
    on_s = rng.uniform(0.04, 0.12)
    count = int(rng.integers(2, 6))
    off_s = on_s * rng.uniform(0.6, 1.4)
    pause_s = rng.uniform(0.2, 0.7)
    return beeps(
        rng, pitch_hz, on_s=on_s, off_s=off_s, count=count, pause_s=pause_s, duration_s=duration_s
    )


def _buzzer(rng: np.random.Generator, duration_s: float) -> np.ndarray:
    """A clock radio's."""
    time = seconds(duration_s)
    period_s = rng.uniform(0.2, 0.9)
    harmonics = rng.uniform(0.1, 1, 14) * np.arange(1, 15) ** -rng.uniform(0, 1.2)
    wave = tone(np.full(time.size, log_uniform(rng, 450, 2600)), harmonics)
    on_s = period_s * rng.uniform(0.4, 0.7)
    return np.where(time % period_s < on_s, wave, 0)


def siren(rng: np.random.Generator) -> np.ndarray:
    kind = rng.choice(["wail", "wail", "yelp", "two-tone"])
    wave = synthesis.siren(rng, rng.uniform(3, 6), kind)
    for _ in range(rng.integers(4)):  # echoes off buildings
        gain = rng.uniform(0.1, 0.7)
        delay_samples = rng.integers(100, RATE_HZ // 3)
        wave += gain * np.roll(wave, delay_samples)
    return wave


def knock(rng: np.random.Generator) -> np.ndarray:
    return synthesis.knocks(rng, int(rng.integers(2, 7)))


def _clap(rng: np.random.Generator, hollow_hz: float) -> np.ndarray:
    """A burst of noise that rings in the hollow of the hands."""
    time = seconds(0.08)
    bins_hz = np.fft.rfftfreq(time.size, 1 / RATE_HZ)
    ratio = (bins_hz + 1) / (hollow_hz * rng.uniform(0.88, 1.12))
    resonance = 1 / (1 + 1j * rng.uniform(2, 5) * (ratio - 1 / ratio))
    response = 0.1 * np.minimum(ratio, 1) + resonance
    noise = rng.normal(size=time.size)
    envelope = np.exp(-time / rng.uniform(0.002, 0.005)) + 0.08 * np.exp(-time / 0.02)
    return np.fft.irfft(np.fft.rfft(noise * envelope) * response)


def claps(rng: np.random.Generator) -> np.ndarray:
    """One person clapping."""
    hollow_hz = rng.uniform(800, 2400)
    spacing_s = rng.uniform(0.18, 0.34)
    count = rng.integers(5, 15)
    wave = np.zeros(round((count + 1) * spacing_s * RATE_HZ))
    for index in range(count):
        clap = _clap(rng, hollow_hz)
        start = round((index + rng.uniform(0, 0.1)) * spacing_s * RATE_HZ)
        wave[start : start + clap.size] += rng.uniform(0.5, 1) * clap
    return wave


def clatter(rng: np.random.Generator) -> np.ndarray:
    """Cutlery, pans and crockery that ring and do not break."""
    objects = []
    for _ in range(rng.integers(1, 4)):
        lowest_hz = log_uniform(rng, 400, 3500)
        n_modes = rng.integers(3, 14)
        objects.append(np.sort(rng.uniform(lowest_hz, 7600, n_modes)))
    decay_s = log_uniform(rng, 0.01, 0.2)
    wave = np.zeros(5 * RATE_HZ)
    start = 0
    for _ in range(rng.integers(1, 14)):
        modes_hz = objects[rng.integers(len(objects))]
        blow = strike(rng, modes_hz, decay_s)[: max(0, wave.size - start)]
        wave[start : start + blow.size] += log_uniform(rng, 0.1, 1) * blow
        start += round(log_uniform(rng, 0.03, 0.5) * RATE_HZ)
    return wave


def machine(rng: np.random.Generator, duration_s: float = 5.0) -> np.ndarray:
    """A fan, drill or blender: noise and a motor's whine, which may spin up and may hammer."""
    time = seconds(duration_s)
    bins_hz = np.fft.rfftfreq(time.size, 1 / RATE_HZ)
    spectrum = np.fft.rfft(coloured_noise(rng, time.size, rng.uniform(0, 2)))
    noise = np.fft.irfft(spectrum * random_response(rng, bins_hz, 6), time.size)
    speed = 1 - rng.uniform(0, 0.8) * np.exp(-time / log_uniform(rng, 0.03, 0.6))
    wobble_knots = rng.normal(1, log_uniform(rng, 1e-4, 0.02), 20)
    wobble = np.interp(time, np.linspace(0, duration_s, wobble_knots.size), wobble_knots)
    whine = tone(log_uniform(rng, 45, 700) * speed * wobble, rng.random(16) ** 3)
    wave = noise / noise.std() + log_uniform(rng, 0.1, 6) * whine
    if rng.random() < 0.3:
        damping = rng.uniform(1, 5)
        hammer_hz = rng.uniform(9, 35)
        wave *= np.exp(-damping * (time * hammer_hz % 1))
    return wave * speed


def hum(rng: np.random.Generator, duration_s: float) -> np.ndarray:
    """Room tone: coloured noise, sometimes with mains hum."""
    time = seconds(duration_s)
    wave = coloured_noise(rng, time.size, rng.uniform(0, 2.2))
    if rng.random() < 0.3:
        gain = rng.uniform(0, 3)
        mains_hz = rng.choice([50, 60])
        wave += gain * tone(np.full(time.size, mains_hz), rng.random(10) ** 3)
    return wave


def ambience(rng: np.random.Generator, duration_s: float) -> np.ndarray:
    """Noise that is never quite steady: rumble, air and far traffic, each wandering in level."""
    time = seconds(duration_s)
    wave = np.zeros(time.size)
    for slope in rng.uniform([0.5, 1.2, 2], [1.5, 2.4, 3.5]):
        knots = np.linspace(0, duration_s, 2 + round(duration_s * log_uniform(rng, 0.5, 12)))
        gain_db = rng.normal(rng.normal(0, 5), rng.uniform(0.5, 4), knots.size)
        wave += coloured_noise(rng, time.size, slope) * 10 ** (np.interp(time, knots, gain_db) / 20)
    return wave


def _melody(rng: np.random.Generator, root_hz: float, note_s: float, n_samples: int) -> np.ndarray:
    """Four notes of one instrument, in any order."""
    time = seconds(note_s)
    harmonics = rng.random(8) / np.arange(1, 9)
    decay = np.exp(-time / log_uniform(rng, 0.1, 1.5))
    release = np.minimum(1, (time[-1] - time) / 0.02)
    pitches_hz = root_hz * 2 ** (rng.integers(30, size=4) / 12)
    notes = [tone(np.full(time.size, pitch), harmonics) * decay * release for pitch in pitches_hz]
    order = rng.integers(len(notes), size=n_samples // time.size + 1)
    return np.concatenate([notes[index] for index in order])[:n_samples]


def tune(rng: np.random.Generator, duration_s: float) -> np.ndarray:
    """A radio in the room: three melodies on one beat, over room tone."""
    room_tone = hum(rng, duration_s)
    beat_s = rng.uniform(0.2, 0.6)
    root_hz = log_uniform(rng, 60, 220)
    wave = np.zeros(room_tone.size)
    for n_beats in rng.integers(1, 4, size=3):
        wave += _melody(rng, root_hz, n_beats * beat_s, wave.size)
    return wave / wave.std() + 0.1 * room_tone


def _vowel(rng: np.random.Generator, pitch_hz: float) -> np.ndarray:
    """A gliding pitch through three formants."""
    time = seconds(rng.uniform(0.08, 0.35))
    glide_hz = np.interp(time, time[[0, -1]], pitch_hz * rng.uniform(0.85, 1.2, 2))
    partials_hz = pitch_hz * np.arange(1, 4500 // pitch_hz)
    formants_hz = rng.uniform([280, 850, 2200], [850, 2300, 3300])
    widths_hz = [90, 130, 200]
    # (partial, formant)
    gains = [1, 0.5, 0.15] / (1 + ((partials_hz[:, None] - formants_hz) / widths_hz) ** 2)
    return tone(glide_hz, gains.sum(axis=1)) * np.hanning(time.size) ** 0.5 * rng.random()


def voice(rng: np.random.Generator) -> np.ndarray:
    """Syllables: vowels, each followed by a hiss or a pause."""
    pitch_hz = log_uniform(rng, 85, 420)
    parts = []
    for _ in range(rng.integers(2, 10)):
        parts.append(_vowel(rng, pitch_hz))
        hiss = np.diff(rng.normal(size=rng.integers(300, 2000)), 2)
        if rng.random() < 0.4:
            parts.append(0.03 * hiss * np.hanning(hiss.size))
        else:
            parts.append(np.zeros(hiss.size))
    return np.concatenate(parts)


def room(rng: np.random.Generator, hop_samples: int) -> np.ndarray:
    """An impulse response: the direct sound, a few echoes, and a tail whose treble dies first."""
    hops = np.arange(ROOM_FRAMES * hop_samples) / hop_samples
    decay_hops = log_uniform(rng, 2, 11)
    noise = rng.normal(size=hops.size)
    bass = np.convolve(noise, np.hanning(7) / 3, "same")
    treble = noise - bass
    response = bass * np.exp(-hops / decay_hops) + treble * np.exp(-hops / (0.6 * decay_hops))
    echoes = rng.integers(hop_samples // 5, 3 * hop_samples, 6)
    response[echoes] += rng.normal(0, 5, echoes.size)
    fade_in = np.minimum(1, 3 * hops)
    response *= fade_in * 10 ** rng.uniform(-0.7, 0.25) / np.linalg.norm(response)
    response[0] = 1
    return response.astype(np.float32)


MAKERS = {
    "alarm": alarm,
    "siren": siren,
    "knock": knock,
    "applause": claps,
    "clatter": clatter,
    "machine": machine,
    "speech": voice,
}
