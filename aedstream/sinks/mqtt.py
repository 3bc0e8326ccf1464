"""MQTT, with Home Assistant's discovery. Each topic is a retained state, resent on connecting."""

import hashlib
import json
import logging
import os
import re
import socket
import ssl
import threading
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from paho.mqtt.client import Client, MQTTMessageInfo
from paho.mqtt.enums import CallbackAPIVersion

from ..errors import AedstreamError
from ..events import Status
from ..settings_file import read_secret
from ..urls import parse_url, redact
from . import wire
from .alerts import Alert, SourceInfo
from .queued import QueuedSink
from .settings import Mqtt

log = logging.getLogger(__name__)
_KEEPALIVE_S, _LEVEL_S, _LAST_RETRY_S = 5, 10.0, 4.0
_QUEUE_MESSAGES = 10_000


def slug(name: str) -> str:
    """Only what Home Assistant allows in a topic's ids. A hash keeps altered names apart."""
    plain = re.sub(r"[^a-zA-Z0-9_-]+", "_", name)[:64]
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:6]
    return plain if plain == name else f"{plain.strip('_')}-{digest}"


class MqttSink(QueuedSink[tuple[str, str]]):
    def __init__(self, settings: Mqtt) -> None:
        super().__init__("mqtt", _QUEUE_MESSAGES)
        self._parts = parts = parse_url(settings.url, "mqtt", "mqtts")
        self._password = unquote(parts.password or "") or os.environ.get("AEDSTREAM_MQTT_PASSWORD")
        if settings.password_file:
            self._password = read_secret(settings.password_file)
        self._tls = _tls_context(settings) if parts.scheme == "mqtts" else None
        if not self._tls and (settings.ca_file or settings.cert_file):
            raise AedstreamError("certificates need TLS; start the MQTT url with mqtts://")
        self._node, self._prefix = (
            slug(settings.node or socket.gethostname()),
            settings.discovery_prefix,
        )
        self._online = f"aedstream/{self._node}/availability"
        self._state: dict[str, str] = {}
        self._level_due: dict[str, float] = {}
        self._connected = False

    def start(self) -> None:
        """Connect, unless it has begun to. A sink that it replaces must have closed by now."""
        if not self._thread.ident:
            self._thread.start()

    def _base(self, source: str) -> str:
        return f"aedstream/{self._node}/{slug(source)}"

    def _set(self, topic: str, payload: str) -> None:
        """An empty payload removes a retained topic."""
        with self._changed:
            if self._state.get(topic) != payload:
                self._state[topic] = payload
                if self._connected:
                    self._put((topic, payload))

    def describe(self, sources: Mapping[str, SourceInfo]) -> None:
        """Announce a sensor for each source and label, and withdraw all others."""
        wanted: dict[str, str] = {}
        for source, info in sources.items():
            base = self._base(source)
            level = {"state_topic": f"{base}/level", "state_class": "measurement"}
            wanted |= self._entity(
                "sensor", source, "level", level | {"unit_of_measurement": "dBFS"}
            )
            for label in info.labels:
                state = f"{base}/sound/{slug(label)}"
                topics = {"state_topic": state, "json_attributes_topic": f"{state}/event"}
                wanted |= self._entity(
                    "binary_sensor", source, label, topics | {"device_class": "sound"}
                )
                wanted |= {state: self._state.get(state) or "OFF"}
                wanted[f"{state}/event"] = self._state.get(f"{state}/event") or "{}"
            wanted[f"{base}/availability"] = self._state.get(f"{base}/availability") or "online"
            wanted[f"{base}/level"] = self._state.get(f"{base}/level", "")
        with self._changed:
            for topic, payload in (dict.fromkeys(self._state, "") | wanted).items():
                self._set(topic, payload)

    def _entity(self, kind: str, source: str, name: str, config: dict[str, Any]) -> dict[str, str]:
        device = f"aedstream_{self._node}_{slug(source)}"
        key = hashlib.sha256(json.dumps([self._node, source, kind, name]).encode()).hexdigest()[:16]
        config |= {
            "name": name.replace("_", " "),
            "unique_id": f"aedstream_{key}",
            "availability": [
                {"topic": self._online},
                {"topic": f"{self._base(source)}/availability"},
            ],
            "availability_mode": "all",
            "device": {"identifiers": [device], "name": source, "model": "aedstream"},
            "origin": {"name": "aedstream"},
        }
        return {f"{self._prefix}/{kind}/{device}/{slug(name)}/config": json.dumps(config)}

    def alert(self, alert: Alert) -> None:
        state = f"{self._base(alert.event.source)}/sound/{slug(alert.event.label)}"
        self.dropped += not self._connected
        self._set(f"{state}/event", wire.encode(alert.event))
        self._set(state, "ON" if alert.state == "on" else "OFF")

    def status(self, status: Status) -> None:
        base, now = self._base(status.source), time.monotonic()
        self._set(f"{base}/availability", "online" if status.state == "listening" else "offline")
        if status.clock and now >= self._level_due.get(status.source, 0):
            self._level_due[status.source] = now + _LEVEL_S
            self._set(f"{base}/level", f"{status.level_dbfs:.0f}")

    def _work(self) -> None:
        complaint, wait_s = "", 0.5
        while True:
            began = time.monotonic()
            try:
                problem = self._session()
            except (OSError, UnicodeError) as error:
                problem = str(error)
            if time.monotonic() - began > 4 * _KEEPALIVE_S:
                complaint, wait_s = "", 0.5
            if self._closing.is_set():
                return
            if complaint != (complaint := problem):
                log.warning("%s: %s; trying again until it works", redact(self._parts), problem)
            if self._closing.wait(wait_s):
                return
            wait_s = min(2 * wait_s, _LAST_RETRY_S)

    def _session(self) -> str:
        """One connection, by a new client: an old one would resend stale states."""
        client = Client(
            CallbackAPIVersion.VERSION2, f"aedstream-{self._node}", reconnect_on_failure=False
        )
        if self._parts.username:
            client.username_pw_set(unquote(self._parts.username), self._password)
        if self._tls:
            client.tls_set_context(self._tls)
        client.will_set(self._online, "offline", qos=1, retain=True)
        answered, problems = threading.Event(), []

        def note(_client: Any, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
            if reason.is_failure or answered.is_set():
                problems.append(str(reason).replace("Unspecified error", "the connection broke"))
            answered.set()

        client.on_connect = client.on_disconnect = note
        port = self._parts.port or (8883 if self._tls else 1883)
        client.connect(self._parts.hostname or "", port, _KEEPALIVE_S)
        client.loop_start()
        unconfirmed: list[MQTTMessageInfo] = []
        try:
            if not answered.wait(_KEEPALIVE_S) or problems:
                return problems[0] if problems else "it does not answer"
            with self._changed:
                self._items.clear()
                messages, self._connected = [*self._state.items(), (self._online, "online")], True
            while not problems:
                if not self._running():
                    messages.append((self._online, "offline"))
                unconfirmed += [client.publish(*pair, qos=1, retain=True) for pair in messages]
                unconfirmed = [info for info in unconfirmed if info.rc or not info.is_published()]
                if messages[-1:] == [(self._online, "offline")]:
                    deadline = time.monotonic() + 1
                    while time.monotonic() < deadline and client.want_write():
                        time.sleep(0.01)
                    return ""
                messages = self._take(0.5)
            return problems[0]
        finally:
            self._connected = False
            self.dropped += len(unconfirmed)
            client.disconnect()
            client.loop_stop()


def _tls_context(settings: Mqtt) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.cert_file:
            context.load_cert_chain(settings.cert_file, settings.key_file)
    except OSError as error:
        raise AedstreamError(
            f"cannot load MQTT's certificates ({error}); check the paths"
        ) from None
    return context
