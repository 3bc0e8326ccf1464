"""Scenes mixed from held-out clips, rooms and backgrounds, on which all choices are made."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from aedstream.labels.dataset import BACKGROUND
from aedstream.training.data.scenes import ANY, Mixer, Scene, SceneSpec
from aedstream.training.data.sounds import Sound

from .corpus import LABELS
from .library import SPEC

_MINUTE_FRAMES = 6000
HOME_SCENE = SceneSpec(
    _MINUTE_FRAMES,
    mean_gap_frames=200,
    target_share=0.6,
    overlap_share=0.1,
    snr_db=(5, 25),
    rough=False,
)
# Busy spells are short, and each begins in a quiet room, where nothing warns of clatter.
_SPELLS_PER_MINUTE = 5
_BUSY = SceneSpec(
    _MINUTE_FRAMES // _SPELLS_PER_MINUTE,
    mean_gap_frames=30,
    target_share=0,
    overlap_share=0.15,
    snr_db=(12, 45),
    rough=False,
)
_KITCHEN = replace(_BUSY, n_frames=_MINUTE_FRAMES, mean_gap_frames=80, target_share=0.06)
_BOUT = replace(HOME_SCENE, mean_gap_frames=300, overlap_share=0)
_TELEVISION = replace(HOME_SCENE, mean_gap_frames=60, snr_db=(0, 15))
# For each phrase of speech, a programme has this many distractors, and the room this many targets.
_EFFECT_SHARE = 0.25
_TARGET_SHARE = 0.08
# Whoever makes one of these is likely to make another soon.
IN_BOUTS = (
    "baby_cry",
    "cat_meow",
    "cough",
    "dog_bark",
    "footsteps",
    "keyboard",
    "knock",
    "laugh",
    "phone_ring",
    "sneeze",
    "snore",
)
# Real rooms hold far more of these than of farm animals, synthesisers and odd instruments.
_EVERYDAY = (
    "brushing_teeth",
    "can_opening",
    "clock_tick",
    "dishes",
    "door",
    "doorslam",
    "drawer",
    "drinking_sipping",
    "engine",
    "hand_saw",
    "keys",
    "microwave",
    "mouse_click",
    "pageturn",
    "pouring_water",
    "toilet_flush",
    "vacuum_cleaner",
    "washing_machine",
    "washing_up",
    "water_drops",
)
_EVERYDAY_WEIGHT = 12


class ValidationScenes:
    """Each method gives so many minutes of scenes, and the same ones at every call."""

    def __init__(self, sounds: Sequence[Sound]) -> None:
        backgrounds = [sound for sound in sounds if sound.label == BACKGROUND]
        self._plain_backgrounds = [sound for sound in backgrounds if not sound.sustains]
        self._music = [sound for sound in backgrounds if sound.sustains == "music"]
        self._targets = [sound for sound in sounds if sound.label in LABELS]
        self._distractors = [sound for sound in sounds if sound.label not in (*LABELS, BACKGROUND)]
        self._mostly_everyday = []
        for sound in self._distractors:
            self._mostly_everyday += [sound] * (_EVERYDAY_WEIGHT if sound.label in _EVERYDAY else 1)

    def home(self, minutes: int) -> Iterator[Scene]:
        """Targets among distractors, some of them over music."""
        sounds = [*self._targets, *self._distractors, *self._plain_backgrounds, *self._music]
        return _mix(sounds, HOME_SCENE, minutes)

    def busy(self, minutes: int) -> Iterator[Scene]:
        """One distractor after another, so that every event is a false alarm."""
        sounds = [*self._mostly_everyday, *self._plain_backgrounds]
        return _mix(sounds, _BUSY, _SPELLS_PER_MINUTE * minutes)

    def kitchen(self, minutes: int) -> Iterator[Scene]:
        """Long busy spells, with a target now and then."""
        sounds = [*self._targets, *self._mostly_everyday, *self._plain_backgrounds]
        return _mix(sounds, _KITCHEN, minutes)

    def television(self, minutes: int) -> Iterator[Scene]:
        """Talk and sound effects over music, with a target now and then."""
        speech = [sound for sound in self._targets if sound.label == "speech"]
        others = [sound for sound in self._targets if sound.label != "speech"]
        rng = np.random.default_rng(0)
        for _ in range(minutes):
            sounds = list(speech)
            for kind, share in ((self._distractors, _EFFECT_SHARE), (others, _TARGET_SHARE)):
                sounds += [kind[i] for i in rng.integers(len(kind), size=int(share * len(speech)))]
            yield _in_any_order(rng, sounds, self._music, _TELEVISION)

    def bouts(self, minutes: int) -> Iterator[Scene]:
        """One recording's sounds, again and again."""
        sounds = [sound for sound in self._targets if sound.label in IN_BOUTS]
        return self._one_origin_each(sounds, minutes)

    def false_bouts(self, minutes: int) -> Iterator[Scene]:
        """Distractors repeat too, and one that is mistaken once must not be mistaken ever after."""
        return self._one_origin_each(self._mostly_everyday, minutes)

    def _one_origin_each(self, sounds: Sequence[Sound], minutes: int) -> Iterator[Scene]:
        rng = np.random.default_rng(0)
        by_origin = defaultdict(list)
        for sound in sounds:
            by_origin[sound.origin].append(sound)
        with_origin = [sound for sound in sounds if sound.origin]
        for index in rng.integers(len(with_origin), size=minutes):
            of_origin = by_origin[with_origin[index].origin]
            yield _in_any_order(rng, of_origin, self._plain_backgrounds, _BOUT)


def _mix(sounds: Sequence[Sound], scene_spec: SceneSpec, n_scenes: int) -> Iterator[Scene]:
    rng = np.random.default_rng(0)
    mixer = Mixer(sounds, (*LABELS, ANY), SPEC)
    return (mixer.mix(rng, scene_spec) for _ in range(n_scenes))


def _in_any_order(
    rng: np.random.Generator,
    sounds: Sequence[Sound],
    backgrounds: Sequence[Sound],
    scene_spec: SceneSpec,
) -> Scene:
    """A scene in which every sound is as likely as any other, whatever its label."""
    mixer = Mixer([*sounds, *backgrounds], (*LABELS, ANY), SPEC, by_label=False)
    return mixer.mix(rng, scene_spec)
