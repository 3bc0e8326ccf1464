"""Each source's sensors as retained MQTT topics, with Home Assistant's discovery."""

import json
import re
import time
from collections.abc import Mapping
from typing import Any

from ..messages import wire
from ..messages.events import WARNINGS, Status
from .alerts import CONFIRM_S, Alert, SourceInfo
from .mqtt_connection import OFFLINE, ONLINE, WITHDRAWN, Connection, Retained
from .mqtt_identities import Identities, Identity, default_node, slug
from .settings import Mqtt

# Home Assistant shows this payload as unknown.
_UNKNOWN = "None"
_PAYLOADS = {"on": "ON", "off": "OFF", "unknown": _UNKNOWN}
# They choose a sensor's icon and words, and which of Home Assistant's blueprints pick it up.
_DEVICE_CLASSES = {"smoke_alarm": "smoke", "co_alarm": "carbon_monoxide", "low_battery": "battery"}
_NO_EVENT = "{}"
# Home Assistant records every change, so the level is sent seldom.
_LEVEL_S = 10.0
# On a discovery topic, this makes Home Assistant unload an entity but keep its settings.
_MIGRATE = json.dumps({"migrate_discovery": True})
# Home Assistant refuses an id that is still loaded, so announce again once it has had this long.
_MIGRATION_S = 2.0
_STREAM_SLUG = re.compile(r"(rtsps?|https?)_.*-[0-9a-f]{6}")


class MqttSink:
    """Give it the sources and their current state before start, so that it sends nothing stale.

    Its methods never wait for the broker, except close, and must not be called at the same time.
    """

    name = "mqtt"

    def __init__(self, settings: Mqtt) -> None:
        self._node = slug(settings.node or default_node())
        self._prefix = settings.discovery_prefix
        self._root = f"aedstream/{self._node}"
        self._availability = f"{self._root}/availability"
        self._connection = Connection(
            settings,
            client_id=f"aedstream-{self._node}",
            will_topic=self._availability,
            on_leftover=self._tidy,
        )
        self._connection.watch(f"{self._root}/+/availability")
        self._connection.watch(f"{self._root}/+/sound/+")
        self._identities = Identities(self._node)
        self._known_slugs: set[str] = set()
        self._sources: Mapping[str, SourceInfo] = {}
        self._topics: list[str] = []
        # Each source's labels that have had neither an alert nor enough audio to be off.
        self._undecided: dict[str, set[str]] = {}
        self._level_due: dict[str, float] = {}
        self._may_connect = False

    @property
    def dropped(self) -> int:
        return self._connection.dropped

    @dropped.setter
    def dropped(self, n_dropped: int) -> None:
        self._connection.dropped = n_dropped

    @property
    def failing(self) -> bool:
        return self._connection.failing

    def start(self) -> None:
        """Connect, as soon as there are sources. A sink that it replaces must have closed."""
        self._may_connect = True
        # Going online any sooner would vouch for whatever an earlier run left in the broker.
        if self._sources:
            self._connection.start()

    def close(self, timeout_s: float = 5) -> bool:
        """Leave all offline and nothing on. Return whether the connection ended in time."""
        for source, info in self._sources.items():
            self._connection.retain(f"{self._base(source)}/availability", OFFLINE)
            for label in info.labels:
                topic = self._sound(source, label)
                if self._connection.get(topic) == _PAYLOADS["on"]:
                    self._connection.retain(topic, _UNKNOWN)
        return self._connection.close(timeout_s)

    def describe(self, sources: Mapping[str, SourceInfo]) -> None:
        """Announce the sensors of each source and label, and withdraw all others."""
        if not sources and not self._sources:
            return
        identities = self._identities.assign(sources)
        self._known_slugs = {slug(identity.origin.name) for identity in self._identities.known}
        self._undecided = {
            source: self._undecided_labels(source, info) for source, info in sources.items()
        }
        self._level_due = {source: self._level_due.get(source, 0) for source in sources}
        self._sources = sources

        states: dict[str, str] = {}
        configs: dict[str, str] = {}
        for source, info in sources.items():
            states |= self._first_states(source, info)
            configs |= self._configs(source, info, identities[source])
        for topic in self._topics:
            if topic not in configs and topic not in states:
                self._connection.retain(topic, WITHDRAWN)
        for topic, payload in states.items():
            if self._connection.get(topic) is None:
                self._connection.retain(topic, payload)
        for topic, payload in configs.items():
            self._connection.retain(topic, payload)
        self._topics = [*configs, *states]
        for identity in self._identities.known:
            # An absent source's entities must not follow another that now has its topics.
            if not identity.is_present and identity.origin.name in sources:
                self._withdraw_device(identity.device_id)
        self._connection.retain(self._availability, ONLINE)
        if self._may_connect:
            self.start()

    def status(self, status: Status) -> None:
        if status.source not in self._sources:
            return
        base = self._base(status.source)
        if status.state in ("lost", "ended"):
            self._connection.retain(f"{base}/availability", OFFLINE)
        else:
            self._settle(status)
            self._connection.retain(f"{base}/availability", ONLINE)
        self._connection.retain(f"{base}/state", status.state)
        now = time.monotonic()
        if status.clock and now >= self._level_due[status.source]:
            self._level_due[status.source] = now + _LEVEL_S
            self._connection.retain(f"{base}/level", f"{status.level_dbfs:.0f}")

    def alert(self, alert: Alert) -> None:
        event = alert.event
        info = self._sources.get(event.source)
        if not info or event.label not in info.labels:
            return
        if self.failing:
            self.dropped += 1
        attributes = wire.as_plain(event)
        if alert.reason:
            attributes["reason"] = alert.reason
        self._undecided[event.source].discard(event.label)
        topic = self._sound(event.source, event.label)
        self._connection.retain(f"{topic}/event", json.dumps(attributes))
        self._connection.retain(topic, _PAYLOADS[alert.state])

    def _base(self, source: str) -> str:
        return f"{self._root}/{slug(source)}"

    def _sound(self, source: str, label: str) -> str:
        return f"{self._base(source)}/sound/{slug(label)}"

    def _undecided_labels(self, source: str, info: SourceInfo) -> set[str]:
        if source not in self._sources:
            return set(info.labels)
        decided = set(self._sources[source].labels) - self._undecided[source]
        return set(info.labels) - decided

    def _settle(self, status: Status) -> None:
        """Turn off the sensors that are unknown only because the source had not been heard."""
        undecided = self._undecided[status.source]
        settled = set(undecided)
        if status.clock - status.dropped_seconds < CONFIRM_S:
            # One may have been sounding since before the daemon started.
            settled -= WARNINGS
        for label in settled:
            self._connection.retain(self._sound(status.source, label), _PAYLOADS["off"])
        undecided -= settled

    def _first_states(self, source: str, info: SourceInfo) -> dict[str, str]:
        base = self._base(source)
        states = {
            f"{base}/availability": OFFLINE,
            f"{base}/state": _UNKNOWN,
            f"{base}/level": WITHDRAWN,
        }
        for label in info.labels:
            topic = self._sound(source, label)
            states[f"{topic}/event"] = _NO_EVENT
            states[topic] = _UNKNOWN
        return states

    def _configs(self, source: str, info: SourceInfo, identity: Identity) -> dict[str, str]:
        """Return the source's discovery topics, with their payloads."""
        base = self._base(source)
        shared = {
            "availability": [{"topic": self._availability}, {"topic": f"{base}/availability"}],
            "availability_mode": "all",
            "device": {"identifiers": [identity.device_id], "name": source, "model": "aedstream"},
            "origin": {"name": "aedstream"},
        }
        configs = {}

        def add(platform: str, name: str, **details: Any) -> None:
            topic = f"{self._prefix}/{platform}/{identity.device_id}/{slug(name)}/config"
            details["name"] = name.replace("_", " ")
            details["unique_id"] = identity.unique_ids[f"{platform}/{name}"]
            configs[topic] = json.dumps(shared | details)

        add(
            "sensor",
            "level",
            state_topic=f"{base}/level",
            state_class="measurement",
            unit_of_measurement="dBFS",
        )
        add(
            "sensor",
            "state",
            state_topic=f"{base}/state",
            entity_category="diagnostic",
            availability=[{"topic": self._availability}],  # so that it can show "lost"
        )
        for label in info.labels:
            topic = self._sound(source, label)
            add(
                "binary_sensor",
                label,
                state_topic=topic,
                json_attributes_topic=f"{topic}/event",
                device_class=_DEVICE_CLASSES.get(label, "sound"),
            )
        return configs

    def _withdraw_device(self, device_id: str) -> None:
        """Have the broker hand _tidy whichever of the device's discovery topics it holds."""
        self._connection.watch(f"{self._prefix}/+/{device_id}/+/config")

    def _tidy(self, leftover: Retained) -> None:
        """Deal with a topic of an earlier run, so that it neither misleads nor shows a token."""
        topic = leftover.topic
        if not topic.startswith(f"{self._root}/"):  # a discovery topic
            self._connection.correct(topic, _MIGRATE)
            self._connection.correct(topic, WITHDRAWN)
            self._connection.resend_after(_MIGRATION_S)
            return
        source_slug, _, rest = topic.removeprefix(f"{self._root}/").partition("/")
        if _STREAM_SLUG.fullmatch(source_slug) and source_slug not in self._known_slugs:
            # Version 0.2.0 named a stream by its URL's path too.
            self._withdraw_device(f"aedstream_{self._node}_{source_slug}")
            self._connection.watch(f"{self._root}/{source_slug}/#")
            self._connection.correct(topic, WITHDRAWN)
            return
        payload = OFFLINE if rest == "availability" else _UNKNOWN
        if leftover.payload != payload:
            self._connection.correct(topic, payload)
