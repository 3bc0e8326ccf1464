"""Streams a data set from disk, and keeps a bounded, even sample of it."""

import heapq
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count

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
_TAKE_FRAMES = 3000
# 1.2 GB, which is ten hours at 16 kHz.
_MAX_SAMPLES = 600_000_000


@dataclass(frozen=True)
class Excerpt:
    """Up to 30 s of one file: float16 samples, and marks shaped (hop, class).

    In a clip, marks come from energy, and what they leave out may still hold the sound faintly.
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

    def lengths(self, c: int) -> np.ndarray:
        """Of each event of a class, in frames."""
        spans = [find_spans(take.marks[:, c], GAP_FRAMES) for take in self.excerpts]
        return np.diff(np.concatenate(spans)).ravel()

    def n_files(self, c: int) -> int:
        return len({take.file for take in self.excerpts if take.marks[:, c].any()})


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


def _windows(recording: Recording, spec: FeatureSpec) -> Iterator[np.ndarray]:
    size, rest, n_samples = _TAKE_FRAMES * spec.hop_samples, np.empty(0, np.float32), 0
    for block in read_blocks(recording.path, spec.sample_rate_hz):
        rest, n_samples = np.concatenate([rest, block]), n_samples + block.size
        while rest.size >= size:
            yield rest[:size]
            rest = rest[size:]
    recording.check_length(n_samples / spec.sample_rate_hz)
    if rest.size >= spec.hop_samples:
        yield rest


def _labelled_takes(
    recording: Recording, labels: Sequence[str], spec: FeatureSpec
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    spans = recording.spans or ()
    classes = np.array([labels.index(span.label) for span in spans], int)
    times = np.array([(span.onset_s, span.offset_s) for span in spans]).reshape(-1, 2)
    firsts, lasts = np.round(times * spec.frame_rate_hz).astype(int).T
    lasts = np.maximum(lasts, firsts + 1)
    for at, samples in zip(count(0, _TAKE_FRAMES), _windows(recording, spec)):
        marks = np.zeros((samples.size // spec.hop_samples, len(labels)), bool)
        for i in np.flatnonzero((firsts < at + len(marks)) & (lasts > at)):
            marks[max(0, firsts[i] - at) : lasts[i] - at, classes[i]] = True
        yield samples, marks


def _clip_takes(
    recording: Recording, labels: Sequence[str], spec: FeatureSpec
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    samples = np.nan_to_num(read_clip(recording.path, spec.sample_rate_hz), posinf=0, neginf=0)
    # Rumble below the model's band is no part of the sound.
    highpass = signal.butter(
        4, max(spec.low_hz, 1), "highpass", fs=spec.sample_rate_hz, output="sos"
    )
    audible = signal.sosfilt(highpass, samples - samples[0])
    sounding = find_sounding(audible, spec.hop_samples, steady=False)
    if not sounding.any() or hop_power(audible, spec.hop_samples).max() < SILENCE_RMS**2:
        log.warning("%s is silent, and was left out", recording.path)
        return
    marks = sounding[:, None] & (np.array(labels) == recording.label)
    for at in range(0, len(marks), _TAKE_FRAMES):
        yield samples[at * spec.hop_samples :], marks[at : at + _TAKE_FRAMES]


def gather(recordings: Sequence[Recording], spec: FeatureSpec, seed: int) -> TrainingAudio:
    """Each label, and the background, keeps a random sample of takes within its share of memory."""
    labels, rng = list_labels(recordings), np.random.default_rng(seed)
    if unlabelled := [r.path for r in recordings if r.spans is None and not r.label]:
        log.warning(
            "%d audio files, such as %s, have no labels and were left out",
            len(unlabelled),
            unlabelled[0],
        )
    kept: list[list[tuple[float, int, Excerpt]]] = [[] for _ in range(len(labels) + 1)]
    sizes: Counter[int] = Counter()
    serial = count()
    for file, recording in enumerate(tqdm(recordings, "reading", unit="file", disable=None)):
        if recording.spans is None and not recording.label:
            continue
        is_clip = recording.label not in (None, BACKGROUND)
        for samples, marks in (_clip_takes if is_clip else _labelled_takes)(
            recording, labels, spec
        ):
            if is_clip and not marks.any():
                continue
            samples = np.nan_to_num(samples[: len(marks) * spec.hop_samples]).clip(-6e4, 6e4)
            take = Excerpt(samples.astype(np.float16), marks, file, is_clip)
            # A take is charged to the class in it that has had least so far.
            c = min(np.flatnonzero(marks.any(axis=0)).tolist() or [-1], key=sizes.__getitem__)
            heapq.heappush(kept[c], (rng.random(), next(serial), take))
            sizes[c] += samples.size
            while sizes[c] > _MAX_SAMPLES / len(kept) and len(kept[c]) > 1:
                sizes[c] -= heapq.heappop(kept[c])[2].samples.size
    takes = [take for _, _, take in sorted(chain(*kept), key=lambda entry: entry[1])]
    clips = [i for i, take in enumerate(takes) if take.is_clip]
    for i, marks in zip(clips, mark_clips([takes[i].marks.max(1) for i in clips]), strict=True):
        takes[i] = replace(takes[i], marks=marks[:, None] & takes[i].marks.any(axis=0))
    material = TrainingAudio(labels, spec, takes)
    for c, label in enumerate(labels):
        if not material.n_files(c):
            raise AedstreamError(f"no sound was found for {label!r}; record it again, louder")
    return material
