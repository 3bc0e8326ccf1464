"""Synthetic warnings and look-alikes, and the rooms and walls through which they are heard.

Each maker draws one sound of duration_s at RATE_HZ, with a peak near 1.
"""

from collections.abc import Sequence

import numpy as np
from scipy import signal

from aedstream.sources import synthesis
from aedstream.sources.synthesis import RATE_HZ, log_uniform, seconds
from train.synthesis.parts import add_at

PIEZO_HZ = (2800, 3500)
# The direct sound is over this soon after a room's peak: 2.5 ms.
_DIRECT_SAMPLES = RATE_HZ // 400
# A wall takes 6 dB for each octave above this.
_WALL_CORNER_HZ = 250
# A sounder takes 4 ms to start or stop.
_RAMP = np.hanning(RATE_HZ // 250)
_MORSE_LETTERS = (
    ".- -... -.-. -.. . ..-. --. .... .. .--- -.- .-.. -- "
    "-. --- .--. --.- .-. ... - ..- ...- .-- -..- -.-- --.."
)
# The partials of a free tube, as multiples of its lowest.
_TUBE_PARTIALS = np.array([1, 2.76, 5.4])


def groups_of_beeps(
    rng: np.random.Generator,
    duration_s: float,
    pitch_hz: float,
    *,
    beep_s: float,
    count: int,
    pause_s: float,
) -> np.ndarray:
    """Up to 8% faster or slower than asked, as real alarms are."""
    tempo = rng.uniform(0.92, 1.08)
    on_s, off_s = beep_s * tempo * rng.uniform(0.97, 1.03, 2)
    rhythm = {"on_s": on_s, "off_s": off_s, "pause_s": pause_s * tempo}
    return synthesis.beeps(rng, pitch_hz, count=count, duration_s=duration_s, **rhythm)


def t3(
    rng: np.random.Generator, duration_s: float, pitches_hz: tuple[float, float] = PIEZO_HZ
) -> np.ndarray:
    pitch_hz = rng.uniform(*pitches_hz)
    return groups_of_beeps(rng, duration_s, pitch_hz, beep_s=0.5, count=3, pause_s=1.5)


def t4(rng: np.random.Generator, duration_s: float) -> np.ndarray:
    pitch_hz = rng.uniform(*PIEZO_HZ)
    return groups_of_beeps(rng, duration_s, pitch_hz, beep_s=0.1, count=4, pause_s=5)


def buzzer_t3(rng: np.random.Generator, duration_s: float) -> np.ndarray:
    """A low note with strong harmonics and some rattle."""
    time = seconds(duration_s)
    pitch_hz = log_uniform(rng, 100, 500)
    numbers = np.arange(1, int(RATE_HZ / 2 / pitch_hz))
    amplitudes = numbers ** -rng.uniform(0.3, 1) * rng.uniform(0.3, 1, numbers.size)
    # One cycle, which is then read at the pitch.
    cycle = np.fft.irfft(np.r_[0, amplitudes * np.exp(2j * np.pi * rng.random(numbers.size))], 4096)
    buzz = cycle[(time * pitch_hz % 1 * cycle.size).astype(int)]
    buzz = buzz / buzz.std() + rng.normal(0, 0.2, time.size)
    beats = time / rng.uniform(0.92, 1.08)
    return _switched(buzz, (beats % 4 < 3) & (beats % 1 < 0.5))


def pulses(rng: np.random.Generator, duration_s: float) -> np.ndarray:
    """A piezo horn that beeps two to five times a second, without pauses."""
    time = seconds(duration_s)
    is_on = time / rng.uniform(0.2, 0.45) % 1 < rng.uniform(0.6, 0.8)
    return _switched(steady_tone(rng, duration_s), is_on)


def sweep(rng: np.random.Generator, duration_s: float) -> np.ndarray:
    """Across the piezo's range, one to seven times a second: upward, or up and down."""
    cycle = seconds(duration_s) * log_uniform(rng, 1, 7) % 1
    top_at = rng.choice([0.5, 0.99])
    low_hz, high_hz = PIEZO_HZ
    pitch_hz = np.interp(cycle, [0, top_at, 1], [low_hz, high_hz, low_hz])
    return synthesis.tone(pitch_hz, np.array([1, 0.1]))


def steady_tone(rng: np.random.Generator, duration_s: float) -> np.ndarray:
    return np.sin(2 * np.pi * rng.uniform(*PIEZO_HZ) * seconds(duration_s))


def chirp(rng: np.random.Generator) -> np.ndarray:
    """A piezo horn's, of 30 to 100 ms."""
    n_samples = round(rng.uniform(0.03, 0.1) * RATE_HZ)
    is_on = np.pad(np.ones(n_samples), _RAMP.size)
    return _switched(steady_tone(rng, is_on.size / RATE_HZ), is_on)


def morse(rng: np.random.Generator, duration_s: float) -> np.ndarray:
    """Random words at 5 to 35 a minute, at a radio's pitch or a piezo's."""
    unit_s = 1.2 / log_uniform(rng, 5, 35)
    letters = _MORSE_LETTERS.split()
    units: list[int] = []
    while len(units) * unit_s < duration_s:
        for letter in rng.choice(letters, rng.integers(1, 8)):
            for mark in letter:
                units += [1, 0] if mark == "." else [1, 1, 1, 0]
            units += [0] * 2
        units += [0] * 4
    time = seconds(duration_s)
    pitch_hz = rng.uniform(*PIEZO_HZ) if rng.random() < 0.5 else rng.uniform(450, 1200)
    is_on = np.take(units, (time / unit_s).astype(int))
    return _switched(np.sin(2 * np.pi * pitch_hz * time), is_on)


def wind_chimes(rng: np.random.Generator, duration_s: float) -> np.ndarray:
    """Five tubes, struck at random."""
    lowest_hz = log_uniform(rng, 400, 3000)
    decay_s = log_uniform(rng, 0.1, 1)
    tubes = []
    for semitones in (0, 2, 4, 7, 9):
        modes_hz = lowest_hz * 2 ** (semitones / 12) * _TUBE_PARTIALS
        tubes.append(synthesis.strike(rng, modes_hz[modes_hz < RATE_HZ / 2], decay_s))
    n_strikes = round(duration_s * log_uniform(rng, 1, 6))
    strikes = [rng.uniform(0.2, 1) * tubes[tube] for tube in rng.integers(5, size=n_strikes)]
    return scatter(duration_s, strikes, rng.uniform(0, duration_s, n_strikes).tolist())


def reversing_truck(rng: np.random.Generator, duration_s: float) -> np.ndarray:
    """About one beep a second. Its level wanders as it moves."""
    time = seconds(duration_s)
    is_on = time / rng.uniform(0.7, 1.2) % 1 < 0.5
    pitch_hz = rng.uniform(*PIEZO_HZ) if rng.random() < 0.3 else rng.uniform(900, 1500)
    tone = synthesis.tone(np.full(time.size, pitch_hz), np.array([1, 0.3, 0.2]))
    wander_db = 3 * np.sin(2 * np.pi * time / rng.uniform(5, 20))
    return _switched(tone * 10 ** (wander_db / 20), is_on)


def microwave(rng: np.random.Generator, duration_s: float) -> np.ndarray:
    """Three to five long beeps, and again as a reminder every 10 to 30 s."""
    pitch_hz = rng.uniform(1900, 4100)
    count = int(rng.integers(3, 6))
    pause_s = rng.uniform(10, 30)
    return groups_of_beeps(rng, duration_s, pitch_hz, beep_s=0.5, count=count, pause_s=pause_s)


def scatter(
    duration_s: float, sounds: Sequence[np.ndarray], times_s: Sequence[float]
) -> np.ndarray:
    """Add each sound at its time."""
    samples = np.zeros(round(duration_s * RATE_HZ), np.float32)
    for sound, time_s in zip(sounds, times_s, strict=True):
        add_at(samples, time_s, sound)
    return samples


def through_a_wall(samples: np.ndarray, room: np.ndarray) -> np.ndarray:
    """A measured room without its direct sound, and then a wall. The result has unit RMS."""
    echo = room[np.abs(room).argmax() + _DIRECT_SAMPLES :]
    numerator, denominator = signal.butter(1, _WALL_CORNER_HZ, fs=RATE_HZ)
    muffled_echo = signal.lfilter(numerator, denominator, echo).astype(np.float32)
    heard = signal.oaconvolve(samples.astype(np.float32), muffled_echo)[: samples.size]
    return heard / heard.std()


def _switched(wave: np.ndarray, is_on: np.ndarray) -> np.ndarray:
    envelope = np.convolve(is_on, _RAMP / _RAMP.sum(), "same")
    return envelope * wave / np.abs(wave).max()
