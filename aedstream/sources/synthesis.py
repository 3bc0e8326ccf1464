"""Synthetic alarms, sirens and knocks, for the demo and to widen the training data.

Each function draws one sound at RATE_HZ, with a peak near 1.
"""

import numpy as np

RATE_HZ = 16000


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
        wave += amplitude * np.sin(number * phase) * (number * pitch_hz < 0.49 * RATE_HZ)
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
    group_s = count * (on_s + off_s) - off_s
    within = time % (group_s + pause_s)
    gate = (within < group_s) & (within % (on_s + off_s) < on_s)
    ramp = np.hanning(rng.integers(16, 160))
    harmonics = rng.uniform(0.05, 0.7) ** np.arange(8) * rng.uniform(0.3, 1, 8)
    wave = tone(np.full(time.size, pitch_hz), harmonics)
    return wave * np.convolve(gate, ramp / ramp.sum(), "same")


def smoke_alarm(rng: np.random.Generator, duration_s: float) -> np.ndarray:
    """The T3 pattern: three beeps of 0.5 s, 0.5 s apart, then 1.5 s of silence."""
    pitch_hz = rng.uniform(2800, 3500)
    return beeps(rng, pitch_hz, on_s=0.5, off_s=0.5, count=3, pause_s=1.5, duration_s=duration_s)


def siren(rng: np.random.Generator, duration_s: float, kind: str) -> np.ndarray:
    """kind is wail (a slow sweep), yelp (a fast sweep) or two-tone."""
    period_s = {"wail": (2.5, 7.0), "yelp": (0.2, 0.45), "two-tone": (0.8, 2.2)}[kind]
    time = seconds(duration_s)
    cycle = (time / rng.uniform(*period_s) + rng.random()) % 1
    if kind == "two-tone":
        pitch_hz = rng.uniform(380, 800) * np.where(cycle < 0.5, 1, rng.uniform(1.18, 1.36))
    else:
        sweep = np.interp(cycle, [0, rng.uniform(0.3, 0.6), 1], [0, 1, 0])
        low_hz, high_hz = rng.uniform(500, 800), rng.uniform(1200, 1800)
        pitch_hz = low_hz + (high_hz - low_hz) * (1 - (1 - sweep) ** rng.uniform(1, 2.2))
    harmonics = np.arange(1, 11) ** -rng.uniform(0.8, 3) * rng.uniform(0.3, 1, 10)
    harmonics[1::2] *= rng.random()
    return tone(pitch_hz, harmonics)


def strike(rng: np.random.Generator, modes_hz: np.ndarray, decay_s: float) -> np.ndarray:
    """One blow on an object that rings at modes_hz; higher modes are weaker and die sooner."""
    time = seconds(7 * decay_s)
    ratio = (modes_hz / modes_hz.min())[:, None]
    modes = np.sin(2 * np.pi * modes_hz[:, None] * time) * np.exp(-time * ratio**0.4 / decay_s)
    wave = (modes * rng.uniform(0.3, 1, ratio.shape) * ratio**-0.6).sum(axis=0)
    wave += rng.normal(0, rng.uniform(0.02, 0.2), time.size) * np.exp(-time / 0.004)
    return wave / np.abs(wave).max()


def knocks(rng: np.random.Generator, count: int) -> np.ndarray:
    """Knuckles on a wooden door."""
    modes_hz = np.geomspace(rng.uniform(80, 170), rng.uniform(1200, 2600), 20)
    modes_hz *= rng.uniform(0.9, 1.1, modes_hz.size)
    decay_s, spacing_s = rng.uniform(0.02, 0.045), rng.uniform(0.14, 0.26)
    wave = np.zeros(round((count * spacing_s + 7 * decay_s) * RATE_HZ))
    for index in range(count):
        start = round((index + rng.uniform(0, 0.08) * bool(index)) * spacing_s * RATE_HZ)
        blow = strike(rng, modes_hz, decay_s)
        wave[start : start + blow.size] += rng.uniform(0.6, 1) * blow
    return wave


def coloured_noise(rng: np.random.Generator, n_samples: int, slope: float) -> np.ndarray:
    """Noise of unit RMS whose power falls as frequency ** -slope: 0 is white, 1 pink, 2 brown."""
    bins_hz = np.fft.rfftfreq(n_samples, 1 / RATE_HZ)
    spectrum = np.fft.rfft(rng.normal(size=n_samples)) * np.maximum(bins_hz, 40) ** (-slope / 2)
    noise = np.fft.irfft(spectrum, n_samples)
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
