"""Runs a thread for each source, sends their status, reloads them, and stops them cleanly."""

import gc
import logging
import threading
import time
from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Literal, NamedTuple

from ..detector.detector import Detector, Run
from ..errors import AedstreamError
from ..model.model import Model
from ..sinks.alerts import SourceInfo
from ..sources.base import Source
from ..sources.microphone import Microphone
from ..sources.playback import Playback
from ..urls import is_url
from . import systemd
from .inputs import open_source
from .listener import Listener, warm_up
from .models import ModelCache, make_detector
from .near_misses import NearMisses
from .outputs import Outputs
from .settings import Config, SourceSettings

log = logging.getLogger(__name__)
# Each source sends its status this often.
_STATUS_S = 1.0
# Many sources report in turns, so that none waits long behind the others.
_SOURCES_PER_TURN = 10
# A source's thread that has not finished this long after a stop is stuck.
_STOP_WAIT_S = 2.0
# Sources that began together would all want the processor at the same moments.
_STAGGER_S = 0.0025
# The first log line counts any more sources than this, instead of naming them.
_MAX_NAMED_SOURCES = 8
_NEEDS_RESTART = ("publish", "curve", "store", "metrics", "web")
# Takes what open_source does.
Opener = Callable[[SourceSettings, int, int], Source]


@dataclass
class Worker:
    """One source's listener, and the thread that runs it."""

    settings: SourceSettings
    listener: Listener
    thread: threading.Thread

    def serves(self, settings: SourceSettings) -> bool:
        """Whether it can go on under these settings. One that has failed is opened afresh."""
        failed = self.listener.closed and self.listener.state == "lost"
        return not failed and self.settings.audio_part() == settings.audio_part()

    def info(self) -> SourceInfo:
        labels = self.listener.detector.labels
        address = self.settings.input
        is_named = bool(self.settings.name)
        if not address:
            return SourceInfo(labels, "device", self.listener.source.name, is_named)
        if address == "-":
            return SourceInfo(labels, "stdin", address, is_named)
        return SourceInfo(labels, "stream" if is_url(address) else "file", address, is_named)

    def stop(self) -> None:
        self.listener.close("shutdown")
        self.listener.source.stop()


class _KeptSource(NamedTuple):
    worker: Worker
    settings: SourceSettings
    detector: Detector


class _NewSource(NamedTuple):
    source: Source
    settings: SourceSettings
    detector: Detector


class _Plan(NamedTuple):
    """What new settings mean for the sources."""

    kept: list[_KeptSource]
    new: list[_NewSource]
    removed: list[Worker]

    def detectors(self) -> list[Detector]:
        return [kept.detector for kept in self.kept] + [new.detector for new in self.new]


class Daemon:
    """Joins sources to detectors, and those to outputs. load is called again at each reload."""

    def __init__(
        self,
        config: Config,
        outputs: Outputs,
        load: Callable[[], Config] | None = None,
        opener: Opener = open_source,
    ) -> None:
        self.config = config
        self.outputs = outputs
        self.workers: dict[str, Worker] = {}
        self.stuck = False
        # Whoever wants them sets this.
        self.near_misses: NearMisses | None = None
        self._load = load or (lambda: config)
        self._opener = opener
        self._run = Run()
        self._models = ModelCache()
        self._changing = threading.Lock()
        self._failure: AedstreamError | None = None
        self._bug: Exception | None = None
        self._stopped = False
        # Unlike a lock or an Event, this is safe to use in a signal handler.
        self._inbox: SimpleQueue[Literal["stop", "reload", "ended"]] = SimpleQueue()
        self._apply(config)

    def levels(self) -> dict[str, float]:
        return {name: worker.listener.level_dbfs for name, worker in self.workers.items()}

    def stop(self) -> None:
        """Make run return. Any thread or signal handler may call this."""
        self._inbox.put("stop")

    def request_reload(self) -> None:
        """Any thread or signal handler may call this."""
        self._inbox.put("reload")

    def reload(self, config: Config | None = None) -> None:
        """Take new settings and models without losing audio; or raise, and change nothing."""
        with self._changing:
            config = config or self._load()
            for key in _NEEDS_RESTART:
                if getattr(config, key) != getattr(self.config, key):
                    raise AedstreamError(f"a change to {key} needs a restart")
            if not self._stopped:
                self._apply(config)
                self._start_workers()

    def _try_reload(self) -> None:
        try:
            self.reload()
            log.info("reloaded")
        except AedstreamError as error:
            log.error("going on as before, because the reload failed: %s", error)

    def _apply(self, config: Config) -> None:
        """Everything that can fail comes before anything is changed."""
        with ExitStack() as on_failure:
            plan = self._plan(config, on_failure)
            _load_kernels(plan.detectors())
            for new in plan.new:
                _open_if_microphone(new)
            self.outputs.configure(config)
            on_failure.pop_all()

        self.workers = self._carry_out(plan, config)
        self.config = config
        _warn_of_unused_labels(config, plan.detectors())
        _warn_of_idle_notifications(config, plan.detectors())
        wants_audio = any(notify.audio for notify in config.notify)
        for worker in self.workers.values():
            worker.listener.send_attachments_to(self.outputs.attach if wants_audio else None)
        self._models.keep_only([detector.model for detector in plan.detectors()])
        self.outputs.describe({name: worker.info() for name, worker in self.workers.items()})

    def _plan(self, config: Config, on_failure: ExitStack) -> _Plan:
        """Make a detector for each source, and open those that no worker serves already."""
        unclaimed = dict(self.workers)
        kept = []
        new = []
        # Finding a model's latest retraining searches the store, so do it once for each model.
        models: dict[Path | None, Model] = {}
        for settings in config.sources:
            if settings.model not in models:
                models[settings.model] = self._models.get(config, settings.model)
            model = models[settings.model]
            detector = make_detector(config, settings, model, self._run)
            worker = _claim_worker(unclaimed, settings)
            if worker:
                kept.append(_KeptSource(worker, settings, detector))
            else:
                source = self._opener(settings, model.features.sample_rate_hz, model.step_samples)
                on_failure.callback(source.stop)
                new.append(_NewSource(source, settings, detector))
        return _Plan(kept, new, removed=list(unclaimed.values()))

    def _carry_out(self, plan: _Plan, config: Config) -> dict[str, Worker]:
        """Return the workers by name. The new ones have not been started."""
        for worker in plan.removed:
            worker.stop()
        workers = {}
        for kept in plan.kept:
            self._update_worker(kept, config)
            workers[kept.worker.listener.name] = kept.worker
        reserved = {settings.name for settings in config.sources}
        for new in plan.new:
            name = _choose_name(new, workers, reserved)
            workers[name] = self._make_worker(name, new)
        return workers

    def _update_worker(self, kept: _KeptSource, config: Config) -> None:
        worker, settings, detector = kept
        is_unchanged = (
            detector.model is worker.listener.detector.model
            and detector.labels == worker.listener.detector.labels
            and settings == worker.settings
            and config.compute == self.config.compute
            and config.forests == self.config.forests
        )
        if not is_unchanged:
            detector.source = worker.listener.name
            is_same_sensitivity = settings.sensitivity == worker.settings.sensitivity
            worker.listener.swap(detector, keep_sensitivity=is_same_sensitivity)
        worker.settings = settings

    def _make_worker(self, name: str, new: _NewSource) -> Worker:
        source, settings, detector = new
        detector.source = name
        # A file's channel is picked as it is read.
        channel = None if isinstance(source, Playback) else settings.channel
        listener = Listener(source, detector, self.outputs.send, self.config.store, channel)
        thread = threading.Thread(target=self._listen, args=(listener,), name=name, daemon=True)
        return Worker(settings, listener, thread)

    def _start_workers(self) -> None:
        for worker in self.workers.values():
            if not worker.thread.ident:
                worker.thread.start()
                time.sleep(_STAGGER_S)

    def _stop_workers(self) -> None:
        with self._changing:
            self._stopped = True
        for worker in self.workers.values():
            worker.stop()
        deadline = time.monotonic() + _STOP_WAIT_S
        for worker in self.workers.values():
            worker.thread.join(max(0, deadline - time.monotonic()))
        self.stuck = any(worker.thread.is_alive() for worker in self.workers.values())

    def run(self) -> None:
        """Listen until stopped, or until every source has ended. stuck then says if one hung."""
        gc.freeze()  # or a full collection would stall every source over numba's objects
        self._start_workers()
        if len(self.workers) <= _MAX_NAMED_SOURCES:
            names = ", ".join(self.workers)
        else:
            names = f"{len(self.workers)} sources"
        log.info("listening to %s; publishing on %s", names, self.outputs.publisher.endpoint)
        systemd.notify("READY=1")
        try:
            was_stopped = self._supervise()
        finally:
            systemd.notify("STOPPING=1")
            self._stop_workers()
        if self._bug:
            raise self._bug
        if self._failure and not was_stopped:
            raise self._failure

    def _supervise(self) -> bool:
        """Return True when told to stop, or False when every source has ended."""
        due = time.monotonic()
        awake_since = due
        turn = 0
        while True:
            message = self._wait_for_message(due)
            if message == "stop":
                return True
            if message == "ended" and self._all_ended():
                return False
            if message == "reload":
                threading.Thread(target=self._try_reload, name="reload", daemon=True).start()
            if message:
                continue

            now = time.monotonic()
            if now - due > _STATUS_S / 2:
                # The whole process was paused, so the sources have had no chance to deliver.
                due = now
                awake_since = now
            workers = list(self.workers.values())
            n_turns = ceil(len(workers) / _SOURCES_PER_TURN)
            due += _STATUS_S / n_turns
            turn = (turn + 1) % n_turns
            for worker in workers[turn::n_turns]:
                worker.listener.check(now - awake_since)
                if self.near_misses:
                    self.near_misses.add(worker.listener.near_misses())
            if turn == 0:
                systemd.notify("WATCHDOG=1")
                self.outputs.beat()

    def _wait_for_message(self, deadline: float) -> str | None:
        try:
            return self._inbox.get(timeout=max(0, deadline - time.monotonic()))
        except Empty:
            return None

    def _all_ended(self) -> bool:
        with self._changing:
            return all(worker.listener.closed for worker in self.workers.values())

    def _listen(self, listener: Listener) -> None:
        try:
            listener.run()
            listener.close("offset")
        except AedstreamError as error:
            listener.close("lost")
            if len(self.workers) > 1:
                log.error("%s", error)
                error = AedstreamError(f"{listener.name} had failed; see above")
            self._failure = error
        except Exception as bug:
            self._bug = bug
            self.stop()
        listener.source.stop()
        worker = self.workers.get(listener.name)
        if worker and worker.listener is listener:  # or else a reload has removed it
            self._inbox.put("ended")


def _claim_worker(unclaimed: dict[str, Worker], settings: SourceSettings) -> Worker | None:
    """Remove and return the first worker that can go on under these settings."""
    for name, worker in unclaimed.items():
        if worker.serves(settings):
            return unclaimed.pop(name)
    return None


def _load_kernels(detectors: Iterable[Detector]) -> None:
    one_for_each_model = {id(detector.model): detector for detector in detectors}
    for detector in one_for_each_model.values():
        detector.warm_up()
    warm_up()


def _open_if_microphone(new: _NewSource) -> None:
    if not isinstance(new.source, Microphone):
        return
    try:
        new.source.open()
    except AedstreamError:
        if not new.settings.wait:
            raise


def _choose_name(new: _NewSource, taken: Container[str], reserved: Container[str | None]) -> str:
    """A source that the settings do not name keeps clear of the reserved names, which they give."""
    name = new.settings.name or new.source.name
    number = 1
    while name in taken or (name in reserved and not new.settings.name):
        number += 1
        name = f"{new.source.name} #{number}"
    return name


def _warn_of_unused_labels(config: Config, detectors: Sequence[Detector]) -> None:
    unused = config.named_labels()
    for detector in detectors:
        unused.difference_update(detector.labels)
    if unused:
        log.warning("no source listens for %s; check the spelling", ", ".join(sorted(unused)))


def _warn_of_idle_notifications(config: Config, detectors: Sequence[Detector]) -> None:
    labels = {label for detector in detectors for label in detector.labels}
    for number, notify in enumerate(config.notify, 1):
        if notify.labels and not any(map(notify.wants, labels)):
            log.warning(
                "notify %d tells of no sound that is listened for; "
                "name the sounds under `labels` in a [[notify]] table",
                number,
            )
