"""What all decoders share. A decoder turns ballots into starts and ends, in fixed memory.

All times are frame boundaries since the last reset.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ..kernels.cache import kernel
from .forests import Ballots

MERGE_GAP_S = 0.3
VOTE_FLOOR = 0.25
LONG_AGO = -(1 << 40)
DECISION = np.dtype(
    [
        ("stream", np.int64), ("label", np.int64), ("is_end", np.bool_), ("onset", np.int64),
        ("offset", np.int64), ("decided", np.int64), ("confidence", np.float64),
    ]
)  # fmt: skip
NO_DECISIONS = np.empty(0, DECISION)
_TRACK = np.dtype(
    [("evidence", np.float64), ("best", np.float64), ("awake", np.bool_), ("open", np.bool_)]
    + [
        (name, np.int64)
        for name in ("woke", "voted", "ready", "started", "onset", "offset", "previous_offset")
    ]
)
_RULE = np.dtype(
    [("threshold", np.float64), ("rate", np.float64), ("gap", np.int64), ("floor", np.float32)]
)


@dataclass(frozen=True)
class VoteSpec:
    """Distance class k covers edges[k] up to edges[k + 1] frames; the last class is open-ended.

    Steps vote when the background forest reaches gate and a category forest its floor. Each
    class's evidence follows its votes' weight, forgetting rates[c] of itself a step.
    An event starts when that reaches thresholds[c], at the default sensitivity. Its confidence, in
    log-odds, is slope times its highest evidence plus intercepts[c]. With eager_threshold, the
    classes' thresholds meet there at sensitivity 0.8, where false alarms no longer set them.

    The papers' decoders hear about a frame lag_frames after it. Yu's marks the centre of any
    window_frames of which more than min_active_frames reach the threshold.
    """

    onset_edges: tuple[int, ...]
    offset_edges: tuple[int, ...]
    thresholds: tuple[float, ...]
    rates: tuple[float, ...]
    intercepts: tuple[float, ...]
    floors: tuple[float, ...]
    slope: float = 1.0
    gate: float = 0.03
    merge_gap_s: float = MERGE_GAP_S
    decoder: Literal["votes", "xia", "yu"] = "votes"
    lag_frames: int = 0
    window_frames: int = 1
    min_active_frames: int = 0
    eager_threshold: float | None = None


def logit(probability: ArrayLike) -> np.ndarray:
    inside = np.clip(np.asarray(probability), 1e-5, 1 - 1e-5)
    return np.log(inside / (1 - inside))


def logistic(log_odds: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(log_odds / 2)) / 2


@kernel
def announce(track: Any, stream: int, label: int, now: int, decision: Any) -> None:
    """Overwrite decision with the start of a track that is open, or the end of one that is not."""
    decision.stream, decision.label, decision.is_end = stream, label, not track.open
    decision.onset, decision.offset = track.onset, track.offset
    decision.decided, decision.confidence = now, track.best


class Decoder:
    """Classes are independent. tracks is shaped (stream, class); rules may change at any time."""

    def __init__(
        self, spec: VoteSpec, step_frames: int, gap_frames: np.ndarray, n_streams: int = 1
    ) -> None:
        self.spec, self.step_frames = spec, step_frames
        self.rules = np.array(
            list(zip(spec.thresholds, spec.rates, gap_frames, spec.floors, strict=True)), _RULE
        )
        self.tracks = np.empty((n_streams, len(spec.thresholds)), _TRACK)
        # The frame that has been reached, and how many steps from there can decide nothing.
        self._clock = np.zeros(2, np.int64)
        self._prepare()
        self.reset()

    @property
    def spare_steps(self) -> int:
        return self._clock.item(1)

    def _prepare(self) -> None:
        """Allocate what the kernel needs besides tracks and rules."""
        raise NotImplementedError

    def _decide(self, ballots: Ballots) -> np.ndarray:
        """Return the decisions, and move the clock on."""
        raise NotImplementedError

    def reset(self) -> None:
        self.tracks[:] = 0
        self.tracks["previous_offset"] = LONG_AGO
        self._clock[:] = 0

    def can_continue(self, old: "Decoder") -> bool:
        """Whether old's votes mean the same here."""
        fields = ("decoder", "onset_edges", "offset_edges", "lag_frames", "window_frames")
        return all(getattr(self.spec, name) == getattr(old.spec, name) for name in fields)

    def take_over(self, old: "Decoder", classes: Mapping[int, int]) -> None:
        """Go on from where old is. classes maps each of ours that continues to old's."""
        self._clock[0] = old._clock[0]
        for ours, theirs in zip(self._class_state(), old._class_state(), strict=True):
            ours[:, list(classes)] = theirs[:, list(classes.values())]

    def _class_state(self) -> tuple[np.ndarray, ...]:
        """Every array that is carried forward, each shaped (stream, class, ...)."""
        raise NotImplementedError

    def push(self, ballots: Ballots) -> np.ndarray:
        """Return DECISION records, in the order in which they were made."""
        decisions = self._decide(ballots)
        return self.calibrated(decisions) if decisions.size else NO_DECISIONS

    def flush(self) -> np.ndarray:
        """End every open event at its latest offset vote, and reset."""
        tracks = self.tracks
        tracks["offset"] = np.minimum(tracks["offset"], self._clock[0])
        tracks["onset"] = np.minimum(tracks["onset"], tracks["offset"] - 1)
        ends = [
            (stream, c, True, track["onset"], track["offset"], self._clock[0], track["best"])
            for (stream, c), track in np.ndenumerate(tracks)
            if track["open"]
        ]
        self.reset()
        return self.calibrated(np.array(ends, DECISION))

    def calibrated(self, decisions: np.ndarray) -> np.ndarray:
        log_odds = self.spec.slope * logit(decisions["confidence"])
        decisions["confidence"] = logistic(
            log_odds + np.take(self.spec.intercepts, decisions["label"])
        )
        return decisions
