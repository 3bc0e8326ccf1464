"""Mixing sounds over backgrounds into scenes whose labels are known exactly."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...detector.builder import build
from ...labels.energy import hop_power
from ...model.features import FeatureSpec
from ...model.frontend import FrontendSpec
from .sounds import Sound, random_response

# A class that every sound but the background belongs to.
ANY = "(any sound)"
_LEAD_FRAMES = 100


@dataclass(frozen=True)
class Scene:
    """Audio, and what is true at each hop of it.

    sounding and unsure are shaped (hop, class). loudest is the index of the sound that has lately
    had the most power, loudness is that power, and position is the hop within that sound.
    """

    samples: np.ndarray
    sounding: np.ndarray
    unsure: np.ndarray
    loudest: np.ndarray
    position: np.ndarray
    loudness: np.ndarray


@dataclass(frozen=True)
class SceneSpec:
    n_frames: int = 800
    mean_gap_frames: float = 90
    target_share: float = 0.5
    overlap_share: float = 0.35
    snr_db: tuple[float, float] = (0.0, 32.0)
    # Adds what real microphones suffer: gain steps, mutes, clipping, sounds that began earlier.
    rough: bool = True
    # Of the microphones that hear is told to imitate, the share that lose their treble.
    narrow_share: float = 0.0


class Mixer:
    """Draws scenes from a bank. Sounds labelled background lie under the others."""

    def __init__(self, sounds: Sequence[Sound], labels: Sequence[str], spec: FeatureSpec) -> None:
        self.sounds, self.labels, self.spec = sounds, list(labels), spec
        names = np.array([sound.label for sound in sounds])
        self._targets = [own for label in labels if (own := np.flatnonzero(names == label)).size]
        self._backgrounds = np.flatnonzero(names == "background")
        self._distractors = np.flatnonzero(~np.isin(names, [*labels, "background"]))
        # How strongly each sound last fooled the net, from 0 to 1. Hard ones are drawn more often.
        self.hardness = np.zeros(len(sounds), np.float32)

    def mix(self, rng: np.random.Generator, plan: SceneSpec) -> Scene:
        hop, n_hops = self.spec.hop_samples, plan.n_frames
        scene = Scene(
            np.zeros(n_hops * hop, np.float32),
            np.zeros((n_hops, len(self.labels)), bool),
            np.zeros((n_hops, len(self.labels)), bool),
            np.zeros(n_hops, int),
            np.zeros(n_hops, int),
            np.zeros(n_hops, np.float32),
        )
        floor = 10 ** (rng.uniform(-72, -38) / 20)
        background = rng.choice(self._backgrounds)
        length = self.sounds[background].sounding.size
        for start in range(-rng.integers(max(1, length - n_hops)), n_hops, length):
            self._add(scene, background, start, floor)
        self._add_sounds(rng, scene, plan, floor)
        if plan.rough:
            self._roughen(rng, scene)
        return scene

    def _add_sounds(
        self, rng: np.random.Generator, scene: Scene, plan: SceneSpec, floor: float
    ) -> None:
        n_hops = plan.n_frames
        start = round(rng.exponential(plan.mean_gap_frames))
        if plan.rough and rng.random() < 0.15:
            start = -int(rng.integers(_LEAD_FRAMES) * rng.integers(2))
        busy_until, busy_snr_db = start, 0.0
        while start < n_hops:
            index = self._draw(rng, plan)
            length = self.sounds[index].sounding.size
            if not plan.rough and start + length > n_hops:
                break
            snr_db = rng.uniform(*plan.snr_db) + 20 * (plan.rough and rng.random() < 0.1)
            if plan.rough and start < busy_until and rng.random() < 0.7:
                # A sound that another drowns out teaches nothing about hearing both.
                snr_db = max(plan.snr_db[0], busy_snr_db + rng.normal(2, 6))
            if start + length > busy_until:
                busy_until, busy_snr_db = start + length, snr_db
            rms = min(floor * 10 ** (snr_db / 20), 0.2)
            self._add(scene, index, start, rms)
            if plan.rough and rng.random() < 0.2:
                # Noise that comes and goes with the sound, as traffic does when a window opens.
                lead, tail = (rng.integers(_LEAD_FRAMES, size=2) * rng.integers(2)).tolist()
                noise_rms = rms * 10 ** (-rng.uniform(-5, 18) / 20)
                noise = rng.choice(self._backgrounds)
                self._add(scene, noise, start - lead, noise_rms, lead + length + tail)
            if rng.random() < plan.overlap_share:
                start += int(rng.integers(length)) + 1
            else:
                start += length + round(rng.exponential(plan.mean_gap_frames))

    def _draw(self, rng: np.random.Generator, plan: SceneSpec) -> int:
        if rng.random() < plan.target_share and self._targets:
            return int(rng.choice(self._targets[rng.integers(len(self._targets))]))
        candidates = rng.choice(self._distractors, 8)
        weights = self.hardness[candidates].astype(float) + 0.1
        return int(rng.choice(candidates, p=weights / weights.sum()))

    def _add(
        self, scene: Scene, index: int, start: int, rms: float, n_hops: int | None = None
    ) -> None:
        sound, hop, loudness = self.sounds[index], self.spec.hop_samples, scene.loudness
        first, last = max(0, -start), min(sound.sounding[:n_hops].size, loudness.size - start)
        if last <= first:
            return
        hops = slice(start + first, start + last)
        samples = sound.samples[first * hop : last * hop] * np.float32(rms / sound.rms)
        scene.samples[hops.start * hop : hops.stop * hop] += samples
        for label in (sound.label, ANY):
            if label in self.labels and sound.label != "background":
                scene.sounding[hops, self.labels.index(label)] |= sound.sounding[first:last]
        for label in sound.unsure:
            scene.unsure[hops, self.labels.index(label)] = True
        recent = ndimage.maximum_filter1d(hop_power(samples, hop), 31, mode="constant", origin=15)
        louder = recent > loudness[hops]
        loudness[hops][louder] = recent[louder]
        scene.loudest[hops][louder] = index
        scene.position[hops][louder] = np.arange(first, last)[louder]

    def _roughen(self, rng: np.random.Generator, scene: Scene) -> None:
        samples, at = scene.samples, int(rng.integers(len(scene.sounding)))
        sample = at * self.spec.hop_samples
        fault = rng.random()
        if fault < 0.05:
            samples[sample:] *= 10 ** (rng.uniform(-15, 20) / 20)
        elif fault < 0.09:
            # The end of a file looks like this to the detector.
            sample = max(sample, samples.size * 3 // 4)
            samples[sample:] = samples[sample - 1]
            scene.sounding[sample // self.spec.hop_samples :] = False
        elif fault < 0.12:
            samples[: sample // 4] = 0
            scene.sounding[: at // 4] = False
        elif fault < 0.18:
            limit = np.abs(samples).max() * rng.uniform(0.1, 0.6)
            np.clip(samples, -limit, limit, out=samples)


def mask_bands(rng: np.random.Generator, features: np.ndarray, share: float) -> None:
    """Blank a run of bands in some scenes, so that no class rests on one part of the spectrum."""
    for scene in features:
        if rng.random() < share:
            first = rng.integers(scene.shape[1])
            scene[:, first : first + rng.integers(2, 12)] = 0


def imitate_microphones(
    rng: np.random.Generator, scenes: Sequence[Scene], spec: FeatureSpec, narrow_share: float = 0
) -> np.ndarray:
    """Features of scenes of one length through random microphones, some of them band-limited."""
    frontend = FrontendSpec(spec)
    to_power = build(frontend, stop_after="spectrum", n_streams=len(scenes))
    to_frames = build(frontend, start_from="features", stop_after="features", n_streams=len(scenes))
    power = to_power.push(np.stack([scene.samples for scene in scenes]))
    centres_hz, bands = spec.band_edges_hz()[1:-1], np.arange(spec.n_bands)
    for stream in power:
        if rng.random() < 0.65:
            # Bending the band axis moves pitch and formants, and leaves tempo alone.
            bend = np.interp(bands, np.linspace(0, bands[-1], 3), rng.normal(0, [0.6, 1.6, 1.6]))
            stream[:] = stream @ np.maximum(
                0, 1 - np.abs(bands[:, None] - (bands + bend).clip(0, bands[-1])), dtype=np.float32
            )
        gain = random_response(rng, centres_hz, 2.5) ** 2
        if rng.random() < narrow_share:
            cutoff_hz = spec.sample_rate_hz * rng.choice([0.235, rng.uniform(0.2, 0.45)])
            gain *= 1 / (1 + (centres_hz / cutoff_hz) ** rng.uniform(20, 90)) + 1e-6
        if rng.random() < 0.25:
            gain /= 1 + (rng.uniform(80, 400) / centres_hz) ** 4
        stream *= gain
    return to_frames.push(power)
