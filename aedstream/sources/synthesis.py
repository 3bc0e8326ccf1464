"""Synthetic alarms, sirens and knocks, for the demo and to widen the training data.

Each function draws one sound at RATE_HZ, with a peak near 1. The order of the draws from rng is
part of what a seed means, so changing it changes every sound.
"""

import numpy as np

RATE_HZ = 16000
# Just under half the rate. A harmonic above it would alias.
_HIGHEST_HZ = 0.49 * RATE_HZ
# The range of the length of one cycle, for each kind of siren.
_SIREN_PERIODS_S = {"wail": (2.5, 7.0), "yelp": (0.2, 0.45), "two-tone": (0.8, 2.2)}
# After this many time constants, a blow has fallen by 60 dB.
_RING_DECAYS = 7
# The time constant of the noise at the moment of a blow.
_CLICK_S = 0.004
# Coloured noise is flat below this, or its lowest bins would hold nearly all the power.
_LOWEST_NOISE_HZ = 40


def seconds(duration_s: float) -> np.ndarray:
    """The time of each sample."""
    return np.arange(round(duration_s * RATE_HZ)) / RATE_HZ


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def tone(pitch_hz: np.ndarray, harmonics: np.ndarray) -> np.ndarray:
    """A tone that follows a pitch curve, with the given amplitudes and no aliasing."""
    phase = 2 * np.pi * np.cumsum(pitch_hz) / RATE_HZ
    wave = np.zeros(pitch_hz.size)
    for number, amplitude in enumerate(harmonics, start=1):
        harmonic = amplitude * np.sin(number * phase)
        wave += np.where(number * pitch_hz < _HIGHEST_HZ, harmonic, 0)
    return wave / np.abs(wave).max()


def beeps(
    rng: np.random.Generator,
    pitch_hz: float,
    *,
    on_s: float,
    off_s: float,
    count: int,
    pause_s: float,
    duration_s: float,
) -> np.ndarray:
    """Groups of count beeps, with pause_s of silence between groups."""
    time = seconds(duration_s)
    beep_period_s = on_s + off_s
    group_s = count * beep_period_s - off_s
    into_group_s = time % (group_s + pause_s)
    is_on = (into_group_s < group_s) & (into_group_s % beep_period_s < on_s)
    ramp = np.hanning(rng.integers(16, 160))  # 1 to 10 ms
    envelope = np.convolve(is_on, ramp / ramp.sum(), "same")
    rolloff = rng.uniform(0.05, 0.7)
    harmonics = rolloff ** np.arange(8) * rng.uniform(0.3, 1, 8)
    return tone(np.full(time.size, pitch_hz), harmonics) * envelope


def smoke_alarm(rng: np.random.Generator, duration_s: float) -> np.ndarray:
    """The T3 pattern: three beeps of 0.5 s, 0.5 s apart, then 1.5 s of silence."""
    pitch_hz = rng.uniform(2800, 3500)
    return beeps(rng, pitch_hz, on_s=0.5, off_s=0.5, count=3, pause_s=1.5, duration_s=duration_s)


def siren(rng: np.random.Generator, duration_s: float, kind: str) -> np.ndarray:
    """kind is wail (a slow sweep), yelp (a fast sweep) or two-tone."""
    time = seconds(duration_s)
    period_s = rng.uniform(*_SIREN_PERIODS_S[kind])
    cycle = (time / period_s + rng.random()) % 1  # how far through its cycle each sample is
    pitch_hz = _two_tone_pitch(rng, cycle) if kind == "two-tone" else _swept_pitch(rng, cycle)
    rolloff = rng.uniform(0.8, 3)
    harmonics = np.arange(1, 11) ** -rolloff * rng.uniform(0.3, 1, 10)
    harmonics[1::2] *= rng.random()  # the even ones
    return tone(pitch_hz, harmonics)


def _two_tone_pitch(rng: np.random.Generator, cycle: np.ndarray) -> np.ndarray:
    low_hz = rng.uniform(380, 800)
    high_hz = low_hz * rng.uniform(1.18, 1.36)
    return np.where(cycle < 0.5, low_hz, high_hz)


def _swept_pitch(rng: np.random.Generator, cycle: np.ndarray) -> np.ndarray:
    """Up and down once a cycle, lingering near the top."""
    top_at = rng.uniform(0.3, 0.6)
    triangle = np.interp(cycle, [0, top_at, 1], [0, 1, 0])
    low_hz = rng.uniform(500, 800)
    high_hz = rng.uniform(1200, 1800)
    curvature = rng.uniform(1, 2.2)
    sweep = 1 - (1 - triangle) ** curvature
    return low_hz + (high_hz - low_hz) * sweep


def strike(rng: np.random.Generator, modes_hz: np.ndarray, decay_s: float) -> np.ndarray:
    """One blow on an object that rings at modes_hz; higher modes are weaker and die sooner."""
    time = seconds(_RING_DECAYS * decay_s)
    pitches_hz = modes_hz[:, None]  # (mode, 1), to broadcast against time
    ratio = pitches_hz / modes_hz.min()
    envelopes = np.exp(-time * ratio**0.4 / decay_s)
    modes = np.sin(2 * np.pi * pitches_hz * time) * envelopes  # (mode, sample)
    gains = rng.uniform(0.3, 1, ratio.shape)
    wave = (modes * gains * ratio**-0.6).sum(axis=0)
    click_level = rng.uniform(0.02, 0.2)
    wave += rng.normal(0, click_level, time.size) * np.exp(-time / _CLICK_S)
    return wave / np.abs(wave).max()


def knocks(rng: np.random.Generator, count: int) -> np.ndarray:
    """Knuckles on a wooden door."""
    lowest_hz = rng.uniform(80, 170)
    highest_hz = rng.uniform(1200, 2600)
    modes_hz = np.geomspace(lowest_hz, highest_hz, 20)
    modes_hz *= rng.uniform(0.9, 1.1, modes_hz.size)
    decay_s = rng.uniform(0.02, 0.045)
    spacing_s = rng.uniform(0.14, 0.26)
    wave = np.zeros(round((count * spacing_s + _RING_DECAYS * decay_s) * RATE_HZ))
    for index in range(count):
        lateness = rng.uniform(0, 0.08)
        if index == 0:
            lateness = 0  # the first blow is the sound's onset
        start = round((index + lateness) * spacing_s * RATE_HZ)
        blow = strike(rng, modes_hz, decay_s)
        wave[start : start + blow.size] += rng.uniform(0.6, 1) * blow
    return wave


def coloured_noise(rng: np.random.Generator, n_samples: int, slope: float) -> np.ndarray:
    """Noise of unit RMS whose power falls as frequency ** -slope: 0 is white, 1 pink, 2 brown."""
    bins_hz = np.fft.rfftfreq(n_samples, 1 / RATE_HZ)
    white = np.fft.rfft(rng.normal(size=n_samples))
    gains = np.maximum(bins_hz, _LOWEST_NOISE_HZ) ** (-slope / 2)
    noise = np.fft.irfft(white * gains, n_samples)
    return noise / noise.std()


def demo_scene(seed: int = 0) -> tuple[np.ndarray, list[tuple[float, str]]]:
    """Return a scene in a quiet room, and the onset and name of each of its sounds."""
    rng = np.random.default_rng(seed)
    scene = 0.002 * coloured_noise(rng, 17 * RATE_HZ, slope=1)
    parts = [
        (1.0, "knocks", knocks(rng, 4)),
        (3.5, "a siren", siren(rng, 3.0, "yelp")),
        (8.0, "a smoke alarm", smoke_alarm(rng, 7.0)),
    ]
    for onset_s, _, wave in parts:
        start = round(onset_s * RATE_HZ)
        scene[start : start + wave.size] += 0.15 * wave
    return scene.astype(np.float32), [(onset_s, name) for onset_s, name, _ in parts]
