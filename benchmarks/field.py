"""Recall against false alarms on recordings from other sources."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from aedstream.detector.detector import Detector, finished
from aedstream.detector.sensitivity import DEFAULT_SENSITIVITY, EAGER_SENSITIVITY
from aedstream.messages.events import COMMONPLACE
from aedstream.model.model import Model
from aedstream.sources.files import find_audio, read_audio
from aedstream.text_tables import print_markdown
from train import peer
from train.intervals import hourly, share
from train.peer import RATE_HZ
from train.yamnet import Yamnet

# The folder of clips that hold no label's sound.
NEGATIVES = "none"
CAUTIOUS_SENSITIVITY = 0.3
_SENSITIVITIES = (CAUTIOUS_SENSITIVITY, DEFAULT_SENSITIVITY, EAGER_SENSITIVITY)
_PEER_THRESHOLDS = (0.95, 0.9, 0.8, 0.6)
_PEER_HOP_S = 0.48
_PADDING_S = 1
_PADDING_RMS = 10 ** (-70 / 20)
# For each folder, for each of its clips, the label of each event.
Detections = dict[str, list[list[str]]]


def read_padded(folder: Path) -> tuple[dict[str, list[np.ndarray]], float]:
    """Each folder's clips with faint noise before and after, and the hours of the negatives."""
    rng = np.random.default_rng(0)
    clips: dict[str, list[np.ndarray]] = {}
    for path in find_audio(folder):
        before, after = rng.normal(0, _PADDING_RMS, (2, _PADDING_S * RATE_HZ))
        padded = np.concatenate([before, read_audio(path, RATE_HZ), after])
        clips.setdefault(path.parent.name, []).append(padded)
    seconds = sum(clip.size / RATE_HZ - 2 * _PADDING_S for clip in clips[NEGATIVES])
    return clips, seconds / 3600


def _detect(
    model: Model, clips: Mapping[str, Sequence[np.ndarray]], sensitivity: float
) -> Detections:
    detector = Detector(model, sensitivity=sensitivity)
    found: Detections = defaultdict(list)
    for folder, group in clips.items():
        for clip in group:
            events = finished(detector.push(clip) + detector.flush())
            found[folder].append([event.label for event in events])
    return found


def _peer_detect(
    yamnet: Yamnet, clips: Mapping[str, Sequence[np.ndarray]]
) -> dict[float, Detections]:
    """By threshold."""
    found: dict[float, Detections] = {
        threshold: defaultdict(list) for threshold in _PEER_THRESHOLDS
    }
    for folder, group in clips.items():
        for clip in group:
            scores = peer.sliding_scores(yamnet, clip, _PEER_HOP_S)
            for threshold in _PEER_THRESHOLDS:
                rule = peer.Thresholding(threshold)
                spans = peer.spans_above(scores, list(yamnet.classes), _PEER_HOP_S, rule)
                found[threshold][folder].append([span.label for span in spans])
    return found


def _false_alarms(found: Detections) -> Counter[str]:
    counts: Counter[str] = Counter()
    for labels in found[NEGATIVES]:
        counts.update(labels)
    for label in COMMONPLACE:
        del counts[label]
    return counts


def _figures(found: Detections, labels: Sequence[str], hours: float) -> list[object]:
    """A clip is recalled if any event in it has its folder's label."""
    recalls = []
    cells = []
    for label in labels:
        n_recalled = sum(label in clip_labels for clip_labels in found[label])
        n_clips = len(found[label])
        recalls.append(n_recalled / n_clips)
        cells.append(share(n_recalled, n_clips))
    return [float(np.mean(recalls)), hourly(_false_alarms(found).total(), hours), *cells]


def report(model: Model, yamnet: Yamnet, folder: Path) -> None:
    clips, hours = read_padded(folder)
    labels = sorted(set(clips) & set(yamnet.classes))
    ours = {sensitivity: _detect(model, clips, sensitivity) for sensitivity in _SENSITIVITIES}
    rows = []
    for sensitivity, found in ours.items():
        rows.append([f"aedstream, sensitivity {sensitivity}", *_figures(found, labels, hours)])
    for threshold, found in _peer_detect(yamnet, clips).items():
        rows.append([f"YAMNet, threshold {threshold}", *_figures(found, labels, hours)])
    print_markdown(folder.name, ["System", "Recall", "False alarms an hour", *labels], rows)
    counts = _false_alarms(ours[DEFAULT_SENSITIVITY]).most_common()
    print_markdown(f"{folder.name}: false alarms at default settings", ["Label", "Count"], counts)
