"""One stream of audio, at any rate and channel count, to events in seconds."""

import itertools
import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ..backends import Compute, ForestKind, choose_backends
from ..errors import AedstreamError
from ..messages.events import Event, OpenEvent, Reason
from ..model.file import load_model
from ..model.model import Model
from ..sources.channels import Downmixer
from ..sources.files import read_blocks
from ..sources.resample import Resampler
from ..sources.samples import as_floats
from .curves import Receiver, Tap
from .levels import LevelMeter, as_spl, check_spl_offset
from .near_misses import EXTRA_SENSITIVITY, take_misses
from .options import DEFAULT_OPTIONS, DetectionOptions, PerLabel, as_mapping
from .pipeline import Pipeline, Watcher
from .scores import ScoreTap
from .sensitivity import DEFAULT_SENSITIVITY
from .unclaimed import Decision, UnclaimedSounds, named, reports_unclaimed

# A file's path, or samples.
Audio = str | PathLike[str] | ArrayLike
# None is the built-in model.
ModelChoice = Model | str | PathLike[str] | None


class Outcome(NamedTuple):
    """A file's events, and the failure that cut them short, if any."""

    file: str
    events: list[Event]
    failure: str = ""


class Run:
    """Names events. Detectors that share one give ids that are unique across their sources."""

    def __init__(self) -> None:
        self.name = secrets.token_hex(4)
        self.ids = itertools.count(1)


class Detector:
    """Push samples in, and get the starts and ends of sounds out.

    model is a Model or a .aed file, by default the built-in one. sample_rate_hz is the rate of
    the samples, by default the model's. sensitivity (0 to 1) and merge_gap_s take one number, or
    a mapping from labels to numbers. Events do not depend on how the samples are cut into blocks.
    spl_offset_db, added to dBFS, gives this microphone's dB SPL.
    The attribute labels holds those that it reports.
    """

    _resampler: Resampler

    def __init__(
        self,
        model: ModelChoice = None,
        *,
        sample_rate_hz: int | None = None,
        labels: Sequence[str] | None = None,
        sensitivity: PerLabel = DEFAULT_SENSITIVITY,
        merge_gap_s: PerLabel | None = None,
        spl_offset_db: float | None = None,
        compute: Compute = "auto",
        forests: ForestKind = "table",
        source: str = "stream",
        run: Run | None = None,
    ) -> None:
        self.model = model if isinstance(model, Model) else load_model(model)
        self.source = source
        self.run = run or Run()
        if isinstance(labels, str):
            labels = [labels]
        self._options = DetectionOptions(labels, sensitivity, merge_gap_s)
        backends = choose_backends(compute, forests)
        self.labels = self._options.chosen_labels(self.model)
        self._unclaimed: UnclaimedSounds | None = None
        # These are detected only so that their sounds are not reported as `sound`.
        self._unreported: set[str] = set()
        if reports_unclaimed(self.model, self.labels):
            self._unclaimed = UnclaimedSounds(self.model)
            self._unreported = set(DEFAULT_OPTIONS.chosen_labels(self.model)) - set(self.labels)
        detected = replace(self._options, labels=[*self.labels, *self._unreported])
        self._pipeline = Pipeline(self.model, detected, backends=backends)
        check_spl_offset(spl_offset_db)
        self._spl_offset_db = spl_offset_db
        self._meter = LevelMeter(self.model.features, detected.gap_frames(self.model).max())
        self._lenient_thresholds: np.ndarray | None = None
        self._mixer = Downmixer()
        self._open: dict[str, OpenEvent] = {}
        # Events that began under an earlier model, perhaps longer ago than this one has heard.
        self._inherited: dict[str, OpenEvent] = {}
        self._counts: Counter[str] = Counter()
        self._origin_s = 0.0
        if sample_rate_hz is None:
            sample_rate_hz = self.model.features.sample_rate_hz
        self._set_rate(sample_rate_hz)

    @classmethod
    def for_audio(cls, audio: Audio, model: ModelChoice = None, **settings: Any) -> Self:
        """One that can hear audio. A file says what its rate is, but an array cannot."""
        if not isinstance(audio, str | PathLike):
            check_rate_is_known(settings.get("sample_rate_hz"))
        return cls(model, **settings)

    @property
    def clock_s(self) -> float:
        """Seconds of audio so far, gaps included."""
        return self._origin_s + self._n_samples / self.sample_rate_hz

    @property
    def open_events(self) -> tuple[OpenEvent, ...]:
        """The events that have started and not ended."""
        return tuple(self._open.values())

    @property
    def wanted_s(self) -> float:
        """Holding less audio than this back delays no event."""
        return self._pipeline.samples_wanted / self.model.features.sample_rate_hz

    @property
    def sensitivity(self) -> dict[str, float]:
        """By label, with "*" for all the others."""
        return {"*": DEFAULT_SENSITIVITY} | as_mapping(self._options.sensitivity)

    def set_sensitivity(self, sensitivity: PerLabel) -> None:
        """Change it from the next block on. Open events go on, and labels stays as it is."""
        options = replace(self._options, sensitivity=sensitivity)
        self._pipeline.decoder.thresholds[:] = options.thresholds(self.model)
        self._options = options
        self._lenient_thresholds = None

    def thresholds(self) -> np.ndarray:
        """For each of the model's classes, the evidence at which an event starts."""
        return self._pipeline.decoder.thresholds.copy()

    def evidence(self) -> np.ndarray:
        """For each of the model's classes, from 0 to 1, as of the latest step."""
        tracks = self._pipeline.decoder.tracks[0]
        return np.where(tracks["is_awake"] | tracks["is_open"], tracks["evidence"], 0)

    def near_misses(self) -> list[tuple[str, float, float]]:
        """The label, onset and offset of each near miss since the last call."""
        if self._lenient_thresholds is None:
            raised = {
                label: min(1, sensitivity + EXTRA_SENSITIVITY)
                for label, sensitivity in self.sensitivity.items()
            }
            self._lenient_thresholds = DetectionOptions(sensitivity=raised).thresholds(self.model)
        frame_rate_hz = self.model.features.frame_rate_hz
        misses = take_misses(self._pipeline.decoder, self._lenient_thresholds, frame_rate_hz)
        return [
            (self.model.labels[c], self._seconds(onset), self._seconds(offset))
            for c, onset, offset in misses
            if self.model.labels[c] in self.labels
        ]

    def watch(self, watcher: Watcher | None) -> None:
        """Have each block of samples, at the model's rate, shown to watcher with its scores."""
        self._pipeline.watcher = watcher

    def set_tap(self, tap: Tap | None) -> None:
        """Call it before any samples, or straight after a flush."""
        self._pipeline.tap = tap

    def send_scores(self, receive: Receiver) -> Tap:
        """Set a tap that gives receive the scores of the labels that are reported."""
        gap_frames = int(self._pipeline.decoder.gap_frames.max())
        tap = ScoreTap(self.model, self.labels, gap_frames, receive)
        self.set_tap(tap)
        return tap

    def push(self, samples: ArrayLike) -> list[Event]:
        """Take (n_samples,) or (n_samples, n_channels): floats within ±1, or integer PCM."""
        mono = self._mixer.push(as_floats(np.asarray(samples)))
        self._n_samples += mono.size
        resampled = self._resampler.push(mono)
        self._meter.push(resampled)
        decisions = named(self._pipeline.push(resampled[None]), self.model)
        if self._unclaimed:
            decisions = self._unclaimed.push(decisions, self._pipeline.decoder.clock[0])
        return self._describe(decisions, "offset")

    def flush(self, reason: Reason = "offset") -> list[Event]:
        """Decide the last moments and end every open event. The clock goes on from here."""
        resampled = self._resampler.flush()
        self._meter.push(resampled)
        decisions = named(self._pipeline.push(resampled[None]), self.model)
        decisions += named(self._pipeline.flush(), self.model)
        if self._unclaimed:
            decisions = self._unclaimed.flush(decisions)
        events = self._describe(decisions, reason)
        self._meter.reset()
        self._origin_s = self.clock_s
        self._n_samples = 0
        self._mixer = Downmixer()
        return events

    def skip(self, seconds: float, sample_rate_hz: int | None = None) -> list[Event]:
        """Move the clock over lost audio, which ends open events. What follows may change rate."""
        if not 0 <= seconds < np.inf:
            raise AedstreamError(f"cannot skip {seconds} s; give the length of the gap")
        events = self.flush("gap")
        self._origin_s += seconds
        if sample_rate_hz:
            self._set_rate(sample_rate_hz)
        return events

    def warm_up(self) -> Self:
        """Load or compile the kernels now, before any audio, so that the first block is on time."""
        self._pipeline.push(np.empty((1, 0), np.float32))
        self.flush()
        return self

    def rewind(self) -> None:
        """Drop what is undecided, and set the clock to zero."""
        if self._n_samples:
            self.flush()
        self._origin_s = 0.0

    def take_over(self, old: "Detector", recent: np.ndarray) -> list[Event]:
        """Go on from where old is. recent holds the last samples that it was given.

        An open event stays one event, unless its label is gone, or all that found it: then it ends
        as shutdown.
        """
        self._set_rate(old.sample_rate_hz)
        if self._pipeline.can_continue(old._pipeline) and self._has_same_claims(old):
            self._continue_from(old, recent)
            starts = []
        else:
            starts = self._catch_up(old, recent)
        dropped = {event.id for event in old.open_events if event.label not in self._open}
        return [end for end in old.flush("shutdown") if end.id in dropped] + starts

    def _has_same_claims(self, old: "Detector") -> bool:
        both_or_neither = bool(self._unclaimed) == bool(old._unclaimed)
        return both_or_neither and self._unreported == old._unreported

    def _continue_from(self, old: "Detector", recent: np.ndarray) -> None:
        self._pipeline.take_over(old._pipeline, self._resampler.push(recent)[None])
        self._resampler, old._resampler = old._resampler, self._resampler
        self._origin_s = old._origin_s
        self._n_samples = old._n_samples
        self._inherited = dict(old._inherited)
        going_on = self._pipeline.open_labels
        self._open = {label: event for label, event in old._open.items() if label in going_on}
        self._meter.take_over(old._meter, going_on)
        if self._unclaimed and old._unclaimed:
            self._unclaimed.take_over(old._unclaimed, going_on)

    def _catch_up(self, old: "Detector", recent: np.ndarray) -> list[Event]:
        """Take over from a model of another design, keeping the open events that both detect.

        Return the starts of those that this one alone detects.
        """
        self._origin_s = old.clock_s - len(recent) / old.sample_rate_hz
        starts = {event.label: event for event in self.push(recent) if event.phase == "start"}
        now_s = round(old.clock_s, 6)
        inherited = dict(old._open)
        events = [
            replace(start, decided=now_s)
            for label, start in starts.items()
            if label in self._open and label not in inherited
        ]
        self._inherited = {label: inherited[label] for label in self._open.keys() & inherited}
        self._open |= self._inherited
        self._meter.inherit(old._meter, self._inherited)
        return events

    def read(self, path: str | PathLike[str]) -> Iterator[Event]:
        """Yield a file's events in fixed memory, with its path as source and a clock from zero."""
        if self._n_samples:
            yield from self.flush()
        source = self.source
        origin_s = self._origin_s
        sample_rate_hz = self.sample_rate_hz
        self.source = str(path)
        self._origin_s = 0.0
        self._set_rate(self.model.features.sample_rate_hz)
        try:
            for block in read_blocks(path, self.sample_rate_hz):
                yield from self.push(block)
            yield from self.flush()
        except AedstreamError:
            yield from self.flush("lost")
            raise
        finally:
            if self._n_samples:  # the caller stopped reading part of the way through
                self.flush()
            self.source = source
            self._origin_s = origin_s
            self._set_rate(sample_rate_hz)

    def hear(self, audio: Audio) -> list[Event]:
        """Return the starts and ends in the whole of a file, or of an array."""
        if isinstance(audio, str | PathLike):
            return list(self.read(audio))
        return self.push(audio) + self.flush()

    def _set_rate(self, sample_rate_hz: int) -> None:
        self.sample_rate_hz = int(sample_rate_hz)
        self._n_samples = 0
        self._resampler = Resampler(self.sample_rate_hz, self.model.features.sample_rate_hz)

    def _describe(self, decisions: Sequence[Decision], reason: Reason) -> list[Event]:
        events = []
        for decision in decisions:
            label, is_end, onset, offset, decided, confidence = decision
            if label in self._unreported:
                continue
            onset_s = self._seconds(onset)
            if is_end:
                event_id = self._open.pop(label).id
                if label in self._inherited:
                    onset_s = min(onset_s, self._inherited.pop(label).onset)
            else:
                event_id = next(self.run.ids)
                self._open[label] = OpenEvent(event_id, label, onset_s)
            self._counts[label] += 1
            level_dbfs = self._meter.measure(decision)
            events.append(
                Event(
                    run=self.run.name,
                    seq=self._counts[label],
                    id=event_id,
                    phase="end" if is_end else "start",
                    source=self.source,
                    label=label,
                    confidence=round(confidence, 3),
                    onset=onset_s,
                    offset=self._seconds(offset) if is_end else None,
                    decided=self._seconds(decided),
                    reason=reason if is_end else None,
                    level_dbfs=level_dbfs,
                    level_db_spl=as_spl(level_dbfs, self._spl_offset_db),
                )
            )
        return events

    def _seconds(self, frame: int) -> float:
        elapsed_s = frame / self.model.features.frame_rate_hz
        return round(min(self._origin_s + elapsed_s, self.clock_s), 6)


def check_rate_is_known(sample_rate_hz: int | None) -> None:
    if sample_rate_hz is None:
        raise AedstreamError("samples do not say what their rate is; give sample_rate_hz")


def detect(audio: Audio, model: ModelChoice = None, **settings: Any) -> list[Event]:
    """Return the finished events of a file, or of an array with its sample_rate_hz, by onset.

    settings are those of Detector.
    """
    return finished(Detector.for_audio(audio, model, **settings).hear(audio))


def finished(events: Iterable[Event]) -> list[Event]:
    """The ends alone, which say all that the starts do, in order of onset."""
    ends = [event for event in events if event.phase == "end"]
    return sorted(ends, key=lambda event: event.onset)
