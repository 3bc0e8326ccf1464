"""Scores on recordings that have a reference.tsv: home and meeting."""

from collections import Counter
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from aedstream.detector.builder import build
from aedstream.detector.steps import whole_recording
from aedstream.evaluation.metrics import Scorer
from aedstream.model.decoders import logistic
from aedstream.model.model import Model
from aedstream.sources.files import read_audio
from aedstream.training.fit.forests import category_columns
from train import peer
from train.peer import RATE_HZ
from train.recordings import Found, Recordings, hear
from train.report import share, table
from train.teacher import Yamnet

from .audio import encode

# The best balance of event F and delay on validation.
EAGER = 0.8
_HOP_S = 0.1
_COLUMNS = {
    "event_f_with_offsets": "F with offsets",
    "segment_er": "Segment ER",
    "onset_error_ms": "Onset error, ms",
    "offset_error_ms": "Offset error, ms",
    "alert_delay_ms": "Alert delay, ms",
    "end_delay_ms": "End delay, ms",
}
_COPIES = {
    "44.1 kHz WAV": ("wav", "pcm_s16le", 44100, 1, 0),
    "MP3": ("mp3", "libmp3lame", 44100, 1, 0),
    "AAC": ("m4a", "aac", 48000, 1, 0),
    "15 dB less gain, 16 bits": ("wav", "pcm_s16le", 16000, 10 ** (-15 / 20), 0),
    "DC offset": ("wav", "pcm_f32le", 16000, 1, 0.2),
}


def _row(home: Recordings, name: str, found: Found) -> list[object]:
    """The interval comes from drawing whole files with replacement."""
    figures, rng = home.score(found), np.random.default_rng(0)
    each = [home.score(found, [path]) for path in found]
    counts = np.array(
        [(2 * f["matched_events"], f["reference_events"] + f["estimated_events"]) for f in each]
    )
    draws = rng.choice(counts, (2000, len(counts))).sum(axis=1)
    low, high = np.percentile(draws[:, 0] / draws[:, 1], [2.5, 97.5])
    right = f"{figures['matched_events']} of {figures['estimated_events']}"
    return [
        name,
        f"{figures['event_f']:.3f} ({low:.2f} to {high:.2f})",
        right,
        *map(figures.get, _COLUMNS),
    ]


def report(model: Model, yamnet: Yamnet, test: Path) -> None:
    home = Recordings.read(test / "home")
    usual, eager = home.hear(model), home.hear(model, sensitivity=EAGER)
    peer_scores = {
        path: peer.slide(yamnet, samples, _HOP_S) for path, samples in home.audio.items()
    }
    nets, forests = zip(
        *(_inner_scores(model, samples) for samples in home.audio.values()), strict=True
    )
    step_s = model.step_samples / RATE_HZ
    systems = {
        "aedstream, default": usual,
        f"aedstream, sensitivity {EAGER}": eager,
        "YAMNet": home.best_threshold(peer_scores, list(yamnet.classes), _HOP_S),
        "Our net, thresholded": home.best_threshold(
            dict(zip(home.audio, nets, strict=True)), model.labels, step_s
        ),
        "Our forests, thresholded": home.best_threshold(
            dict(zip(home.audio, forests, strict=True)), model.labels, step_s
        ),
    }
    table(
        "home",
        ["System", "Event F", "Right", *_COLUMNS.values()],
        [_row(home, *item) for item in systems.items()],
    )

    by_label = [home.score(found)["labels"] for found in (usual, eager)]
    rows = [
        [
            label,
            *(
                cell
                for f in by_label
                for cell in (
                    share(f[label]["matched_events"], f[label]["reference_events"]),
                    f[label]["estimated_events"] - f[label]["matched_events"],
                )
            ),
        ]
        for label in model.labels
    ]
    table(
        "home, by label",
        ["Label", "Recall", "Wrong", f"Recall at {EAGER}", f"Wrong at {EAGER}"],
        rows,
    )
    _report_conditions(model, home, usual, eager)
    _report_copies(model, home, usual)
    _report_confidence(home, eager)
    _report_coughs(model, home)
    _report_meeting(model, yamnet, Recordings.read(test / "meeting"))


def _inner_scores(model: Model, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each class's probability at each step, from the net and from the forests."""
    outputs = dict(build(model, stop_after="forests").run(whole_recording(model, samples)))
    logits = outputs["nets"][0][:, category_columns(len(model.labels))[:, 0]]
    return logistic(logits), outputs["forests"].probability[0]


def _report_conditions(model: Model, home: Recordings, usual: Found, eager: Found) -> None:
    results = {
        f"{int(snr)} dB above the background": [
            home.score(found, [p for p in found if f"snr{snr}" in p.name])
            for found in (usual, eager)
        ]
        for snr in ("05", "15", "25")
    }
    with TemporaryDirectory() as folder:
        narrow = {
            path: read_audio(
                encode(Path(folder, "camera.wav"), [samples], "pcm_mulaw", 8000), RATE_HZ
            )
            for path, samples in home.audio.items()
        }
    results["All, through 8 kHz G.711"] = [
        home.score(
            {
                path: hear(model, samples, sensitivity=sensitivity)
                for path, samples in narrow.items()
            }
        )
        for sensitivity in (0.5, EAGER)
    ]
    rows = [
        [name, *(share(f["matched_events"], f["reference_events"]) for f in pair)]
        for name, pair in results.items()
    ]
    table("home, by condition", ["Condition", "Recall", f"Recall at {EAGER}"], rows)


def _report_copies(model: Model, home: Recordings, usual: Found) -> None:
    rows = []
    for name, (suffix, codec, rate_hz, gain, shift) in _COPIES.items():
        scorer = Scorer()
        for path, samples in home.audio.items():
            with TemporaryDirectory() as folder:
                copy = encode(
                    Path(folder, f"copy.{suffix}"), [samples * gain + shift], codec, rate_hz
                )
                scorer.add(usual[path], hear(model, read_audio(copy, RATE_HZ)))
        rows.append([name, scorer.figures()["event_f"]])
    table("home, altered copies", ["Copy", "Event F against the original's events"], rows)


def _report_confidence(home: Recordings, eager: Found) -> None:
    confidence, right = np.array(
        [
            (span.confidence, span.overlaps_any(home.reference[path]))
            for path, spans in eager.items()
            for span in spans
        ]
    ).T
    rows = []
    for low, high in pairwise((0, 0.5, 0.75, 0.9, 1)):
        chosen = right[(low < confidence) & (confidence <= high)]
        rows.append(
            [f"{low} to {high}", share(int(chosen.sum()), chosen.size) if chosen.size else None]
        )
    table(f"home at {EAGER}, by confidence", ["Confidence", "Overlaps a true event"], rows)


def _report_coughs(model: Model, home: Recordings) -> None:
    """Repeat each clear cough five times, with the background that came just before it between."""
    coughs = [
        (home.audio[path], round(span.onset_s * RATE_HZ), round(span.offset_s * RATE_HZ))
        for path, spans in home.reference.items()
        if path.name.startswith("single") and "snr05" not in path.name
        for span in spans
        if span.label == "cough" and span.onset_s > 1
    ]
    rows = []
    for gap_s in (0.3, 0.4, 0.6, 1.0):
        fits = [
            np.r_[
                samples[first - RATE_HZ : first],
                np.tile(
                    np.r_[samples[first:last], samples[first - round(gap_s * RATE_HZ) : first]], 5
                ),
            ]
            for samples, first, last in coughs
        ]
        counts = np.array(
            [
                [
                    len(hear(model, fit, labels=["cough"], sensitivity=EAGER, merge_gap_s=merge_s))
                    for fit in fits
                ]
                for merge_s in (0.3, 0.15)
            ]
        )
        rows.append(
            [
                f"{gap_s} s",
                *(
                    f"{row.sum()} of {5 * len(fits)}; {np.abs(row - 5).mean():.1f}"
                    for row in counts
                ),
            ]
        )
    table(
        f"Coughs counted at sensitivity {EAGER}; mean error in a fit of five",
        ["Gap", "Merge gap 0.3 s", "Merge gap 0.15 s"],
        rows,
    )


def _report_meeting(model: Model, yamnet: Yamnet, meeting: Recordings) -> None:
    found = meeting.hear(model)
    column = list(yamnet.classes).index("speech")
    scores = {
        path: peer.slide(yamnet, samples, _HOP_S)[:, [column]]
        for path, samples in meeting.audio.items()
    }
    systems = {
        "aedstream, default": found,
        "YAMNet": meeting.best_threshold(scores, ["speech"], _HOP_S, "segment_f"),
    }
    rows = [
        [
            name,
            f"{meeting.score(spans)['labels']['speech']['segment_f']:.3f}",
            dict(Counter(s.label for each in spans.values() for s in each if s.label != "speech")),
        ]
        for name, spans in systems.items()
    ]
    table("meeting", ["System", "Segment F for speech", "Other events"], rows)
