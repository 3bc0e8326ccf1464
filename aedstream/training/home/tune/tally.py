"""Counts what a model finds in the recordings, at every candidate threshold, in one pass.

The net and the forests run once. Each candidate has a decoder of its own, so its events are exactly
those that a detector with that threshold would give.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from ....detector.builder import build
from ....detector.decoder import Decoder
from ....detector.merger import Merger
from ....detector.options import DEFAULT_OPTIONS, DetectionOptions
from ....detector.stage import DecidingStage, in_order
from ....errors import AedstreamError
from ....labels.dataset import DENIAL, Recording
from ....labels.spans import Span
from ....model.decoders import logistic
from ....model.model import Model
from ..playback import EVENT, EventLog, Steps, file_steps, overlaps_any
from .candidates import OFF, PRESENT, Candidates

_N_TRIALS = OFF + 1
# An event at the present thresholds. is_found says in which trials it is found too.
_PRESENT_EVENT = np.dtype(
    [("event", EVENT), ("is_labelled", np.bool_), ("is_found", np.bool_, _N_TRIALS)]
)


class Silenced(NamedTuple):
    """is_labelled says that the user's label file has it as a true event."""

    path: str
    span: Span
    is_labelled: bool


class _Trial:
    """The end of a detector, from its decoder on, with one threshold for each class."""

    def __init__(self, model: Model, options: DetectionOptions, thresholds: ArrayLike) -> None:
        chain = build(model, options, start_from="decoder", stop_after="decoder")
        self.decoder = cast(Decoder[Any], chain.stages["decoder"])
        self.decoder.thresholds[:] = thresholds
        self.events = EventLog(model)
        self._merger = Merger(map(model.labels.index, model.shared_labels))

    def add(self, voted: np.ndarray, matched: list[np.ndarray]) -> None:
        """Take the decisions of its own decoder, and those of the patterns and templates."""
        self.events.add(self._merger.push(in_order([voted, *matched])))

    def finish(self, matched: list[np.ndarray]) -> np.ndarray:
        self.add(self.decoder.flush(), matched)
        self._merger.reset()
        return self.events.take()


class Tally:
    """Its arrays are (trial, label) or (label,), by the model's all_labels.

    n_false counts the events in ordinary audio that no label file vouches for. n_true counts the
    user's labelled events and examples, and n_found those of them that are found. n_mistakes counts
    the clips in not_LABEL folders, and n_repeated those that still raise the label.
    present has the sensitivity and the merge gap with which the model is used now.
    """

    def __init__(self, candidates: Candidates, present: DetectionOptions = DEFAULT_OPTIONS) -> None:
        model = candidates.model
        self._model = model
        options = replace(present, labels=candidates.labels)
        self._counted = [model.all_labels.index(label) for label in candidates.labels]
        self._chain = build(model, options)
        # Patterns and templates are not tuned, so all the trials share what they find.
        self._patterns = {
            name: stage
            for name, stage in self._chain.stages.items()
            if isinstance(stage, DecidingStage) and name != "decoder"
        }
        thresholds: list[ArrayLike] = [
            *logistic(candidates.log_odds),
            options.thresholds(model),
            np.inf,
        ]
        self._trials = [_Trial(model, options, of_trial) for of_trial in thresholds]

        n_labels = len(model.all_labels)
        self.ordinary_s = 0.0
        self.silent_s = 0.0
        self.n_false = np.zeros((_N_TRIALS, n_labels), int)
        self.n_true = np.zeros(n_labels, int)
        self.n_found = np.zeros((_N_TRIALS, n_labels), int)
        self.n_mistakes = np.zeros(n_labels, int)
        self.n_repeated = np.zeros((_N_TRIALS, n_labels), int)
        self._present_events: list[tuple[str, np.ndarray]] = []

    @property
    def days(self) -> float:
        """Of ordinary audio. Digital silence shows nothing of a room, and is left out."""
        return self.ordinary_s / (24 * 3600)

    def add(self, recording: Recording, on_progress: Callable[[float], object]) -> None:
        """on_progress is given the seconds of each block. A file that fails counts for nothing."""
        steps = file_steps(recording.path, self._model)
        self._add_steps(recording, steps, on_progress)

    def add_live(self, source: str, blocks: Iterable[np.ndarray]) -> None:
        """Count an unbroken stretch of ordinary audio: mono blocks, at the model's rate."""
        self._add_steps(Recording(Path(source)), Steps(blocks, self._model), lambda _: None)

    def _add_steps(
        self, recording: Recording, steps: Steps, on_progress: Callable[[float], object]
    ) -> None:
        try:
            for block in steps:
                self._hear(block)
                on_progress(block.size / self._model.features.sample_rate_hz)
        except AedstreamError:
            self._finish()
            raise
        found = self._finish()
        if recording.label:
            self._count_clip(recording.label, found)
        else:
            recording.check_length(steps.seconds)
            self._count_ordinary(recording, found)
            self.ordinary_s += steps.seconds - steps.silent_s
            self.silent_s += steps.silent_s

    def silenced(self, trials: np.ndarray) -> list[Silenced]:
        """The events that are found now, and not in these trials, which are one for each label."""
        silenced = []
        for path, records in self._present_events:
            is_kept = records["is_found"][
                np.arange(records.size), trials[records["event"]["label"]]
            ]
            for event, is_labelled, _ in records[~is_kept].tolist():
                index, onset_s, offset_s, confidence = event
                label = self._model.all_labels[index]
                span = Span(onset_s, offset_s, label, confidence=confidence)
                silenced.append(Silenced(path, span, is_labelled))
        return silenced

    def _hear(self, block: np.ndarray) -> None:
        outputs = dict(self._chain.run(block))
        matched = [outputs[name] for name in self._patterns]
        for trial in self._trials:
            trial.add(trial.decoder.push(outputs["context"]), matched)

    def _finish(self) -> list[np.ndarray]:
        """Return each trial's EVENT records, and begin a new stream."""
        matched = [stage.flush() for stage in self._patterns.values()]
        self._chain.reset()
        return [trial.finish(matched) for trial in self._trials]

    def _count_clip(self, folder_label: str, found: list[np.ndarray]) -> None:
        is_mistake = folder_label not in self._model.all_labels
        label = folder_label.removeprefix(DENIAL) if is_mistake else folder_label
        index = self._model.all_labels.index(label)
        is_raised = [index in events["label"] for events in found]
        if is_mistake:
            self.n_mistakes[index] += 1
            self.n_repeated[:, index] += is_raised
        else:
            self.n_true[index] += 1
            self.n_found[:, index] += is_raised

    def _count_ordinary(self, recording: Recording, found: list[np.ndarray]) -> None:
        for index in self._counted:
            label = self._model.all_labels[index]
            spans = [span for span in recording.spans or () if span.label == label]
            true = np.array([(index, span.onset_s, span.offset_s, 1) for span in spans], EVENT)
            of_label = [events[events["label"] == index] for events in found]
            self.n_true[index] += true.size
            for trial, events in enumerate(of_label):
                if events.size:
                    self.n_false[trial, index] += np.sum(~overlaps_any(events, true))
                    self.n_found[trial, index] += np.sum(overlaps_any(true, events))
            if of_label[PRESENT].size:
                records = _follow_through_trials(of_label, true)
                self._present_events.append((str(recording.path), records))


def _follow_through_trials(found: list[np.ndarray], true: np.ndarray) -> np.ndarray:
    present = found[PRESENT]
    records = np.empty(present.size, _PRESENT_EVENT)
    records["event"] = present
    records["is_labelled"] = overlaps_any(present, true)
    records["is_found"] = np.column_stack([overlaps_any(present, events) for events in found])
    return records
