"""Cuts a label's *takes* out of the training audio: one playing of its sound each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...detector.templates.peaks import peaks_in
from ...labels.energy import GAP_FRAMES, find_spans, hop_power
from ...model.templates import MAP_STEPS, STEP_SAMPLES
from ..data.audio import Excerpt, TrainingAudio

# Nothing says where a clip's sound ends. A telephone's double ring is one sound, so pauses of under
# a second are taken to be part of it.
_PAUSE_FRAMES = 100
# In a clip, whatever peaks this many times lower than its loudest sound is something else.
_FAINT_POWER_RATIO = 10
# This much is kept from before a take, to show what was sounding anyway.
_LEAD_FRAMES = 60
# More takes than this would only confirm what these show.
_MAX_TAKES = 30


@dataclass(frozen=True, eq=False)
class Take:
    """The sound lasts from onset_frame to offset_frame of samples.

    Takes with the same clip come from one file that had no times marked.
    """

    samples: np.ndarray
    onset_frame: int
    offset_frame: int
    hop_samples: int
    clip: int | None = None

    @property
    def first_step(self) -> int:
        return self.onset_frame * self.hop_samples // STEP_SAMPLES

    @property
    def last_step(self) -> int:
        """The last whose window is mostly of the sound."""
        return self.offset_frame * self.hop_samples // STEP_SAMPLES

    @cached_property
    def peaks(self) -> tuple[np.ndarray, np.ndarray]:
        """As peaks_in gives them. Silence is added, so that a last note has time to end."""
        return peaks_in(np.pad(self.samples, (0, MAP_STEPS * STEP_SAMPLES)))


def _spans_in(excerpt: Excerpt, c: int, hop: int) -> np.ndarray:
    if not excerpt.is_clip:
        return find_spans(excerpt.marks[:, c], GAP_FRAMES)
    spans = find_spans(excerpt.marks[:, c], _PAUSE_FRAMES)
    power = hop_power(excerpt.samples, hop)
    loudest = np.array([power[first:last].max() for first, last in spans])
    return spans[loudest * _FAINT_POWER_RATIO >= loudest.max()]


def takes_of(audio: TrainingAudio, c: int) -> list[Take]:
    """Those of one class, or an even sample of them."""
    hop = audio.spec.hop_samples
    places = []
    for excerpt in audio.excerpts:
        if excerpt.marks[:, c].any():
            places += [(excerpt, *span) for span in _spans_in(excerpt, c, hop).tolist()]
    takes = []
    for index in np.linspace(0, len(places) - 1, min(len(places), _MAX_TAKES), dtype=int):
        excerpt, onset, offset = places[index]
        first = max(0, onset - _LEAD_FRAMES)
        samples = excerpt.samples[first * hop : (offset + GAP_FRAMES) * hop].astype(np.float32)
        clip = excerpt.file if excerpt.is_clip else None
        takes.append(Take(samples, onset - first, offset - first, hop, clip))
    return takes
