"""Scores a model, or another system's labels, against a data set."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from ..detector.curves import Curves
from ..detector.detector import Detector
from ..errors import AedstreamError
from ..labels.dataset import BACKGROUND, Recording, respell
from ..labels.energy import GAP_FRAMES, find_sounding, find_spans, mark_clips
from ..labels.spans import Span, label_key, spans_of
from ..messages.events import Event
from ..model.features import FeatureSpec
from ..sources.files import probe, read_blocks, read_clip
from .metrics import Scorer
from .psds import measure_psds

log = logging.getLogger(__name__)
SpansByFile = Mapping[Path, Sequence[Span]]


def with_spans(recordings: Sequence[Recording], spec: FeatureSpec) -> list[Recording]:
    """Give clips the spans that their energy shows. Audio with no labels has no events."""
    unlisted = [each for each in recordings if each.spans is None and not each.label]
    if unlisted:
        log.warning(
            "%d audio files, such as %s, have no labels and count as having no events",
            len(unlisted),
            unlisted[0].path.name,
        )
    clips = [each for each in recordings if each.label and each.label != BACKGROUND]
    by_energy = _spans_by_energy(clips, spec)
    return [Recording(each.path, by_energy.get(each.path, each.spans or [])) for each in recordings]


def _spans_by_energy(clips: Sequence[Recording], spec: FeatureSpec) -> SpansByFile:
    soundings = []
    for clip in clips:
        samples = read_clip(clip.path, spec.sample_rate_hz)
        soundings.append(find_sounding(samples, spec.hop_samples, steady=False))
    spans = {}
    for clip, sounding in zip(clips, mark_clips(soundings), strict=True):
        assert clip.label
        times_s = find_spans(sounding, GAP_FRAMES) / spec.frame_rate_hz  # (event, onset or offset)
        spans[clip.path] = [
            Span(onset_s, offset_s, clip.label) for onset_s, offset_s in times_s.tolist()
        ]
    return spans


class Detections(NamedTuple):
    """What each detector found, each recording's length, and maybe the first detector's scores."""

    found: Sequence[SpansByFile]
    durations_s: dict[Path, float]
    scores: dict[Path, Curves]


def detect_in(
    recordings: Sequence[Recording], detectors: Sequence[Detector], *, with_scores: bool = False
) -> Detections:
    """Files are decoded once."""
    found: list[dict[Path, list[Span]]] = [{} for _ in detectors]
    durations_s = {}
    scores = {}
    for recording in tqdm(recordings, unit="file", disable=None, leave=False):
        events: list[list[Event]] = [[] for _ in detectors]
        for detector in detectors:
            detector.rewind()
        pieces: list[Curves] = []
        if with_scores:
            detectors[0].send_scores(pieces.append)
        for block in read_blocks(recording.path, detectors[0].sample_rate_hz):
            for index, detector in enumerate(detectors):
                events[index] += detector.push(block)
        duration_s = detectors[0].clock_s
        recording.check_length(duration_s)
        durations_s[recording.path] = duration_s
        for index, detector in enumerate(detectors):
            events[index] += detector.flush()
            found[index][recording.path] = spans_of(events[index])
        if with_scores:
            scores[recording.path] = Curves.join(pieces)
    return Detections(found, durations_s, scores)


def stated_lengths(recordings: Sequence[Recording]) -> dict[Path, float]:
    """The lengths in the files' headers, or none if any is missing."""
    try:
        lengths_s = {recording.path: probe(recording.path).length_s for recording in recordings}
    except AedstreamError:
        return {}
    return lengths_s if all(lengths_s.values()) else {}


def score(
    recordings: Sequence[Recording],
    found: SpansByFile,
    durations_s: Mapping[Path, float],
    scorer: Scorer,
    known_labels: Sequence[str] = (),
    only_labels: Sequence[str] | None = None,
) -> dict[str, Any]:
    """Labels match whatever their case and spacing, and take their spelling from known_labels."""
    estimates = [replace(recording, spans=found.get(recording.path)) for recording in recordings]
    # Together, so that both sides get the same spellings.
    respelled = respell([*recordings, *estimates], known_labels)
    references = respelled[: len(recordings)]
    estimates = respelled[len(recordings) :]
    for reference, estimate in zip(references, estimates, strict=True):
        duration_s = durations_s.get(reference.path, 0)
        scorer.add(_wanted(reference, only_labels), _wanted(estimate, only_labels), duration_s)
    return scorer.figures()


def add_psds(
    figures: dict[str, Any],
    recordings: Sequence[Recording],
    scores: Mapping[Path, Curves],
    known_labels: Sequence[str],
    only_labels: Sequence[str] | None,
) -> None:
    """Add psds1 and psds2 to what score returned for the same recordings and labels."""
    respelled = respell(recordings, known_labels)
    reference = {recording.path: _wanted(recording, only_labels) for recording in respelled}
    overall = measure_psds(scores, reference)
    by_label = overall.pop("labels")
    figures |= overall
    for label, values in figures["labels"].items():
        values |= by_label.get(label, dict.fromkeys(overall))


def _wanted(recording: Recording, only_labels: Sequence[str] | None) -> Sequence[Span]:
    spans = recording.spans or []
    if not only_labels:
        return spans
    wanted_keys = {label_key(label) for label in only_labels}
    return [span for span in spans if label_key(span.label) in wanted_keys]
