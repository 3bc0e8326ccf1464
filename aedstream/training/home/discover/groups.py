"""Chooses the clusters that are worth showing, and describes each as a group."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .catalogue import NO_LABEL, Catalogue
from .clustering import LEAST_SOUNDS, NO_CLUSTER, cluster
from .hours import usual_hours
from .recordings import Recording

# As many as someone will listen through.
MAX_GROUPS = 30
# Groups that the model names get at most this many places that unknown ones could fill.
_MAX_NAMED_GROUPS = 10
# A group is heard as a label if this share of its sounds is.
_NAMED_SHARE = 0.5
# Enough for train to hold some out.
_N_TYPICAL = 8
# A clip is kept, so it must be further from speech than a sound that is only counted.
_CLEAR_OF_SPEECH_LOG_ODDS = -3.0


@dataclass(frozen=True)
class Group:
    """sounds and typical are SOUND records. heard_as is the model's label for most of them."""

    sounds: np.ndarray
    typical: np.ndarray
    heard_as: str | None

    @property
    def usual_length_s(self) -> float:
        return float(np.median(self.sounds["offset_s"] - self.sounds["onset_s"]))

    def usual_hours(self, recordings: Sequence[Recording]) -> list[int]:
        """Local hours of the day, in order, from those sounds whose time is known."""
        times_s = []
        for sound in self.sounds:
            start_s = recordings[sound["recording"]].start_s
            if start_s is not None:
                times_s.append(start_s + sound["onset_s"])
        return usual_hours(times_s)


def find_groups(catalogue: Catalogue, max_groups: int = MAX_GROUPS) -> list[Group]:
    """Unknown sounds come before those that the model names, and larger groups before smaller."""
    sounds = catalogue.sounds
    clusters, distances = cluster(catalogue.embeddings, sounds.size)
    numbers, sizes = np.unique(clusters[clusters != NO_CLUSTER], return_counts=True)
    preferred: list[Group] = []
    spare: list[Group] = []
    for place in np.argsort(-sizes, kind="stable"):
        if sizes[place] < LEAST_SOUNDS or len(preferred) == max_groups:
            break
        is_member = clusters == numbers[place]
        group = _describe(sounds[is_member], distances[is_member], catalogue.labels)
        n_named = sum(bool(each.heard_as) for each in preferred)
        if group.heard_as and n_named == _MAX_NAMED_GROUPS:
            spare.append(group)
        else:
            preferred.append(group)
    chosen = (preferred + spare)[:max_groups]
    return sorted(chosen, key=lambda group: bool(group.heard_as))


def _describe(sounds: np.ndarray, distances: np.ndarray, labels: Sequence[str]) -> Group:
    # The very nearest would all be alike, so typical ones are drawn from the nearer half.
    nearer = sounds[np.argsort(distances)[: max(_N_TYPICAL, sounds.size // 2)]]
    least_like_speech = np.sort(nearer, order="speech_log_odds")[:_N_TYPICAL]
    n_clear = np.sum(least_like_speech["speech_log_odds"] < _CLEAR_OF_SPEECH_LOG_ODDS)
    typical = least_like_speech[: max(1, n_clear)]

    counts = np.bincount(sounds["heard_as"])
    counts[NO_LABEL] = 0
    is_named = counts.max() >= _NAMED_SHARE * sounds.size
    heard_as = labels[int(counts.argmax())] if is_named else None
    return Group(sounds, typical, heard_as)
