"""One stream of audio, at any rate and channel count, to events in seconds."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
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
from ..sources.files import read_blocks, read_blocks_ahead
from ..sources.resample import Resampler
from ..sources.samples import as_floats
from . import levels
from .curves import Receiver, Tap
from .near_misses import EXTRA_SENSITIVITY, take_misses
from .options import DetectionOptions, PerLabel, as_mapping
from .pipeline import Pipeline, Watcher, push_live
from .reporter import Place, Reporter, labels_that_only_claim
from .reporter import Run as Run
from .scores import ScoreTap
from .sensitivity import DEFAULT_SENSITIVITY

# A file's path, or samples.
Audio = str | PathLike[str] | ArrayLike
# None is the built-in model.
ModelChoice = Model | str | PathLike[str] | None


class Outcome(NamedTuple):
    """A file's events, and the failure that cut them short, if any."""

    file: str
    events: list[Event]
    failure: str = ""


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
        unreported = labels_that_only_claim(self.model, self.labels)
        detected = replace(self._options, labels=[*self.labels, *unreported])
        self._pipeline = Pipeline(self.model, detected, backends=backends)
        gap_frames = detected.gap_frames(self.model).max()
        self._reporter = Reporter(self.model, self.labels, self.run, gap_frames, spl_offset_db)
        self._lenient_thresholds: np.ndarray | None = None
        self._mixer = Downmixer()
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
        return tuple(self._reporter.open.values())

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
        seconds = partial(self._reporter.seconds, place=self._place())
        return [
            (self.model.labels[c], seconds(onset), seconds(offset))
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
        resampled = self._take_in(mono.copy())  # the caller may reuse its array
        return self._report(self._pipeline.push(resampled[None]))

    def _take_in(self, mono: np.ndarray) -> np.ndarray:
        """Return the samples at the model's rate."""
        self._n_samples += len(mono)
        resampled = self._resampler.push(mono)
        self._reporter.meter.push(resampled)
        return resampled

    def _report(self, decisions: np.ndarray) -> list[Event]:
        if not len(decisions) and not self._reporter.is_holding:
            return []
        now = self._pipeline.decoder.clock.item()
        return self._reporter.push(decisions, now, self._place())

    def _place(self) -> Place:
        return Place(self.source, self._origin_s, self.clock_s)

    def flush(self, reason: Reason = "offset") -> list[Event]:
        """Decide the last moments and end every open event. The clock goes on from here."""
        resampled = self._resampler.flush()
        self._reporter.meter.push(resampled)
        decisions = [self._pipeline.push(resampled[None]), self._pipeline.flush()]
        events = self._reporter.flush(np.concatenate(decisions), reason, self._place())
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

    def warm_up(self, *, long_blocks: bool = True) -> Self:
        """Load or compile the kernels now, before any audio, so that the first block is on time.

        Without long_blocks, it is only those for live audio.
        """
        if long_blocks or not self._pipeline.fuse():
            self._pipeline.warm_up_unfused()
        self._pipeline.fuse()
        levels.load_kernel()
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
        has_same_claims = self._reporter.has_same_claims(old._reporter)
        if has_same_claims and self._pipeline.can_continue(old._pipeline):
            self._continue_from(old, recent)
            starts = []
        else:
            starts = self._catch_up(old, recent)
        dropped = {event.id for event in old.open_events if event.label not in self._reporter.open}
        return [end for end in old.flush("shutdown") if end.id in dropped] + starts

    def _continue_from(self, old: "Detector", recent: np.ndarray) -> None:
        self._pipeline.take_over(old._pipeline, self._resampler.push(recent)[None])
        self._resampler, old._resampler = old._resampler, self._resampler
        self._origin_s = old._origin_s
        self._n_samples = old._n_samples
        self._reporter.take_over(old._reporter, self._pipeline.open_labels)

    def _catch_up(self, old: "Detector", recent: np.ndarray) -> list[Event]:
        """Take over from a model of another design, keeping the open events that both detect.

        Return the starts of those that this one alone detects.
        """
        self._origin_s = old.clock_s - len(recent) / old.sample_rate_hz
        (events,) = push_together([self], [recent.copy()])
        starts = {event.label: event for event in events if event.phase == "start"}
        new_labels = self._reporter.open.keys() - old._reporter.open.keys()
        self._reporter.inherit(old._reporter)
        now_s = round(old.clock_s, 6)
        return [
            replace(start, decided=now_s) for start in starts.values() if start.label in new_labels
        ]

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
            yield from self._push_file(path)
            yield from self.flush()
        except AedstreamError:
            yield from self.flush("lost")
            raise
        except BaseException:  # as when the caller stops reading part of the way through
            self._pipeline.reset()
            self._reporter.reset()
            raise
        finally:
            self.source = source
            self._origin_s = origin_s
            self._set_rate(sample_rate_hz)

    def _push_file(self, path: str | PathLike[str]) -> Iterator[Event]:
        on_threads = os.path.isfile(path)  # a thread that waits on a pipe could not be stopped
        read = read_blocks_ahead if on_threads else read_blocks
        with closing(read(path, self.sample_rate_hz)) as blocks:
            streams = (block[None] for block in blocks)
            with closing(self._pipeline.push_each(streams, on_threads=on_threads)) as pieces:
                for piece, decisions in pieces:
                    self._take_in(piece[0])
                    yield from self._report(decisions)

    def hear(self, audio: Audio) -> list[Event]:
        """Return the starts and ends in the whole of a file, or of an array."""
        if isinstance(audio, str | PathLike):
            return list(self.read(audio))
        return self.push(audio) + self.flush()

    def _set_rate(self, sample_rate_hz: int) -> None:
        self.sample_rate_hz = int(sample_rate_hz)
        self._n_samples = 0
        self._resampler = Resampler(self.sample_rate_hz, self.model.features.sample_rate_hz)


def push_together(detectors: Sequence[Detector], blocks: Sequence[np.ndarray]) -> list[list[Event]]:
    """As each one's push, in one kernel call. They keep the blocks, which are mono float32."""
    pipelines = [detector._pipeline for detector in detectors]
    resampled = list(map(Detector._take_in, detectors, blocks))
    return list(map(Detector._report, detectors, push_live(pipelines, resampled)))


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
