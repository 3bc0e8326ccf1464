"""Makes sounds for scenes from clips: cut out, altered, and joined by synthetic ones."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from aedstream.labels.dataset import BACKGROUND
from aedstream.labels.energy import find_sounding
from aedstream.sources.synthesis import log_uniform
from aedstream.training.data import synthetic
from aedstream.training.data.sounds import Sound, alter, cut

from . import remixes
from .corpus import LABELS, Clip
from .library import SPEC, Library, load
from .synthesis import devices, impacts, music, noises, parts, voices

Synthesiser = Callable[[np.random.Generator], np.ndarray]
RemixTable = tuple[tuple[str, Callable[[Library], np.ndarray], float], ...]

# Counts are in units of what a target gets from its clips. The teacher drops some of the voices.
SYNTHESISED: tuple[tuple[str, Synthesiser, float], ...] = (
    ("alarm", devices.alarm, 0.7),
    ("alarm", devices.smoke_alarm, 0.4),
    ("applause", impacts.claps, 0.25),
    ("applause", synthetic.claps, 0.2),
    ("beep", devices.beep, 0.7),
    ("cat_meow", voices.meow, 1),
    ("dog_bark", voices.bark, 0.15),
    ("doorbell", devices.doorbell, 1),
    ("glass_break", impacts.shatter, 0.25),
    ("knock", impacts.knocks, 0.3),
    ("laugh", voices.laugh, 0.5),
    ("music", music.music, 0.3),
    ("phone_ring", devices.phone_ring, 0.9),
    ("running_water", noises.running_water, 0.1),
    ("siren", devices.siren, 0.7),
    ("siren", devices.two_tone_siren, 0.35),
    ("siren", synthetic.siren, 0.12),
    ("sneeze", voices.sneeze, 0.4),
    ("snore", voices.snore, 0.7),
    ("breaths", voices.breaths, 0.3),
    ("chopping", impacts.chopping, 0.6),
    ("clatter", synthetic.clatter, 0.2),
    ("crockery", impacts.crockery, 0.8),
    ("cupboard", impacts.cupboard, 0.5),
    ("frying", noises.frying, 0.6),
    ("machine", synthetic.machine, 0.3),
    ("note", music.note, 0.6),
    ("pounding", noises.pounding, 0.3),
    ("power_tool", noises.power_tool, 0.5),
    ("power_tool", noises.small_engine, 0.4),
    ("shout", voices.shout, 0.3),
    ("strokes", noises.strokes, 0.3),
)
_REMIXED: RemixTable = (
    ("knock", remixes.knocks_on_another_door, 0.2),
    ("laugh", remixes.laugh_from_a_voice, 0.3),
    ("speech", remixes.lively_speech, 0.6),
    ("programme", remixes.programme, 1),
    ("warped", remixes.warped, 2),
)
# We have few recordings of kitchens, so these stand in for them in validation too.
_KITCHEN_REMIXES: RemixTable = (("rummage", remixes.rummage, 2.5), ("swarm", remixes.swarm, 1))
# Targets that are quickly learned, or whose clips are outnumbered by synthetic sounds on purpose.
_FEWER_FROM_CLIPS = {"music": 0.6, "phone_ring": 0.4, "running_water": 0.5, "siren": 0.8}
# What each distractor gets from its clips. Those that homes are full of get more than the rest.
_FROM_CLIPS_OF_A_DISTRACTOR = 0.15
_EMPHASIS = {
    "object": 40,
    "other": 16,
    "household": 10,
    "drawer": 4,
    "washing_up": 4,
    "crackling_fire": 3,
    "dishes": 3,
    "door": 3,
    "jingle": 3,
    "rain": 3,
    "ambience": 2,
    "breathing": 2,
    "brushing_teeth": 2,
    "clock_tick": 2,
    "drinking_sipping": 2,
    "engine": 2,
    "microwave": 2,
    "mouse_click": 2,
    "water_drops": 2,
}

_BACKGROUND_S = 10
_BACKGROUND_SHARES = {
    "roomtone": 0.17,
    "ambience": 0.22,
    "steady": 0.12,
    "hum": 0.18,
    "music": 0.13,
    "programme": 0.09,
    "running_water": 0.025,
    "siren": 0.025,
    "alarm": 0.03,
    "applause": 0.01,
}
_STEADY_BACKGROUNDS = ("engine", "rain", "vacuum_cleaner", "washing_machine", "wind", "crickets")
# A class's sound that has gone on for so long that it is the noise floor must still be found.
# This much of each such background is synthetic.
_SUSTAINED = {
    "alarm": (devices.horn, 1.0),
    "music": (music.music, 0.2),
    "running_water": (noises.running_water, 0.1),
    "siren": (devices.siren, 0.8),
}
# These may sound all through a clip.
_STEADY = (
    "alarm",
    "applause",
    "siren",
    "airplane",
    "chainsaw",
    "crickets",
    "engine",
    "frying",
    "helicopter",
    "machine",
    "microwave",
    "music",
    "ambience",
    "pounding",
    "power_tool",
    "programme",
    "rain",
    "running_water",
    "sea_waves",
    "swarm",
    "train",
    "vacuum_cleaner",
    "washing_machine",
    "wind",
)
# This share of the other distractors is cut as if steady, and so keeps all that goes on in it.
_UNCUT_SHARE = 0.35
# The share of a label's short sounds that are repeated.
_REPEAT_SHARES = {
    "footsteps": 0.6,
    "other": 0.4,
    "dishes": 0.4,
    "object": 0.25,
    "drawer": 0.2,
    "household": 0.15,
}
_SHORT_FRAMES = 50
# These differ more from one maker to the next than our few recordings of them do.
_OF_MANY_SIZES = ("cat_meow", "snore")
_IN_A_ROOM_SHARE = 0.5
# Many crying babies were recorded at 8 kHz, so this share of all sounds loses its treble too.
_NARROW_SHARE = 0.15
# The start of a room's response that counts as direct sound: 2.5 ms.
_DIRECT_SAMPLES = 40


def _speed_spread(label: str, origin: str) -> float:
    """The standard deviation of the log of a sound's speed. Synthetic ones vary already."""
    if label == "speech" or not origin:
        return 0.08
    if label in LABELS and label not in _OF_MANY_SIZES:
        return 0.15
    return 0.21


class SoundMaker:
    """With variety, sounds are altered heavily and synthetic ones join them.

    A sound's origin is its clip's path, or empty if it comes from no one clip.
    """

    def __init__(self, clips: Sequence[Clip], seed: int | Sequence[int], *, variety: bool) -> None:
        self._rng = np.random.default_rng(seed)
        self._variety = variety
        self._library = Library(clips, self._rng)

    def make(self, per_label: int) -> Iterator[Sound]:
        """per_label sounds from each target's clips, and all the rest in proportion."""
        for label in self._library.clips:
            yield from self.from_clips(label, round(per_label * self._share_of(label)))
        for _ in range(round(1.5 * per_label)):
            yield self.background()
        yield from self._remix(_KITCHEN_REMIXES, per_label)
        if not self._variety:
            return
        for label, synthesiser, share in SYNTHESISED:
            for _ in range(round(per_label * share)):
                yield self._finish(synthesiser(self._rng), label)
        yield from self._remix(_REMIXED, per_label)

    def _remix(self, table: RemixTable, per_label: int) -> Iterator[Sound]:
        for label, remix, share in table:
            for _ in range(round(per_label * share)):
                yield self._finish(remix(self._library), label)

    def _share_of(self, label: str) -> float:
        """A distractor with few clips gets less than its share."""
        if label in ("rooms", "roomtone"):
            return 0
        if label in LABELS:
            return _FEWER_FROM_CLIPS.get(label, 1)
        enough_clips = 12 if self._variety else 4
        plenty = min(1, len(self._library.clips[label]) / enough_clips)
        return _FROM_CLIPS_OF_A_DISTRACTOR * _EMPHASIS.get(label, 1) * plenty

    def from_clips(self, label: str, count: int) -> Iterator[Sound]:
        rng = self._rng
        for _ in range(count):
            path = self._library.draw_clip(label).path
            samples = load(path)[rng.integers(SPEC.hop_samples // 4) :]
            if self._variety and rng.random() < _REPEAT_SHARES.get(label, 0):
                sounding = find_sounding(samples, SPEC.hop_samples, steady=False)
                if sounding.sum() < _SHORT_FRAMES:
                    samples = remixes.repeated(rng, samples, as_a_walk=label == "footsteps")
            yield self._finish(samples, label, str(path))

    def _finish(self, samples: np.ndarray, label: str, origin: str = "") -> Sound:
        """Cut one sound out of samples, and alter it."""
        rng = self._rng
        samples = samples.astype(np.float32, copy=False)
        is_uncut = label not in LABELS and rng.random() < _UNCUT_SHARE
        sounding = find_sounding(samples, SPEC.hop_samples, steady=is_uncut or label in _STEADY)
        samples, sounding = cut(rng, samples, sounding, SPEC)
        room = self._room() if rng.random() < _IN_A_ROOM_SHARE else None
        if not self._variety:
            return replace(alter(rng, samples, sounding, label, SPEC, room=room), origin=origin)

        speed = np.exp(_speed_spread(label, origin) * np.clip(rng.normal(), -2.2, 2.2))
        top_hz = rng.uniform(3400, 4000) if rng.random() < _NARROW_SHARE else np.inf
        depth_db = rng.uniform(2, 6)
        sound = alter(
            rng,
            samples,
            sounding,
            label,
            SPEC,
            speed=speed,
            depth_db=depth_db,
            top_hz=top_hz,
            room=room,
        )
        return replace(sound, origin=origin)

    def _room(self) -> np.ndarray:
        """An impulse response, from its direct sound on."""
        room = self._library.draw("rooms")
        first = np.argmax(np.abs(room) > 0.3 * np.abs(room).max())
        room = room[first:].copy()
        if self._variety:
            room[_DIRECT_SAMPLES:] *= 10 ** self._rng.uniform(-0.7, 0.2)  # nearer or farther
            room *= np.exp(-np.arange(room.size) / SPEC.sample_rate_hz * self._rng.exponential(3))
        return room

    def background(self) -> Sound:
        rng = self._rng
        kind = str(rng.choice(list(_BACKGROUND_SHARES), p=list(_BACKGROUND_SHARES.values())))
        if kind in LABELS and kind != "music" and not self._variety:
            kind = "hum"
        samples = parts.at_unit_rms(self._background_audio(kind))
        unsure: tuple[str, ...] = ()
        if kind == "programme":
            kind = "music"
            unsure = ("speech",)
        samples += log_uniform(rng, 0.003, 0.1) * synthetic.hum(rng, _BACKGROUND_S)
        sounding = np.ones(samples.size // SPEC.hop_samples, bool)
        if self._variety:
            speed = rng.uniform(0.88, 1.14) if kind in LABELS else rng.uniform(0.7, 1.22)
            sound = alter(rng, samples, sounding, BACKGROUND, SPEC, speed=speed, depth_db=4)
        else:
            sound = alter(rng, samples, sounding, BACKGROUND, SPEC)
        return replace(sound, sustains=kind if kind in LABELS else "", unsure=unsure)

    def _background_audio(self, kind: str) -> np.ndarray:
        rng = self._rng
        if kind == "hum":
            return synthetic.hum(rng, _BACKGROUND_S)
        if kind == "programme":
            return remixes.programme(self._library, _BACKGROUND_S)
        if kind in _SUSTAINED and self._variety:
            synthesise, share = _SUSTAINED[kind]
            if rng.random() < share:
                return synthesise(rng, _BACKGROUND_S)
        # A clip, looped from a random place.
        n_samples = _BACKGROUND_S * SPEC.sample_rate_hz
        clip = self._library.draw(rng.choice(_STEADY_BACKGROUNDS) if kind == "steady" else kind)
        if kind in LABELS:
            is_sounding = find_sounding(clip, SPEC.hop_samples, steady=True)
            first, last = np.flatnonzero(is_sounding)[[0, -1]] * SPEC.hop_samples
            clip = clip[first : last + SPEC.hop_samples]
        elif clip.size < n_samples:
            clip = np.concatenate([clip, clip[::-1]])
        return clip.take(rng.integers(clip.size) + np.arange(n_samples), mode="wrap")
