"""Scores a model, or another system's labels, against a data set."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..detector.detector import Detector
from ..errors import AedstreamError
from ..labels.dataset import BACKGROUND, Recording, respell
from ..labels.energy import GAP_FRAMES, find_sounding, find_spans, mark_clips
from ..labels.spans import Span, label_key, spans_of
from ..model.features import FeatureSpec
from ..sources.files import probe, read_blocks, read_clip
from .metrics import Scorer

log = logging.getLogger(__name__)
Found = Mapping[Path, Sequence[Span]]


def with_spans(recordings: Sequence[Recording], spec: FeatureSpec) -> list[Recording]:
    """Give clips the spans that their energy shows. Audio with no labels has no events."""
    if unlisted := [r.path for r in recordings if r.spans is None and not r.label]:
        log.warning(
            "%d audio files, such as %s, have no labels and count as having no events",
            len(unlisted),
            unlisted[0].name,
        )
    clips = [r for r in recordings if r.label and r.label != BACKGROUND]
    soundings = [
        find_sounding(read_clip(clip.path, spec.sample_rate_hz), spec.hop_samples, steady=False)
        for clip in clips
    ]
    derived = {
        clip.path: [
            Span(onset_s, offset_s, clip.label or "")
            for onset_s, offset_s in (find_spans(marks, GAP_FRAMES) / spec.frame_rate_hz).tolist()
        ]
        for clip, marks in zip(clips, mark_clips(soundings), strict=True)
    }
    return [Recording(r.path, derived.get(r.path, r.spans or [])) for r in recordings]


def hear(
    recordings: Sequence[Recording], detectors: Sequence[Detector]
) -> tuple[list[Found], dict[Path, float]]:
    """Return what each detector finds, and each recording's length."""
    found: list[dict[Path, Sequence[Span]]] = [{} for _ in detectors]
    durations_s = {}
    for recording in tqdm(recordings, unit="file", disable=None, leave=False):
        events: list[list[Any]] = [[] for _ in detectors]
        for detector in detectors:
            detector.rewind()
        for block in read_blocks(recording.path, detectors[0].sample_rate_hz):
            for detector, own in zip(detectors, events, strict=True):
                own += detector.push(block)
        durations_s[recording.path] = detectors[0].clock_s
        recording.check_length(detectors[0].clock_s)
        for detector, own, table in zip(detectors, events, found, strict=True):
            table[recording.path] = spans_of(own + detector.flush())
    return list(found), durations_s


def stated_lengths(recordings: Sequence[Recording]) -> dict[Path, float]:
    """The lengths in the files' headers, or none if any is missing."""
    try:
        lengths_s = {recording.path: probe(recording.path)[1] for recording in recordings}
    except AedstreamError:
        return {}
    return lengths_s if all(lengths_s.values()) else {}


def score(
    recordings: Sequence[Recording],
    found: Found,
    durations_s: Mapping[Path, float],
    scorer: Scorer,
    known_labels: Sequence[str] = (),
    only_labels: Sequence[str] | None = None,
) -> dict[str, Any]:
    """Labels match whatever their case and spacing, and take their spelling from known_labels."""
    wanted = only_labels and {label_key(label) for label in only_labels}

    def kept(spans: Iterable[Span] | None) -> list[Span]:
        return [span for span in spans or () if not wanted or label_key(span.label) in wanted]

    guesses = [replace(recording, spans=found.get(recording.path)) for recording in recordings]
    both = respell([*recordings, *guesses], known_labels)
    for truth, guess in zip(both, both[len(recordings) :], strict=False):
        scorer.add(kept(truth.spans), kept(guess.spans), durations_s.get(truth.path, 0))
    return scorer.figures()
