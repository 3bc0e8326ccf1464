"""Streams a data set from disk, and keeps a bounded, even sample of it."""

import heapq
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import NamedTuple

import numpy as np
from scipy import signal
from tqdm import tqdm

from ...errors import AedstreamError
from ...labels.dataset import BACKGROUND, Recording
from ...labels.energy import GAP_FRAMES, find_sounding, find_spans, hop_power, mark_clips
from ...model.features import SILENCE_RMS, FeatureSpec
from ...sources.files import read_blocks, read_clip

log = logging.getLogger(__name__)
MAX_CLASSES = 100
# 30 s at the usual hop.
_EXCERPT_FRAMES = 3000
# 1.2 GB, which is ten hours at 16 kHz.
_MAX_SAMPLES = 600_000_000
# Just under the largest float16.
_MAX_AMPLITUDE = 6e4


@dataclass(frozen=True)
class Excerpt:
    """Up to 30 s of one file: float16 samples, and marks (hop, class) where each class sounds.

    In a clip, marks come from energy, and what they leave out may still hold the sound faintly.
    file is the recording's place in the data set.
    """

    samples: np.ndarray
    marks: np.ndarray
    file: int
    is_clip: bool


@dataclass(frozen=True)
class TrainingAudio:
    labels: tuple[str, ...]
    spec: FeatureSpec
    excerpts: Sequence[Excerpt]

    def event_lengths(self, c: int) -> np.ndarray:
        """Of each event of a class, in frames."""
        spans = [find_spans(excerpt.marks[:, c], GAP_FRAMES) for excerpt in self.excerpts]
        return np.diff(np.concatenate(spans)).ravel()

    def n_files(self, c: int) -> int:
        return len({excerpt.file for excerpt in self.excerpts if excerpt.marks[:, c].any()})


def list_labels(recordings: Sequence[Recording]) -> tuple[str, ...]:
    found = {span.label for recording in recordings for span in recording.spans or ()}
    found |= {recording.label for recording in recordings if recording.label}
    labels = tuple(sorted(found - {BACKGROUND}))
    if not labels:
        raise AedstreamError("the data holds no labelled sound; add a folder of clips for one")
    if len(labels) > MAX_CLASSES:
        raise AedstreamError(
            f"the data has {len(labels)} labels, and the limit is {MAX_CLASSES}; "
            "merge some, or check --label-column"
        )
    return labels


def _compact(samples: np.ndarray, n_hops: int, spec: FeatureSpec) -> np.ndarray:
    finite = np.nan_to_num(samples[: n_hops * spec.hop_samples])
    return finite.clip(-_MAX_AMPLITUDE, _MAX_AMPLITUDE).astype(np.float16)


def _read_in_pieces(recording: Recording, spec: FeatureSpec) -> Iterator[np.ndarray]:
    piece_samples = _EXCERPT_FRAMES * spec.hop_samples
    waiting = np.empty(0, np.float32)
    n_samples = 0
    for block in read_blocks(recording.path, spec.sample_rate_hz):
        waiting = np.concatenate([waiting, block])
        n_samples += block.size
        while waiting.size >= piece_samples:
            yield waiting[:piece_samples]
            waiting = waiting[piece_samples:]
    recording.check_length(n_samples / spec.sample_rate_hz)
    if waiting.size >= spec.hop_samples:
        yield waiting


def _excerpts_by_spans(
    recording: Recording, file: int, labels: Sequence[str], spec: FeatureSpec
) -> Iterator[Excerpt]:
    """For a recording with a label file, or of background."""
    spans = recording.spans or ()
    classes = [labels.index(span.label) for span in spans]
    times_s = np.array([(span.onset_s, span.offset_s) for span in spans]).reshape(-1, 2)
    onsets, offsets = np.round(times_s * spec.frame_rate_hz).astype(int).T
    offsets = np.maximum(offsets, onsets + 1)
    for index, samples in enumerate(_read_in_pieces(recording, spec)):
        first = index * _EXCERPT_FRAMES
        n_hops = samples.size // spec.hop_samples
        marks = np.zeros((n_hops, len(labels)), bool)
        for i in np.flatnonzero((onsets < first + n_hops) & (offsets > first)):
            marks[max(0, onsets[i] - first) : offsets[i] - first, classes[i]] = True
        yield Excerpt(_compact(samples, n_hops, spec), marks, file, is_clip=False)


def _excerpts_by_energy(
    recording: Recording, file: int, labels: Sequence[str], spec: FeatureSpec
) -> Iterator[Excerpt]:
    """For a clip in a label's folder. What holds none of the sound is left out."""
    samples = np.nan_to_num(read_clip(recording.path, spec.sample_rate_hz), posinf=0, neginf=0)
    # Rumble below the model's band is no part of the sound.
    cutoff_hz = max(spec.low_hz, 1)
    highpass = signal.butter(4, cutoff_hz, "highpass", fs=spec.sample_rate_hz, output="sos")
    audible = signal.sosfilt(highpass, samples - samples[0])
    sounding = find_sounding(audible, spec.hop_samples, steady=False)
    if not sounding.any() or hop_power(audible, spec.hop_samples).max() < SILENCE_RMS**2:
        log.warning("%s is silent, and was left out", recording.path)
        return
    all_marks = sounding[:, None] & (np.array(labels) == recording.label)
    for first in range(0, len(all_marks), _EXCERPT_FRAMES):
        marks = all_marks[first : first + _EXCERPT_FRAMES]
        if marks.any():
            kept = _compact(samples[first * spec.hop_samples :], len(marks), spec)
            yield Excerpt(kept, marks, file, is_clip=True)


class _Kept(NamedTuple):
    """The lowest priority is dropped first. Priorities are random."""

    priority: float
    serial: int
    excerpt: Excerpt


class _Reservoir:
    """Each class, and last the background, keeps a random sample within its share of memory."""

    def __init__(self, n_classes: int, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._heaps: list[list[_Kept]] = [[] for _ in range(n_classes + 1)]
        self._n_samples = [0] * (n_classes + 1)
        self._serials = count()

    def add(self, excerpt: Excerpt) -> None:
        """The excerpt is charged to the class in it that has had least so far."""
        classes = np.flatnonzero(excerpt.marks.any(axis=0)).tolist()
        background = len(self._heaps) - 1
        c = min(classes, key=lambda c: self._n_samples[c], default=background)
        heap = self._heaps[c]
        heapq.heappush(heap, _Kept(self._rng.random(), next(self._serials), excerpt))
        self._n_samples[c] += excerpt.samples.size
        while self._n_samples[c] > _MAX_SAMPLES / len(self._heaps) and len(heap) > 1:
            self._n_samples[c] -= heapq.heappop(heap).excerpt.samples.size

    def in_order(self) -> list[Excerpt]:
        return [kept.excerpt for kept in sorted(chain(*self._heaps), key=lambda kept: kept.serial)]


def _mark_clips_together(excerpts: list[Excerpt]) -> None:
    """Replace the clips' marks, now that the whole set shows whether they were trimmed by hand."""
    clips = [i for i, excerpt in enumerate(excerpts) if excerpt.is_clip]
    soundings = mark_clips([excerpts[i].marks.max(axis=1) for i in clips])
    for i, sounding in zip(clips, soundings, strict=True):
        is_its_class = excerpts[i].marks.any(axis=0)
        excerpts[i] = replace(excerpts[i], marks=sounding[:, None] & is_its_class)


def _is_unlabelled(recording: Recording) -> bool:
    return recording.spans is None and not recording.label


def gather(recordings: Sequence[Recording], spec: FeatureSpec, seed: int) -> TrainingAudio:
    labels = list_labels(recordings)
    unlabelled = [recording.path for recording in recordings if _is_unlabelled(recording)]
    if unlabelled:
        log.warning(
            "%d audio files, such as %s, have no labels and were left out",
            len(unlabelled),
            unlabelled[0],
        )
    reservoir = _Reservoir(len(labels), seed)
    for file, recording in enumerate(tqdm(recordings, "reading", unit="file", disable=None)):
        if _is_unlabelled(recording):
            continue
        is_clip = recording.label not in (None, BACKGROUND)
        read_excerpts = _excerpts_by_energy if is_clip else _excerpts_by_spans
        for excerpt in read_excerpts(recording, file, labels, spec):
            reservoir.add(excerpt)
    excerpts = reservoir.in_order()
    _mark_clips_together(excerpts)

    audio = TrainingAudio(labels, spec, excerpts)
    for c, label in enumerate(labels):
        if not audio.n_files(c):
            raise AedstreamError(f"no sound was found for {label!r}; record it again, louder")
    return audio
