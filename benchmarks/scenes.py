"""Scores on recordings that have a reference.tsv: home and meeting."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from aedstream.detector.sensitivity import EAGER_SENSITIVITY
from aedstream.messages.events import UNCLAIMED
from aedstream.model.model import Model
from aedstream.sources.files import read_audio
from aedstream.text_tables import print_markdown
from train import peer
from train.intervals import share
from train.peer import RATE_HZ
from train.recordings import Found, Recordings, detect_spans
from train.yamnet import Yamnet

from .audio import encode
from .field import CAUTIOUS_SENSITIVITY

_HOP_S = 0.1
# home has these among its backgrounds and distractors, and its reference does not mark them.
_UNLABELLED = ("beep", "music", "running_water")
_COLUMNS = {
    "event_f_with_offsets": "F with offsets",
    "segment_er": "Segment ER",
    "onset_error_ms": "Onset error, ms",
    "offset_error_ms": "Offset error, ms",
    "alert_delay_ms": "Alert delay, ms",
    "end_delay_ms": "End delay, ms",
}
_N_BOOTSTRAP_DRAWS = 2000
_COUGHS_IN_A_FIT = 5


class Encoding(NamedTuple):
    suffix: str
    codec: str
    rate_hz: int
    gain: float = 1
    dc_offset: float = 0


_COPIES = {
    "44.1 kHz WAV": Encoding("wav", "pcm_s16le", 44100),
    "MP3": Encoding("mp3", "libmp3lame", 44100),
    "AAC": Encoding("m4a", "aac", 48000),
    "15 dB less gain, 16 bits": Encoding("wav", "pcm_s16le", 16000, gain=10 ** (-15 / 20)),
    "DC offset": Encoding("wav", "pcm_f32le", 16000, dc_offset=0.2),
}
_CAMERA = Encoding("wav", "pcm_mulaw", 8000)


class Cough(NamedTuple):
    """A cough's samples, and the second of background before it."""

    lead: np.ndarray
    samples: np.ndarray


def report(model: Model, yamnet: Yamnet, test: Path) -> None:
    home = Recordings.read(test / "home")
    everything = home.detect(model)
    usual = _scored(everything)
    systems = {
        "aedstream, default": usual,
        "aedstream, default, with unlabelled classes counted as wrong": everything,
    }
    for sensitivity in (CAUTIOUS_SENSITIVITY, EAGER_SENSITIVITY):
        found = home.detect(model, sensitivity=sensitivity)
        systems[f"aedstream, sensitivity {sensitivity}"] = _scored(found)
    _report_systems(yamnet, home, systems)
    named = [label for label in model.all_labels if label != UNCLAIMED]
    _report_labels(home, _scored(home.detect(model, labels=named)))
    _report_conditions(model, home, usual)
    _report_copies(model, home, usual)
    _report_confidence(home, usual)
    _report_coughs(model, home)
    _report_meeting(model, yamnet, Recordings.read(test / "meeting"))


def _scored(found: Found) -> Found:
    return {
        path: [span for span in spans if span.label not in _UNLABELLED]
        for path, spans in found.items()
    }


def _event_f_interval(home: Recordings, found: Found) -> str:
    """95%, from drawing whole files with replacement."""
    # (file, 2): event F's numerator and denominator
    counts = []
    for path in found:
        figures = home.score(found, [path])
        n_events = figures["reference_events"] + figures["estimated_events"]
        counts.append((2 * figures["matched_events"], n_events))
    draws = np.random.default_rng(0).choice(counts, (_N_BOOTSTRAP_DRAWS, len(counts)))
    numerators, denominators = draws.sum(axis=1).T
    low, high = np.percentile(numerators / denominators, [2.5, 97.5])
    return f"{low:.2f} to {high:.2f}"


def _report_systems(yamnet: Yamnet, home: Recordings, ours: Mapping[str, Found]) -> None:
    peer_scores = {}
    for path, samples in home.audio.items():
        peer_scores[path] = peer.sliding_scores(yamnet, samples, _HOP_S)
    systems = {**ours, "YAMNet": home.best_threshold(peer_scores, list(yamnet.classes), _HOP_S)}
    rows = []
    for name, found in systems.items():
        figures = home.score(found)
        event_f = f"{figures['event_f']:.3f} ({_event_f_interval(home, found)})"
        right = f"{figures['matched_events']} of {figures['estimated_events']}"
        rows.append([name, event_f, right, *map(figures.get, _COLUMNS)])
    print_markdown("home", ["System", "Event F", "Right", *_COLUMNS.values()], rows)


def _recall(figures: dict[str, Any]) -> str:
    return share(figures["matched_events"], figures["reference_events"])


def _report_labels(home: Recordings, found: Found) -> None:
    rows = []
    for label, figures in home.score(found)["labels"].items():
        recall = _recall(figures) if figures["reference_events"] else None
        n_wrong = figures["estimated_events"] - figures["matched_events"]
        rows.append([label, recall, n_wrong, figures["alert_delay_ms"]])
    headings = ["Label", "Recall", "Wrong", "Alert delay, ms"]
    print_markdown("home, by label, with the optional ones", headings, rows)


def _encoded(home: Recordings, encoding: Encoding) -> Recordings:
    """Each recording, written to a file and read back."""
    audio = {}
    with TemporaryDirectory() as folder:
        copy = Path(folder, f"copy.{encoding.suffix}")
        for path, samples in home.audio.items():
            altered = samples * encoding.gain + encoding.dc_offset
            encode(copy, [altered], encoding.codec, encoding.rate_hz)
            audio[path] = read_audio(copy, RATE_HZ)
    return Recordings(home.reference, audio)


def _report_conditions(model: Model, home: Recordings, usual: Found) -> None:
    rows = []
    for snr_db in (5, 15, 25):
        paths = [path for path in home.audio if f"snr{snr_db:02}" in path.name]
        rows.append([f"{snr_db} dB above the background", _recall(home.score(usual, paths))])
    rows.append(["All", _recall(home.score(usual))])
    camera = _encoded(home, _CAMERA)
    rows.append(["All, through 8 kHz G.711", _recall(camera.score(camera.detect(model)))])
    print_markdown("home, by condition", ["Condition", "Recall"], rows)


def _report_copies(model: Model, home: Recordings, usual: Found) -> None:
    original = Recordings(usual, home.audio)
    rows = []
    for name, encoding in _COPIES.items():
        found = _scored(_encoded(home, encoding).detect(model))
        rows.append([name, original.score(found)["event_f"]])
    print_markdown("home, altered copies", ["Copy", "Event F against the original's events"], rows)


def _report_confidence(home: Recordings, found: Found) -> None:
    rows = []
    for low, high in pairwise((0, 0.5, 0.75, 0.9, 1)):
        is_right = []
        for path, spans in found.items():
            for span in spans:
                if low < (span.confidence or 0) <= high:
                    is_right.append(span.overlaps_any(home.reference[path]))
        cell = share(sum(is_right), len(is_right)) if is_right else None
        rows.append([f"{low} to {high}", cell])
    print_markdown("home, by confidence", ["Confidence", "Overlaps a true event"], rows)


def _clear_coughs(home: Recordings) -> list[Cough]:
    coughs = []
    for path, spans in home.reference.items():
        if not path.name.startswith("single") or "snr05" in path.name:
            continue
        samples = home.audio[path]
        for span in spans:
            if span.label == "cough" and span.onset_s > 1:
                first = round(span.onset_s * RATE_HZ)
                last = round(span.offset_s * RATE_HZ)
                coughs.append(Cough(samples[first - RATE_HZ : first], samples[first:last]))
    return coughs


def _coughing_fit(cough: Cough, gap_s: float) -> np.ndarray:
    """Repeat a cough, with the background that came just before it between."""
    gap = cough.lead[-round(gap_s * RATE_HZ) :]
    return np.concatenate([cough.lead, *[cough.samples, gap] * _COUGHS_IN_A_FIT])


def _count_coughs(model: Model, fits: Sequence[np.ndarray], merge_gap_s: float) -> str:
    settings = {"labels": ["cough"], "merge_gap_s": merge_gap_s}
    counts = np.array([len(detect_spans(model, fit, **settings)) for fit in fits])
    mean_error = np.abs(counts - _COUGHS_IN_A_FIT).mean()
    return f"{counts.sum()} of {_COUGHS_IN_A_FIT * len(fits)}; {mean_error:.1f}"


def _report_coughs(model: Model, home: Recordings) -> None:
    coughs = _clear_coughs(home)
    rows = []
    for gap_s in (0.3, 0.4, 0.6, 1.0):
        fits = [_coughing_fit(cough, gap_s) for cough in coughs]
        rows.append(
            [f"{gap_s} s", _count_coughs(model, fits, 0.3), _count_coughs(model, fits, 0.15)]
        )
    title = "Coughs counted; mean error in a fit of five"
    print_markdown(title, ["Gap", "Merge gap 0.3 s", "Merge gap 0.15 s"], rows)


def _report_meeting(model: Model, yamnet: Yamnet, meeting: Recordings) -> None:
    column = list(yamnet.classes).index("speech")
    scores = {}
    for path, samples in meeting.audio.items():
        scores[path] = peer.sliding_scores(yamnet, samples, _HOP_S)[:, [column]]
    systems = {
        "aedstream, default": meeting.detect(model),
        "YAMNet": meeting.best_threshold(scores, ["speech"], _HOP_S, "segment_f"),
    }
    rows = []
    for name, found in systems.items():
        segment_f = meeting.score(found)["labels"]["speech"]["segment_f"]
        spans = chain.from_iterable(found.values())
        others = Counter(span.label for span in spans if span.label != "speech")
        rows.append([name, f"{segment_f:.3f}", dict(others)])
    print_markdown("meeting", ["System", "Segment F for speech", "Other events"], rows)
