"""Sends each message to every output that is configured."""

import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol

from ..messages.events import Event, Status
from ..messages.wire import Message
from ..sinks.alerts import Alert, Alerts, SourceInfo
from ..sinks.replay import Replayer
from ..sinks.store import Clip, Store
from ..sinks.zeromq import Publisher
from .failed_runs import is_failure_news
from .settings import Config

if TYPE_CHECKING:
    from ..sinks.heartbeat import HeartbeatSink
    from ..sinks.mqtt import MqttSink
    from ..sinks.notify.notifier import Notifier
    from ..sinks.webhook import WebhookSink

    SensorSink = MqttSink | WebhookSink
    RemoteSink = SensorSink | Notifier | HeartbeatSink

# How long a stop waits for the last messages to be delivered.
_SINK_CLOSE_S = 5.0
_STORE_CLOSE_S = 10.0


class Sink(Protocol):
    name: str
    dropped: int

    @property
    def failing(self) -> bool: ...

    def send(self, message: Message) -> None:
        """Must not wait."""


class Outputs:
    """sinks may be added to. They get every message, after the publisher has numbered it."""

    def __init__(self, config: Config) -> None:
        self.sinks: list[Sink] = []
        # Starts by source and label.
        self.counts: Counter[tuple[str, str]] = Counter()
        self.sources: Mapping[str, SourceInfo] = {}
        self.statuses: dict[str, Status] = {}
        self.store: Store | None = None
        self._lock = threading.Lock()
        self._alerts = Alerts({})
        self._config = Config()
        self._replay_endpoint = None
        self._mqtt: MqttSink | None = None
        self._webhooks: list[WebhookSink] = []
        self._notifiers: list[Notifier] = []
        self._heartbeat: HeartbeatSink | None = None
        # What sinks that a reload replaced had dropped, by name, so that no count ever falls.
        self._earlier_drops: Counter[str] = Counter()
        with ExitStack() as opened:
            self.publisher = Publisher(config.publish, config.curve)
            opened.callback(self.publisher.close)
            if config.store:
                self.store = Store(config.store)
                replayer = Replayer(self.store, self.publisher)
                self._replay_endpoint = replayer.endpoint
                opened.callback(replayer.close)
                opened.callback(self.store.close, _STORE_CLOSE_S)
            self.configure(config)
            self._opened = opened.pop_all()

    def configure(self, config: Config) -> None:
        """Take new rules and remote outputs; or raise, and leave all as it was."""
        mqtt = self._mqtt
        with ExitStack() as on_failure:
            webhooks = self._open_webhooks(config, on_failure)
            notifiers = self._open_notifiers(config, on_failure)
            heartbeat = self._open_heartbeat(config, on_failure)
            if config.mqtt != self._config.mqtt:
                from ..sinks.mqtt import MqttSink

                mqtt = MqttSink(config.mqtt) if config.mqtt else None
            on_failure.pop_all()
        with self._lock:
            before = self._remote_sinks()
            self._move_drops_to_totals(before)  # a sink that goes on may be renumbered
            self._switch_to(config, mqtt, webhooks)
            self._switch_notifiers(config, notifiers)
            self._heartbeat = heartbeat
            retired = [sink for sink in before if sink not in self._remote_sinks()]
        _close_all(retired)
        with self._lock:
            self._move_drops_to_totals(retired)
        if mqtt:
            mqtt.start()

    def _open_webhooks(self, config: Config, on_failure: ExitStack) -> "list[WebhookSink]":
        """One whose settings have not changed goes on, with whatever it has yet to deliver."""
        old_settings = list(self._config.webhooks)
        old_webhooks = list(self._webhooks)
        webhooks = []
        for number, settings in enumerate(config.webhooks, 1):
            if settings in old_settings:
                index = old_settings.index(settings)
                del old_settings[index]
                webhook = old_webhooks.pop(index)
            else:
                from ..sinks.webhook import WebhookSink

                webhook = WebhookSink(settings, f"webhook {number}")
                on_failure.callback(webhook.close)
            webhooks.append(webhook)
        return webhooks

    def _open_notifiers(self, config: Config, on_failure: ExitStack) -> "list[Notifier]":
        """One whose URL has not changed goes on, and remembers what it has told."""
        unclaimed = list(self._notifiers)
        notifiers = []
        for number, settings in enumerate(config.notify, 1):
            notifier = next((old for old in unclaimed if old.url == settings.url), None)
            if notifier:
                unclaimed.remove(notifier)
            else:
                from ..sinks.notify.notifier import Notifier

                notifier = Notifier(settings, f"notify {number}")
                on_failure.callback(notifier.close)
            notifier.check(settings)
            notifiers.append(notifier)
        return notifiers

    def _open_heartbeat(self, config: Config, on_failure: ExitStack) -> "HeartbeatSink | None":
        if config.heartbeat == self._config.heartbeat:
            return self._heartbeat
        if not config.heartbeat:
            return None
        from ..sinks.heartbeat import HeartbeatSink

        heartbeat = HeartbeatSink(config.heartbeat)
        on_failure.callback(heartbeat.close)
        return heartbeat

    def _switch_notifiers(self, config: Config, notifiers: "list[Notifier]") -> None:
        self._notifiers = notifiers
        sounding = [alert.event for alert in self._alerts.active() if alert.event.phase == "start"]
        for index, notifier in enumerate(notifiers):
            notifier.rename(f"notify {index + 1}")
            notifier.describe(self.sources)
            notifier.configure(config.notify[index], config.rules, sounding)

    def _switch_to(
        self, config: Config, mqtt: "MqttSink | None", webhooks: "list[WebhookSink]"
    ) -> None:
        before = self._sensor_sinks()
        self._mqtt = mqtt
        self._webhooks = webhooks
        self._config = config
        self._alerts.rules = config.rules
        for number, webhook in enumerate(webhooks, 1):
            webhook.name = f"webhook {number}"
        after = self._sensor_sinks()
        if mqtt and mqtt not in before:
            mqtt.describe(self.sources)
        for sink in after:
            if sink not in before:
                self._bring_up_to_date(sink)

    def _move_drops_to_totals(self, sinks: "Sequence[RemoteSink]") -> None:
        for sink in sinks:
            n_dropped = sink.dropped
            sink.dropped -= n_dropped
            self._earlier_drops[sink.name] += n_dropped

    def _bring_up_to_date(self, sink: "SensorSink") -> None:
        """Sensors come first, or a source would seem to be listening to nothing."""
        for alert in self._alerts.active():
            sink.alert(alert)
        for status in self.statuses.values():
            sink.status(status)

    def _sensor_sinks(self) -> "list[SensorSink]":
        return [self._mqtt, *self._webhooks] if self._mqtt else [*self._webhooks]

    def _message_sinks(self) -> list[Sink]:
        return [*self._notifiers, *self.sinks]

    def _remote_sinks(self) -> "list[RemoteSink]":
        sinks: list[RemoteSink] = [*self._sensor_sinks(), *self._notifiers]
        return [*sinks, self._heartbeat] if self._heartbeat else sinks

    def _queued_sinks(self) -> "list[RemoteSink | Store]":
        return [*self._remote_sinks(), self.store] if self.store else [*self._remote_sinks()]

    def _send_alerts(self, alerts: Sequence[Alert]) -> None:
        for alert in alerts:
            for sink in self._sensor_sinks():
                sink.alert(alert)

    def describe(self, sources: Mapping[str, SourceInfo]) -> None:
        """Say which sources there are, and their labels. No other sensor stays on."""
        with self._lock:
            for name in self.sources:
                labels = sources[name].labels if name in sources else ()
                self._send_alerts(self._alerts.forget(name, keep=labels))
            self.sources = sources
            self.statuses = {name: self.statuses[name] for name in sources if name in self.statuses}
            # A counter that first appeared at 1 would hide that event from Prometheus's increase().
            for name, info in sources.items():
                for label in info.labels:
                    self.counts.setdefault((name, label), 0)
            if self._mqtt:
                self._mqtt.describe(sources)
            if self.store:
                self.store.describe({name: info.labels for name, info in sources.items()})
            for notifier in self._notifiers:
                notifier.describe(sources)

    def beat(self) -> None:
        """Say that the daemon is still supervising its sources."""
        heartbeat = self._heartbeat
        if heartbeat:
            heartbeat.beat(time.monotonic())

    def attach(self, event: Event, clip: Clip) -> None:
        """Offer an event's audio to the notifications that have told of it."""
        with self._lock:
            for notifier in self._notifiers:
                notifier.attach(event, clip)

    def drops(self) -> dict[str, int]:
        """How many messages each output has dropped since the daemon started."""
        with self._lock:
            sinks = [*self.sinks, *self._queued_sinks()]
            return {sink.name: self._earlier_drops[sink.name] + sink.dropped for sink in sinks}

    def failing(self) -> list[str]:
        """The outputs that cannot deliver just now."""
        return [sink.name for sink in (*self.sinks, *self._queued_sinks()) if sink.failing]

    def send(self, message: Message, clip: Clip | None = None) -> None:
        """Each message is recorded before it is published, so that /health never trails it."""
        if isinstance(message, Status):
            self._send_status(message)
        else:
            self._send_event(message, clip)

    def _send_event(self, event: Event, clip: Clip | None) -> None:
        with self._lock:
            if event.phase == "start":
                self.counts[event.source, event.label] += 1
            event = self.publisher.send(event)
            if self.store:
                self.store.add(event, clip)
            self._send_alerts(self._alerts.note_event(event, time.monotonic()))
            for sink in self._message_sinks():
                sink.send(event)

    def _send_status(self, status: Status) -> None:
        status = replace(
            status,
            dropped_messages=self.drops(),
            store=self.store.id if self.store else None,
            replay=self._replay_endpoint,
        )
        with self._lock:
            if status.source not in self.sources:  # a reload has just removed it
                return
            self.statuses[status.source] = status
            status = self.publisher.send(status)
            self.statuses[status.source] = status  # now with its number
            is_file = self.sources[status.source].kind == "file"
            alerts = self._alerts.note_status(status, time.monotonic(), is_file=is_file)
            for output in self._sensor_sinks():
                output.status(status)
            if self.store:
                self.store.status(status)
            self._send_alerts(alerts)
            for sink in self._message_sinks():
                sink.send(status)

    def __enter__(self) -> "Outputs":
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self.close(has_failed=isinstance(error, Exception))

    def close(self, *, has_failed: bool = False) -> None:
        with self._opened:
            self._tell_of_stop(has_failed)
            with self._lock:
                for name in self.sources:
                    self._send_alerts(self._alerts.forget(name))
            _close_all(self._remote_sinks())

    def _tell_of_stop(self, has_failed: bool) -> None:
        if not self._notifiers:
            return
        is_news = not has_failed or is_failure_news(self._config.publish)
        with self._lock:
            for notifier in self._notifiers:
                notifier.describe({})
                if is_news:
                    notifier.tell_of_stop(has_failed=has_failed)


def _close_all(sinks: "Sequence[RemoteSink]") -> None:
    """All at once, so that one that hangs takes no time from the others."""
    threads = [threading.Thread(target=sink.close, args=[_SINK_CLOSE_S]) for sink in sinks]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
