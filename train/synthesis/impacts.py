"""Things that are struck: doors, hands and panes, and a kitchen's boards and crockery."""

from collections.abc import Callable

import numpy as np

from aedstream.sources.synthesis import RATE_HZ, log_uniform

from . import parts

# For each material of a door: the range of its lowest mode, of its highest, and of its decay.
_DOORS = {
    "wood": ((70, 220), (1500, 5000), (0.01, 0.035)),
    "metal": ((70, 260), (2500, 7000), (0.03, 0.15)),
    "glass": ((110, 380), (2500, 7000), (0.015, 0.05)),
}
# A panel's modes are evenly dense. With far fewer, it would sound like a xylophone.
_N_PANEL_MODES = 160
Blow = Callable[[], np.ndarray]


def _object(
    rng: np.random.Generator, modes_hz: np.ndarray, decay_s: float, rolloff: float, click: float
) -> Blow:
    """Blows on one object, each in a slightly different place. click is the contact's level."""
    ratios = modes_hz / modes_hz.min()
    gains = ratios**-rolloff * rng.lognormal(0, 0.7, ratios.size)
    decays_s = decay_s * ratios ** -rng.uniform(0.2, 0.7) * rng.lognormal(0, 0.3, ratios.size)
    contact_s = log_uniform(rng, 0.001, 0.012)

    def blow() -> np.ndarray:
        signs = rng.choice([-1, 1], gains.size)
        wave = parts.ring(modes_hz, gains * signs * rng.lognormal(0, 0.25, gains.size), decays_s, 1)
        wave /= np.abs(wave).max()
        parts.add_at(wave, 0, click * rng.standard_normal(800) * parts.decay(800, contact_s))
        return wave

    return blow


def _door(rng: np.random.Generator) -> Blow:
    material = rng.choice(list(_DOORS), p=[0.45, 0.4, 0.15])
    lowest_hz, highest_hz, decay_s = (log_uniform(rng, *limits) for limits in _DOORS[material])
    modes_hz = np.r_[lowest_hz, rng.uniform(lowest_hz, highest_hz, _N_PANEL_MODES)]
    return _object(rng, modes_hz, decay_s, rng.uniform(0.2, 1.4), log_uniform(rng, 0.005, 0.15))


def _in_rhythm(
    rng: np.random.Generator, blow: Blow, count: int, spacing_s: float, jitter: float
) -> np.ndarray:
    wave = parts.silence(count * spacing_s + 0.9)
    start_s = 0.1
    for _ in range(count):
        parts.add_at(wave, start_s, rng.uniform(0.55, 1) * blow())
        start_s += spacing_s * rng.lognormal(0, jitter)
    return wave


def knocks(rng: np.random.Generator) -> np.ndarray:
    return _in_rhythm(rng, _door(rng), int(rng.integers(2, 8)), rng.uniform(0.12, 0.29), 0.06)


def on_another_door(rng: np.random.Generator, samples: np.ndarray) -> np.ndarray:
    """Real blows, which set a door of any material ringing."""
    ringing = parts.convolved(parts.band_passed(samples, 600, 8000, order=1), _door(rng)())
    return parts.at_unit_rms(samples) + log_uniform(rng, 0.5, 4) * parts.at_unit_rms(
        ringing[: samples.size]
    )


def claps(rng: np.random.Generator) -> np.ndarray:
    """One person, or a few. A clap is a burst of noise that rings in the hollow of the hands."""
    wave = parts.silence(4.5)
    for _ in range(rng.choice([1, 1, 1, 2, 3, 6])):
        hollow_hz = log_uniform(rng, 650, 2600)
        width_hz = hollow_hz * rng.uniform(0.15, 0.6)
        burst_s = log_uniform(rng, 0.0015, 0.006)
        echo_s = log_uniform(rng, 0.015, 0.09)
        envelope = parts.decay(4000, burst_s) + rng.uniform(0.02, 0.15) * parts.decay(4000, echo_s)
        spacing_s = rng.uniform(0.17, 0.38)
        for start_s in np.arange(rng.uniform(0, spacing_s), rng.uniform(1.5, 4), spacing_s):
            noise = np.diff(rng.standard_normal(4001)) * envelope
            centre_hz = np.full(4000, hollow_hz * rng.lognormal(0, 0.08))
            clap = parts.at_unit_rms(parts.through_formant(noise, centre_hz, width_hz))
            clap += 0.25 * parts.at_unit_rms(noise)
            parts.add_at(wave, start_s + rng.normal(0, 0.008), rng.uniform(0.5, 1) * clap)
    return wave


def shatter(rng: np.random.Generator) -> np.ndarray:
    """A crash, and then shards that land ever more rarely, each ringing at its own pitches."""
    wave = parts.silence(2.2)
    crash = parts.hiss(rng, RATE_HZ // 2, log_uniform(rng, 400, 2500), 9000)
    parts.add_at(wave, 0.1, crash * parts.decay(crash.size, log_uniform(rng, 0.02, 0.12)))
    settle_s = log_uniform(rng, 0.1, 0.45)
    lowest_hz = log_uniform(rng, 1200, 3500)
    ring_s = log_uniform(rng, 0.008, 0.05)
    for delay_s in rng.exponential(settle_s, round(log_uniform(rng, 25, 200))):
        level = 0.4 * rng.lognormal(0, 0.7) * np.exp(-0.5 * delay_s / settle_s)
        modes_hz = rng.uniform(lowest_hz, 7800, 4)
        shard = parts.ring(modes_hz, level * rng.random(4), ring_s * rng.lognormal(0, 0.5, 4))
        parts.add_at(shard, 0, level * rng.standard_normal(60) * parts.decay(60, 0.001))
        parts.add_at(wave, 0.1 + delay_s, shard)
    return wave


def chopping(rng: np.random.Generator) -> np.ndarray:
    """A knife crunches through food, and then meets the board."""
    modes_hz = rng.uniform(log_uniform(rng, 120, 700), 7500, _N_PANEL_MODES)
    decay_s = log_uniform(rng, 0.006, 0.03)
    board = _object(rng, modes_hz, decay_s, rng.uniform(0, 0.9), log_uniform(rng, 0.05, 0.5))
    crunch_s = log_uniform(rng, 0.02, 0.25)
    crunch_level = log_uniform(rng, 0.01, 0.25)
    crunch_hz = log_uniform(rng, 400, 2500)

    def chop() -> np.ndarray:
        n_samples = parts.n_samples_in(crunch_s * rng.uniform(0.6, 1.4))
        crunch = parts.band_passed(parts.crackle(rng, np.full(n_samples, 900), 1), crunch_hz, 7000)
        crunch = crunch_level * parts.at_unit_rms(crunch) * parts.curve(n_samples, [0, 1, 0.7])
        return np.r_[crunch, rng.lognormal(0, 0.4) * board()]

    spacing_s = log_uniform(rng, 0.18, 0.9)
    return _in_rhythm(rng, chop, int(4.5 / spacing_s), spacing_s, rng.uniform(0.04, 0.35))


def crockery(rng: np.random.Generator) -> np.ndarray:
    """Plates, pans and cutlery being stacked, stirred or dropped: the same few pitches recur."""
    things = []
    for _ in range(rng.integers(1, 6)):
        modes_hz = rng.uniform(log_uniform(rng, 300, 3500), 7800, rng.integers(10, 70))
        decay_s = log_uniform(rng, 0.006, 0.1)
        things.append(_object(rng, modes_hz, decay_s, rng.random(), log_uniform(rng, 0.05, 0.8)))
    wave = parts.silence(5)
    for start_s in rng.uniform(0, 4.3, round(log_uniform(rng, 2, 18))):
        blow = things[rng.integers(len(things))]()
        level = log_uniform(rng, 0.08, 1)
        if rng.random() < 0.2:  # it slides first
            n_samples = parts.n_samples_in(rng.uniform(0.1, 0.5))
            friction = parts.crackle(rng, np.full(n_samples, 1500), 0.8) * np.hanning(n_samples)
            scrape = parts.at_unit_rms(parts.convolved(friction, blow[:1600]))
            parts.add_at(wave, start_s - 0.2, 0.1 * level * scrape)
        bounce_s = log_uniform(rng, 0.015, 0.12)
        for _ in range(rng.choice([1, 1, 2, 3, 6])):
            parts.add_at(wave, start_s, level * blow)
            start_s += bounce_s * rng.uniform(0.6, 1.4)
            bounce_s *= 0.8
            level *= rng.uniform(0.4, 1)
    return wave


def cupboard(rng: np.random.Generator) -> np.ndarray:
    """Doors, drawers and lids: rumbling slides, and lone thuds with a rattle."""
    thud = _door(rng)
    wave = parts.silence(5)
    for start_s in np.cumsum(rng.uniform(0.6, 1.8, rng.integers(1, 4))) - 0.5:
        slide_s = rng.choice([0.02, rng.uniform(0.2, 0.7)])
        n_samples = parts.n_samples_in(slide_s)
        friction = parts.crackle(rng, np.full(n_samples, log_uniform(rng, 100, 3000)), 0.8)
        rumble = parts.convolved(friction * np.hanning(n_samples), np.diff(thud()[:800]))
        parts.add_at(wave, start_s, log_uniform(rng, 0.01, 0.15) * parts.at_unit_rms(rumble))
        level = rng.uniform(0.3, 1)
        for delay_s in np.r_[0, rng.uniform(0.01, 0.1, rng.integers(4))]:
            parts.add_at(wave, start_s + slide_s + delay_s, level * thud())
            level *= rng.uniform(0.2, 0.7)
    return wave
