"""What every kind of decoder shares. A decoder turns scores into starts and ends, in fixed memory.

All times are frame boundaries since the last reset.
"""

from typing import Any, Generic, TypeVar

import numpy as np

from ..kernels.cache import kernel
from ..model.decoders import DecoderSpec, logistic, logit
from ..model.forests import ForestScores
from .stage import DECISION, NO_DECISIONS, DecidingStage

LONG_AGO = -(1 << 40)
# One class in one stream. A kind of decoder leaves the fields that it has no use for at 0.
_TRACK = np.dtype(
    [
        ("evidence", np.float64),  # from 0 to 1; what is compared with the threshold
        ("best_evidence", np.float64),  # the highest since the event started
        ("is_awake", np.bool_),  # whether it holds any votes
        ("is_open", np.bool_),  # whether an event has started and not ended
        ("onset", np.int64),  # the best estimates so far
        ("offset", np.int64),
        ("previous_offset", np.int64),  # of the last event that ended
        ("woke_at", np.int64),
        ("voted_at", np.int64),
        ("started_at", np.int64),
        ("frames_over_threshold", np.int64),  # how long a start has waited
        ("near_evidence", np.float64),  # the highest that started no event, until it is read
        ("near_onset", np.int64),  # the onset then
        ("near_at", np.int64),
    ]
)
SpecType = TypeVar("SpecType", bound=DecoderSpec)


@kernel
def announce(track: Any, stream: int, label: int, now: int, decision: Any) -> None:
    """Overwrite decision with the start of a track that is open, or the end of one that is not."""
    decision.stream = stream
    decision.label = label
    decision.is_end = not track.is_open
    decision.onset = track.onset
    decision.offset = track.offset
    decision.decided = now
    decision.confidence = track.best_evidence


class Decoder(DecidingStage, Generic[SpecType]):
    """A kind of decoder provides decide. Classes are independent of each other.

    tracks is (stream, class), and clock (1,) is the frame that has been reached. thresholds and
    gap_frames have a value for each class. A user's settings overwrite them in place, at any time.
    """

    reads = "context"

    def __init__(self, spec: SpecType, step_frames: int, n_streams: int = 1) -> None:
        n_classes = len(spec.thresholds)
        self.spec = spec
        self.step_frames = step_frames
        self.thresholds = np.array(spec.thresholds, np.float64)
        self.gap_frames = np.zeros(n_classes, np.int64)
        self.clock = np.zeros(1, np.int64)
        self.tracks = np.zeros((n_streams, n_classes), _TRACK)
        self.tracks["previous_offset"] = LONG_AGO

    def decide(self, scores: ForestScores) -> np.ndarray:
        """Update the tracks, move the clock on, and return what announce made of each change."""
        raise NotImplementedError

    def class_state(self) -> list[np.ndarray]:
        """Any arrays besides tracks that are carried forward, each (stream, class, ...)."""
        return []

    @property
    def spare_steps(self) -> int:
        """How many steps from now can decide nothing, whatever they hold."""
        return 0

    def push(self, scores: ForestScores) -> np.ndarray:
        decisions = self.decide(scores)
        return self.with_confidence(decisions) if decisions.size else NO_DECISIONS

    def open_events(self) -> list[tuple[int, int]]:
        return [(stream, c) for stream, c in np.argwhere(self.tracks["is_open"]).tolist()]

    def flush(self) -> np.ndarray:
        now = self.clock[0]
        ends = []
        for (stream, c), track in np.ndenumerate(self.tracks):
            if track["is_open"]:
                offset = min(track["offset"], now)
                onset = min(track["onset"], offset - 1)
                ends.append((stream, c, True, onset, offset, now, track["best_evidence"]))
        self.reset()
        return self.with_confidence(np.array(ends, DECISION))

    def reset(self) -> None:
        for array in (self.clock, self.tracks, *self.class_state()):
            array[:] = 0
        self.tracks["previous_offset"] = LONG_AGO

    def take_over(self, old: "Decoder[SpecType]", labels: dict[int, int]) -> None:
        self.clock[0] = old.clock[0]
        ours = [self.tracks, *self.class_state()]
        theirs = [old.tracks, *old.class_state()]
        for c, old_c in labels.items():
            # Later indices are those of patterns.
            if c < self.thresholds.size and old_c < old.thresholds.size:
                for array, old_array in zip(ours, theirs, strict=True):
                    array[:, c] = old_array[:, old_c]

    def with_confidence(self, decisions: np.ndarray) -> np.ndarray:
        """Turn each decision's evidence into the chance that its label is right, in place."""
        intercepts = np.take(self.spec.intercepts, decisions["label"])
        log_odds = self.spec.slope * logit(decisions["confidence"]) + intercepts
        decisions["confidence"] = logistic(log_odds)
        return decisions
