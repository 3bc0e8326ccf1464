"""Runs a thread for each source, sends their status, reloads them, and stops them cleanly."""

import gc
import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue

from ..detector.detector import Detector, Run
from ..errors import AedstreamError
from ..sinks.alerts import SourceInfo
from ..sources.base import Source
from ..sources.microphone import Microphone
from ..sources.playback import Playback
from ..urls import is_url
from . import systemd
from .config import Config, SourceSettings
from .inputs import Models, make_detector, open_source
from .listener import Listener, warm_up
from .outputs import Outputs
from .tape import Tape

log = logging.getLogger(__name__)
_STATUS_S = 1.0
# Many sources report in turns, so that none waits long behind the others.
_SOURCES_PER_TURN = 10
_STOP_WAIT_S = 2.0
# Sources that began together would all want the processor at the same moments.
_STAGGER_S = 0.0025
_NEEDS_RESTART = ("publish", "curve", "store", "metrics", "web")
Opener = Callable[[SourceSettings, int, int], Source]


@dataclass
class Channel:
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


class Daemon:
    """Joins sources to detectors, and those to outputs. load is called again at each reload."""

    def __init__(
        self,
        config: Config,
        outputs: Outputs,
        load: Callable[[], Config] | None = None,
        opener: Opener = open_source,
    ) -> None:
        self.config, self.outputs, self.stuck = config, outputs, False
        self.channels: dict[str, Channel] = {}
        self._load, self._opener = load or (lambda: config), opener
        self._run, self._models, self._changing = Run(), Models(), threading.Lock()
        self._failure: AedstreamError | None = None
        self._bug: Exception | None = None
        self._stopped = False
        # Unlike a lock or an Event, this is safe to use in a signal handler.
        self._news: SimpleQueue[str] = SimpleQueue()
        self._apply(config)

    def levels(self) -> dict[str, float]:
        return {name: channel.listener.level_dbfs for name, channel in self.channels.items()}

    def stop(self) -> None:
        """Make run return. Any thread or signal handler may call this."""
        self._news.put("stop")

    def request_reload(self) -> None:
        """Any thread or signal handler may call this."""
        self._news.put("reload")

    def reload(self, config: Config | None = None) -> None:
        """Take new settings and models without losing audio; or raise, and change nothing."""
        with self._changing:
            config = config or self._load()
            for key in _NEEDS_RESTART:
                if getattr(config, key) != getattr(self.config, key):
                    raise AedstreamError(f"a change to {key} needs a restart")
            if not self._stopped:
                self._apply(config)
                self._start()

    def _try_reload(self) -> None:
        try:
            self.reload()
            log.info("reloaded")
        except AedstreamError as error:
            log.error("going on as before, because the reload failed: %s", error)

    def _apply(self, config: Config) -> None:
        """Everything that can fail comes before anything is changed."""
        spare, kept, fresh = dict(self.channels), [], []
        with ExitStack() as opened:
            for settings in config.sources:
                model = self._models.get(config, settings.model)
                detector = make_detector(config, settings, model, self._run)
                same = (name for name, old in spare.items() if old.serves(settings))
                if (name := next(same, None)) is not None:
                    kept.append((spare.pop(name), settings, detector))
                    continue
                source = self._opener(settings, model.features.sample_rate_hz, model.step_samples)
                opened.callback(source.stop)
                fresh.append((source, settings, detector))
            detectors = [detector for *_, detector in (*kept, *fresh)]
            for detector in {id(detector.model): detector for detector in detectors}.values():
                detector.warm_up()
            warm_up()
            for source, settings, _ in fresh:
                if isinstance(source, Microphone):
                    with suppress(*[AedstreamError] * settings.wait):
                        source.open()
            self.outputs.configure(config)
            opened.pop_all()

        for channel in spare.values():
            self._close(channel.listener)
        for channel, settings, detector in kept:
            unchanged = detector.model is channel.listener.detector.model and (
                (settings, config.compute, config.forests)
                == (channel.settings, self.config.compute, self.config.forests)
            )
            if not unchanged:
                detector.source = channel.listener.name
                as_before = settings.sensitivity == channel.settings.sensitivity
                channel.listener.swap(detector, keep_sensitivity=as_before)
            channel.settings = settings
        channels = {channel.listener.name: channel for channel, *_ in kept}
        named = {settings.name for settings in config.sources}
        for source, settings, detector in fresh:
            name, copy = settings.name or source.name, 1
            while name in channels or (name in named and not settings.name):
                copy += 1
                name = f"{source.name} #{copy}"
            channels[name] = self._join(name, source, settings, detector)
        self.config, self.channels = config, channels
        if unheard := config.named_labels() - {x for own in detectors for x in own.labels}:
            log.warning("no source listens for %s; check the spelling", ", ".join(sorted(unheard)))
        self._models.keep_only([detector.model for detector in detectors])
        self.outputs.describe({name: channel.info() for name, channel in channels.items()})

    def _join(
        self, name: str, source: Source, settings: SourceSettings, detector: Detector
    ) -> Channel:
        detector.source = name
        channel = None if isinstance(source, Playback) else settings.channel
        listener = Listener(source, detector, self.outputs.send, Tape(self.config.store), channel)
        thread = threading.Thread(target=self._listen, args=(listener,), name=name, daemon=True)
        return Channel(settings, listener, thread)

    def _start(self) -> None:
        for channel in self.channels.values():
            if not channel.thread.ident:
                channel.thread.start()
                time.sleep(_STAGGER_S)

    def _close(self, listener: Listener) -> None:
        listener.close("shutdown")
        listener.source.stop()

    def run(self) -> None:
        """Listen until stopped, or until every source has ended. stuck then says if one hung."""
        gc.freeze()  # or a full collection would stall every source over numba's objects
        self._start()
        names = (
            ", ".join(self.channels) if len(self.channels) < 9 else f"{len(self.channels)} sources"
        )
        log.info("listening to %s; publishing on %s", names, self.outputs.publisher.endpoint)
        systemd.notify("READY=1")
        try:
            was_stopped = self._supervise()
        finally:
            systemd.notify("STOPPING=1")
            with self._changing:
                self._stopped = True
            for channel in self.channels.values():
                self._close(channel.listener)
            deadline = time.monotonic() + _STOP_WAIT_S
            for channel in self.channels.values():
                channel.thread.join(max(0, deadline - time.monotonic()))
            self.stuck = any(channel.thread.is_alive() for channel in self.channels.values())
        if self._bug:
            raise self._bug
        if self._failure and not was_stopped:
            raise self._failure

    def _supervise(self) -> bool:
        """Return True when told to stop, or False when every source has ended."""
        due = awake_since = time.monotonic()
        turn = 0
        while True:
            with suppress(Empty):
                news = self._news.get(timeout=max(0, due - time.monotonic()))
                if news == "reload":
                    threading.Thread(target=self._try_reload, name="reload", daemon=True).start()
                elif news == "stop":
                    return True
                elif self._all_ended():
                    return False
                continue
            now, channels = time.monotonic(), list(self.channels.values())
            if now - due > _STATUS_S / 2:
                # The whole process was paused, so the sources have had no chance to deliver.
                due = awake_since = now
            n_turns = -(-len(channels) // _SOURCES_PER_TURN)
            due, turn = due + _STATUS_S / n_turns, (turn + 1) % n_turns
            for channel in channels[turn::n_turns]:
                channel.listener.check(now - awake_since)
            if not turn:
                systemd.notify("WATCHDOG=1")

    def _all_ended(self) -> bool:
        with self._changing:
            return all(channel.listener.closed for channel in self.channels.values())

    def _listen(self, listener: Listener) -> None:
        try:
            listener.run()
            listener.close("offset")
        except AedstreamError as error:
            listener.close("lost")
            if len(self.channels) > 1:
                log.error("%s", error)
                error = AedstreamError(f"{listener.name} had failed; see above")
            self._failure = error
        except Exception as bug:
            self._bug = bug
            self.stop()
        listener.source.stop()
        if (own := self.channels.get(listener.name)) and own.listener is listener:
            self._news.put("ended")
