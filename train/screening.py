"""Checks each sound's label against the teacher: what to drop, and which classes to leave open."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from aedstream.messages.events import COMMONPLACE
from aedstream.model.decoders import logistic
from aedstream.training.data.sounds import Sound

from .corpus import LABELS, Clip
from .heads import SCREENED_IF_SYNTHETIC, Heads, hear
from .yamnet import EMBEDDING_SIZE, Yamnet

# YAMNet's classes for the labels that classes.json lacks.
_FURTHER_CLASSES = {
    "beep": [475],
    "doorbell": [349, 350],
    "music": [132],
    "phone_ring": [383, 384, 385],
    "running_water": [282, 286, 364, 365, 366],
}
# Nobody listened to these data sets' clips, so a sound from them must convince the teacher.
_UNSCREENED_DATASETS = ("covid19-cough", "Donate-a-cry", "OLPC Berklee Sound Library")
# It takes this score, from YAMNet or from the heads.
_PLAUSIBLE_SCORE = 0.2
# A class is heard in a sound if YAMNet and the heads both give it this.
_HEARD_SCORE = 0.4
# Nobody labelled what is in these, so they are not trusted to lack a sound that is heard.
_UNLABELLED = ("household", "other", "ambience", "background", "warped")
# Any other clip may have speech in it, but in these the voice is the labelled sound.
_VOCAL = ("baby_cry", "laugh", "cough", "sneeze", "cat_meow")
# People would disagree on whether these sounds are also of those classes.
_NEAR_KIN = {
    "alarm": ("beep",),
    "brushing_teeth": ("running_water",),
    "clearthroat": ("cough",),
    "dog_whine": ("dog_bark",),
    "doorbell": ("music",),
    "jingle": ("beep", "music"),
    "microwave": ("beep",),
    "note": ("beep", "music"),
    "phone_ring": ("music",),
    "pouring_water": ("running_water",),
    "programme": ("music", "speech"),
    "toilet_flush": ("running_water",),
    "washing_up": ("running_water",),
}


class Screen:
    """Drops the sounds that the teacher doubts, and marks unsure classes in the rest."""

    def __init__(self, yamnet: Yamnet, heads: Heads, clips: Sequence[Clip]) -> None:
        classes = {**yamnet.classes, **_FURTHER_CLASSES}
        self._yamnet = yamnet
        self._yamnet_columns = [EMBEDDING_SIZE + np.array(classes[label]) for label in LABELS]
        self._heads = heads
        self._unscreened_origins = {
            str(clip.path) for clip in clips if clip.dataset in _UNSCREENED_DATASETS
        }

    def apply(self, sounds: Iterable[Sound]) -> Iterator[Sound]:
        for sound in sounds:
            outputs = hear(sound, self._yamnet)
            # Each class's highest score, in any window.
            highest = outputs.astype(np.float32).max(axis=0)
            by_yamnet = logistic(np.array([highest[each].max() for each in self._yamnet_columns]))
            by_heads = logistic(self._heads.judge(sound, outputs).max(axis=0))

            if self._needs_proof(sound):
                c = LABELS.index(sound.label)
                if max(by_yamnet[c], by_heads[c]) < _PLAUSIBLE_SCORE:
                    continue
            heard = np.array(LABELS)[np.minimum(by_yamnet, by_heads) > _HEARD_SCORE].tolist()
            yield replace(sound, unsure=_unsure_classes(sound, heard))

    def _needs_proof(self, sound: Sound) -> bool:
        if sound.origin:
            return sound.label in LABELS and sound.origin in self._unscreened_origins
        return sound.label in SCREENED_IF_SYNTHETIC


def _unsure_classes(sound: Sound, heard: Sequence[str]) -> tuple[str, ...]:
    label = sound.sustains or sound.label
    unsure = {*sound.unsure, *_NEAR_KIN.get(label, ())}
    if label in _UNLABELLED:
        unsure.update(heard)
    elif label not in _VOCAL:
        unsure.update(set(heard) & set(COMMONPLACE))
    return tuple(sorted(unsure - {label}))
