"""Mixes sounds over backgrounds into scenes whose labels are known, and makes their features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage, signal

from ...detector.builder import build
from ...labels.dataset import BACKGROUND
from ...labels.energy import hop_power
from ...model.features import FeatureSpec
from ...model.frontend import FrontendSpec
from .sounds import Sound, random_response

# A class that every sound but the background belongs to.
ANY = "(any sound)"
# The background's level, and the most that a sound's may be.
_BACKGROUND_DBFS = (-72, -38)
_MAX_SOUND_RMS = 0.2
# A sound counts as loud for this long after each of its hops.
_LOUDNESS_FRAMES = 31
# A distractor is the pick of this many, weighted by their hardness plus this much.
_N_CANDIDATES = 8
_LEAST_HARDNESS = 0.1

# In rough scenes: the share that begin with a sound, which may be up to _LEAD_FRAMES old already.
_EARLY_START_SHARE = 0.15
_LEAD_FRAMES = 100
# The share of their sounds that are this much louder than the scene's spec says.
_LOUD_SHARE = 0.1
_LOUD_DB = 20
# The share of their overlapping sounds that get about the level of the one already there.
_MATCHED_LEVEL_SHARE = 0.7
# The share of their sounds that come with noise of their own.
_NOISY_SHARE = 0.2

# For warped scenes. These speeds keep the lengths quick to transform.
_WARPED_SPEEDS = (0.5, 0.6, 0.7, 0.75, 0.8, 1.2, 1.25, 1.35, 1.5, 1.6, 1.8)
_BACKWARDS_SHARE = 0.15

# This share of the scenes has its band axis bent, which moves pitch and formants but not tempo.
_BENT_SHARE = 0.65
# The spread of that bend at the lowest, middle and highest band, in bands.
_BEND_SPREADS = (0.6, 1.6, 1.6)
_RESPONSE_DEPTH_DB = 2.5
_THIN_BASS_SHARE = 0.25
# Half of the narrow microphones end here, as a share of the rate: as if sampled at half of it.
_HALF_RATE_CUTOFF = 0.235


@dataclass(frozen=True)
class Scene:
    """Audio, and what is true at each hop of it.

    sounding and unsure are shaped (hop, class). loudest is the index of the sound that has lately
    had the most power, and loudness is that power.
    """

    samples: np.ndarray
    sounding: np.ndarray
    unsure: np.ndarray
    loudest: np.ndarray
    loudness: np.ndarray


@dataclass(frozen=True)
class SceneSpec:
    """target_share of the sounds have a label, and the rest are distractors.

    overlap_share of them are joined by the next one before they end.
    """

    n_frames: int = 800
    mean_gap_frames: float = 90
    target_share: float = 0.5
    overlap_share: float = 0.35
    snr_db: tuple[float, float] = (0.0, 32.0)
    # Adds what real microphones suffer: gain steps, mutes, clipping, sounds that began earlier.
    rough: bool = True
    # For imitate_microphones: the share of them that lose their treble.
    narrow_share: float = 0.0


class Mixer:
    """Draws scenes from a set of sounds. Those labelled background lie under the others.

    Unless by_label, every sound is as likely as any other, and target_share has no effect.
    """

    def __init__(
        self,
        sounds: Sequence[Sound],
        labels: Sequence[str],
        spec: FeatureSpec,
        *,
        by_label: bool = True,
    ) -> None:
        self.sounds = sounds
        self.labels = list(labels)
        self.spec = spec
        names = np.array([sound.label for sound in sounds])
        targets = [label for label in labels if by_label and label in names]
        self._targets = [np.flatnonzero(names == label) for label in targets]
        self._backgrounds = np.flatnonzero(names == BACKGROUND)
        self._distractors = np.flatnonzero(~np.isin(names, [*targets, BACKGROUND]))
        # How strongly each sound last fooled the net, from 0 to 1. Hard ones are drawn more often.
        self.hardness = np.zeros(len(sounds), np.float32)

    def _silence(self, n_hops: int) -> Scene:
        return Scene(
            samples=np.zeros(n_hops * self.spec.hop_samples, np.float32),
            sounding=np.zeros((n_hops, len(self.labels)), bool),
            unsure=np.zeros((n_hops, len(self.labels)), bool),
            loudest=np.zeros(n_hops, int),
            loudness=np.zeros(n_hops, np.float32),
        )

    def mix(self, rng: np.random.Generator, scene_spec: SceneSpec) -> Scene:
        n_hops = scene_spec.n_frames
        scene = self._silence(n_hops)
        background_rms = 10 ** (rng.uniform(*_BACKGROUND_DBFS) / 20)
        background = rng.choice(self._backgrounds)
        length = self.sounds[background].sounding.size
        n_skipped = rng.integers(max(1, length - n_hops))
        for start in range(-n_skipped, n_hops, length):
            self._add(scene, background, start, background_rms)
        self._add_sounds(rng, scene, scene_spec, background_rms)
        if scene_spec.rough:
            _add_fault(rng, scene, self.spec.hop_samples)
        return scene

    def mix_warped(self, rng: np.random.Generator, scene_spec: SceneSpec) -> Scene:
        """A scene at another speed, and maybe backwards, so that only a teacher can label it."""
        n_mixed = round(scene_spec.n_frames * rng.choice(_WARPED_SPEEDS))
        samples = self.mix(rng, replace(scene_spec, n_frames=n_mixed)).samples
        if rng.random() < _BACKWARDS_SHARE:
            samples = samples[::-1]
        scene = self._silence(scene_spec.n_frames)
        scene.samples[:] = signal.resample(samples, scene.samples.size)
        scene.unsure[:] = True
        return scene

    def _add_sounds(
        self, rng: np.random.Generator, scene: Scene, scene_spec: SceneSpec, background_rms: float
    ) -> None:
        rough = scene_spec.rough
        start = _first_start(rng, scene_spec)
        busy_until = start
        busy_snr_db = 0.0
        while start < scene_spec.n_frames:
            index = self._draw(rng, scene_spec.target_share)
            length = self.sounds[index].sounding.size
            if not rough and start + length > scene_spec.n_frames:
                break
            snr_db = rng.uniform(*scene_spec.snr_db)
            if rough and rng.random() < _LOUD_SHARE:
                snr_db += _LOUD_DB
            if rough and start < busy_until and rng.random() < _MATCHED_LEVEL_SHARE:
                # A sound that another drowns out teaches nothing about detecting both.
                snr_db = max(scene_spec.snr_db[0], busy_snr_db + rng.normal(2, 6))
            if start + length > busy_until:
                busy_until = start + length
                busy_snr_db = snr_db
            rms = min(background_rms * 10 ** (snr_db / 20), _MAX_SOUND_RMS)
            self._add(scene, index, start, rms)
            if rough and rng.random() < _NOISY_SHARE:
                self._add_noise_around(rng, scene, start, length, rms)
            if rng.random() < scene_spec.overlap_share:
                start += int(rng.integers(length)) + 1
            else:
                start += length + round(rng.exponential(scene_spec.mean_gap_frames))

    def _add_noise_around(
        self, rng: np.random.Generator, scene: Scene, start: int, length: int, sound_rms: float
    ) -> None:
        """Noise that comes and goes with a sound, as traffic does when a window opens."""
        lead, tail = rng.integers(_LEAD_FRAMES, size=2).tolist()
        if not rng.integers(2):
            lead = tail = 0
        snr_db = rng.uniform(-5, 18)
        noise = rng.choice(self._backgrounds)
        self._add(
            scene, noise, start - lead, sound_rms * 10 ** (-snr_db / 20), lead + length + tail
        )

    def _draw(self, rng: np.random.Generator, target_share: float) -> int:
        """Return a sound's index. Labels are equally likely, however many sounds they have."""
        if rng.random() < target_share and self._targets:
            of_one_label = self._targets[rng.integers(len(self._targets))]
            return int(rng.choice(of_one_label))
        candidates = rng.choice(self._distractors, _N_CANDIDATES)
        weights = self.hardness[candidates].astype(float) + _LEAST_HARDNESS
        return int(rng.choice(candidates, p=weights / weights.sum()))

    def _add(
        self, scene: Scene, index: int, start: int, rms: float, max_hops: int | None = None
    ) -> None:
        """Add as much of a sound as fits. start is in hops, and may be negative."""
        sound = self.sounds[index]
        hop = self.spec.hop_samples
        first = max(0, -start)
        last = min(sound.sounding[:max_hops].size, len(scene.sounding) - start)
        if last <= first:
            return
        hops = slice(start + first, start + last)
        samples = sound.samples[first * hop : last * hop] * np.float32(rms / sound.rms)
        scene.samples[hops.start * hop : hops.stop * hop] += samples

        heard = [sound.sustains] if sound.label == BACKGROUND else [sound.label, ANY]
        for label in heard:
            if label in self.labels:
                scene.sounding[hops, self.labels.index(label)] |= sound.sounding[first:last]
        for label in set(sound.unsure).intersection(self.labels):
            scene.unsure[hops, self.labels.index(label)] = True

        # With this origin, the filter looks only backward.
        loudness = ndimage.maximum_filter1d(
            hop_power(samples, hop), _LOUDNESS_FRAMES, mode="constant", origin=_LOUDNESS_FRAMES // 2
        )
        is_louder = loudness > scene.loudness[hops]
        scene.loudness[hops][is_louder] = loudness[is_louder]
        scene.loudest[hops][is_louder] = index


def _first_start(rng: np.random.Generator, scene_spec: SceneSpec) -> int:
    start = round(rng.exponential(scene_spec.mean_gap_frames))
    if scene_spec.rough and rng.random() < _EARLY_START_SHARE:
        age = int(rng.integers(_LEAD_FRAMES))
        return -age if rng.integers(2) else 0
    return start


def _add_fault(rng: np.random.Generator, scene: Scene, hop_samples: int) -> None:
    """Give 18% of scenes one of four faults."""
    samples = scene.samples
    hop = int(rng.integers(len(scene.sounding)))
    sample = hop * hop_samples
    fault = rng.random()
    if fault < 0.05:  # the gain steps
        samples[sample:] *= 10 ** (rng.uniform(-15, 20) / 20)
    elif fault < 0.09:  # a file ends, and the detector pads it
        sample = max(sample, samples.size * 3 // 4)
        samples[sample:] = samples[sample - 1]
        scene.sounding[sample // hop_samples :] = False
    elif fault < 0.12:  # it begins muted
        samples[: sample // 4] = 0
        scene.sounding[: hop // 4] = False
    elif fault < 0.18:  # it clips
        limit = np.abs(samples).max() * rng.uniform(0.1, 0.6)
        np.clip(samples, -limit, limit, out=samples)


def _bend_matrix(rng: np.random.Generator, n_bands: int) -> np.ndarray:
    """(old band, new band): each new band interpolates between two old ones."""
    bands = np.arange(n_bands)
    knots = np.linspace(0, bands[-1], len(_BEND_SPREADS))
    bend = np.interp(bands, knots, rng.normal(0, _BEND_SPREADS))
    sources = (bands + bend).clip(0, bands[-1])
    return np.maximum(0, 1 - np.abs(bands[:, None] - sources), dtype=np.float32)


def _power_gain(rng: np.random.Generator, spec: FeatureSpec, narrow_share: float) -> np.ndarray:
    """One microphone's gain in each band."""
    centres_hz = spec.band_centres_hz()
    gain = random_response(rng, centres_hz, _RESPONSE_DEPTH_DB) ** 2
    if rng.random() < narrow_share:
        treble_hz = spec.sample_rate_hz * rng.choice([_HALF_RATE_CUTOFF, rng.uniform(0.2, 0.45)])
        steepness = rng.uniform(20, 90)
        gain *= 1 / (1 + (centres_hz / treble_hz) ** steepness) + 1e-6
    if rng.random() < _THIN_BASS_SHARE:
        bass_hz = rng.uniform(80, 400)
        gain /= 1 + (bass_hz / centres_hz) ** 4
    return gain


def imitate_microphones(
    rng: np.random.Generator, scenes: Sequence[Scene], spec: FeatureSpec, narrow_share: float = 0
) -> np.ndarray:
    """Return features (scene, frame, band, channel) of scenes of one length.

    narrow_share of the microphones lose their treble.
    """
    frontend = FrontendSpec(spec)
    to_power = build(frontend, stop_after="spectrum", n_streams=len(scenes))
    to_frames = build(frontend, start_from="features", stop_after="features", n_streams=len(scenes))
    power = to_power.push(np.stack([scene.samples for scene in scenes]))
    for scene_power in power:
        if rng.random() < _BENT_SHARE:
            scene_power[:] = scene_power @ _bend_matrix(rng, spec.n_bands)
        scene_power *= _power_gain(rng, spec, narrow_share)
    return to_frames.push(power)


def mask_bands(rng: np.random.Generator, features: np.ndarray, share: float) -> None:
    """Blank a run of bands in some scenes, so that no class rests on one part of the spectrum."""
    for scene_features in features:
        if rng.random() < share:
            first = rng.integers(scene_features.shape[1])
            n_bands = rng.integers(2, 12)
            scene_features[:, first : first + n_bands] = 0
