"""Sends each message to every output that is configured."""

import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol

from ..events import Event, Status
from ..sinks.alerts import Alert, Alerts, SourceInfo
from ..sinks.replay import Replayer
from ..sinks.store import Clip, Store
from ..sinks.wire import Message
from ..sinks.zeromq import Publisher
from .config import Config

if TYPE_CHECKING:
    from ..sinks.mqtt import MqttSink
    from ..sinks.webhook import WebhookSink


class Sink(Protocol):
    name: str
    dropped: int

    def send(self, message: Message) -> None:
        """Must not wait."""


class Outputs:
    """sinks may be added to. They get every message, after the publisher has numbered it."""

    def __init__(self, config: Config) -> None:
        self.sinks: list[Sink] = []
        self.counts: Counter[tuple[str, str]] = Counter()
        self.statuses: dict[str, Status] = {}
        self.store: Store | None = None
        self._lock, self._alerts = threading.Lock(), Alerts({})
        self._config, self._replay = Config(), None
        self._mqtt: MqttSink | None = None
        self._webhooks: list[WebhookSink] = []
        self._sources: Mapping[str, SourceInfo] = {}
        with ExitStack() as opened:
            self.publisher = Publisher(config.publish, config.curve)
            opened.callback(self.publisher.close)
            if config.store:
                self.store = Store(config.store)
                replayer = Replayer(self.store, self.publisher)
                self._replay = replayer.endpoint
                opened.callback(replayer.close)
                opened.callback(self.store.close, 10)
            self.configure(config)
            self._opened = opened.pop_all()

    def configure(self, config: Config) -> None:
        """Take new rules, broker and webhooks; or raise, and leave all as it was."""
        mqtt, webhooks = self._mqtt, self._webhooks
        with ExitStack() as opened:
            if config.webhooks != self._config.webhooks:
                from ..sinks.webhook import WebhookSink

                webhooks = []
                for number, settings in enumerate(config.webhooks, 1):
                    webhooks.append(WebhookSink(settings, f"webhook {number}"))
                    opened.callback(webhooks[-1].close)
            if config.mqtt != self._config.mqtt:
                from ..sinks.mqtt import MqttSink

                mqtt = MqttSink(config.mqtt) if config.mqtt else None
            opened.pop_all()
        with self._lock:
            retired = [sink for sink in self._alerted() if sink not in (mqtt, *webhooks)]
            if mqtt and mqtt is not self._mqtt:
                mqtt.describe(self._sources)
                for alert in self._alerts.active():
                    mqtt.alert(alert)
            self._mqtt, self._webhooks, self._config = mqtt, webhooks, config
            self._alerts.rules = config.rules
        for sink in retired:
            sink.close()
        if mqtt:
            mqtt.start()

    def _alerted(self) -> "list[MqttSink | WebhookSink]":
        return [*filter(None, [self._mqtt]), *self._webhooks]

    def _raise(self, alerts: Sequence[Alert]) -> None:
        for alert in alerts:
            for sink in self._alerted():
                sink.alert(alert)

    def describe(self, sources: Mapping[str, SourceInfo]) -> None:
        """Say which sources there are, and their labels. Any others' sensors go off."""
        with self._lock:
            for source in self._sources:
                labels = sources[source].labels if source in sources else ()
                self._raise(self._alerts.release(source, labels))
            self._sources = sources
            self.statuses = {name: own for name, own in self.statuses.items() if name in sources}
            if self._mqtt:
                self._mqtt.describe(sources)

    def drops(self) -> dict[str, int]:
        sinks = (*self.sinks, *self._alerted(), *filter(None, [self.store]))
        return {sink.name: sink.dropped for sink in sinks}

    def send(self, message: Message, clip: Clip | None = None) -> None:
        if isinstance(message, Status):
            store = self.store.id if self.store else None
            message = replace(
                message, dropped_messages=self.drops(), store=store, replay=self._replay
            )
        with self._lock:
            message = self.publisher.send(message)
            if isinstance(message, Event):
                self.counts[message.source, message.label] += message.phase == "start"
                if self.store:
                    self.store.add(message, clip)
                self._raise(self._alerts.note(message, time.monotonic()))
            else:
                self.statuses[message.source] = message
                self._raise(self._alerts.tick(message.source, time.monotonic()))
                for output in filter(None, [*self._alerted(), self.store]):
                    output.status(message)
            for sink in self.sinks:
                sink.send(message)

    def release(self, source: str) -> None:
        """The source has ended, so its sensors go off without their hold."""
        with self._lock:
            self._raise(self._alerts.release(source))

    def close(self) -> None:
        with self._opened:
            deadline = time.monotonic() + 2
            for sink in self._alerted():
                sink.close(max(0, deadline - time.monotonic()))
