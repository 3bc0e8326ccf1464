"""Makes one stream of events of a label that has several finders: forests, patterns, templates."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from .stage import DECISION


@dataclass
class _Event:
    """A label's latest event. earliest is where the one before it ended."""

    earliest: int = 0
    onset: int | None = None
    offset: int = 0
    confidence: float = 0.0


class Merger:
    """An event starts when any finder starts one, and ends when none has one open.

    shared holds the indices of such labels. The decisions of others pass unchanged.
    """

    def __init__(self, shared: Iterable[int]) -> None:
        self._shared = set(shared)
        # Both are by (stream, label).
        self._n_open: Counter[tuple[int, int]] = Counter()
        self._events: dict[tuple[int, int], _Event] = {}

    def push(self, decisions: np.ndarray) -> np.ndarray:
        """Take the DECISION records of all stages, in the order in which they were made."""
        if not decisions.size:
            return decisions
        merged = []
        for decision in decisions.tolist():
            stream, label, is_end, onset, offset, decided, confidence = decision
            if label not in self._shared:
                merged.append(decision)
                if is_end:  # a model that takes over may share this label
                    self._events[stream, label] = _Event(earliest=offset)
                continue
            event = self._events.setdefault((stream, label), _Event())
            # A pattern is confirmed late, and its onset may lie in an event that has ended.
            onset = max(onset, event.earliest)
            if not is_end:
                self._n_open[stream, label] += 1
                if self._n_open[stream, label] == 1:
                    merged.append((stream, label, False, onset, offset, decided, confidence))
                continue
            event.onset = onset if event.onset is None else min(event.onset, onset)
            event.offset = max(event.offset, offset, event.onset + 1)
            event.confidence = max(event.confidence, confidence)
            self._n_open[stream, label] -= 1
            if self._n_open[stream, label] == 0:
                times = event.onset, event.offset, decided
                merged.append((stream, label, True, *times, event.confidence))
                self._events[stream, label] = _Event(earliest=event.offset)
        return np.array(merged, DECISION)

    def reset(self) -> None:
        self._n_open.clear()
        self._events.clear()

    def take_over(
        self, old: "Merger", labels: dict[int, int], open_events: Iterable[tuple[int, int]]
    ) -> None:
        """labels is as for a stage. open_events is as Chain gives them."""
        self._n_open = Counter(open_events)
        new_labels = {old_label: label for label, old_label in labels.items()}
        for (stream, old_label), event in old._events.items():
            if old_label in new_labels:
                key = stream, new_labels[old_label]
                is_going_on = self._n_open[key] > 0
                self._events[key] = replace(event) if is_going_on else _Event(event.earliest)
