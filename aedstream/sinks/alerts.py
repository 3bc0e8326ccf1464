"""Turns events into sensors that do not flap: hold, cooldown, and N within T seconds."""

from collections import defaultdict, deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Literal

from ..events import Event, Reason
from .settings import Rule

_DEFAULTS = {"hold_s": 3.0, "cooldown_s": 0.0, "count": 1, "within_s": 60.0}


@dataclass(frozen=True)
class Alert:
    """A sensor changed. event is the latest message of its source and label.

    A warning whose sound may go on unheard becomes unknown instead of off. reason says why a
    sensor is no longer on.
    """

    state: Literal["on", "off", "unknown"]
    event: Event
    reason: Reason | None = None


@dataclass(frozen=True)
class SourceInfo:
    """What outputs are told about a source, besides its name.

    address is a device's name, a file's path, or a URL with all its secrets. is_named says that
    the user chose the source's name.
    """

    labels: tuple[str, ...]
    kind: Literal["device", "stream", "file", "stdin"]
    address: str = field(repr=False)
    is_named: bool


@dataclass
class _Sensor:
    event: Event
    on: bool = False
    armed: bool = False
    quiet_since: float = inf
    off_since: float = -inf
    starts: deque[float] = field(default_factory=lambda: deque(maxlen=1000))


class Alerts:
    """One sensor for each source and label. Times are monotonic, and rules may be replaced."""

    def __init__(self, rules: Mapping[str, Rule]) -> None:
        self.rules = rules
        self._sensors: defaultdict[str, dict[str, _Sensor]] = defaultdict(dict)

    def _setting(self, label: str, name: str) -> float:
        values = (getattr(self.rules.get(key), name, None) for key in (label, "*"))
        return next((value for value in values if value is not None), _DEFAULTS[name])

    def note(self, event: Event, now: float) -> list[Alert]:
        sensor = self._sensors[event.source].setdefault(event.label, _Sensor(event))
        alerts = self._update(sensor, now)
        sensor.event = event
        if event.phase == "start":
            sensor.starts.append(now)
            earliest = now - self._setting(event.label, "within_s")
            n_recent = sum(start >= earliest for start in sensor.starts)
            sensor.armed = n_recent >= self._setting(event.label, "count")
            sensor.quiet_since = inf
        else:
            sensor.armed, sensor.quiet_since = False, now
        return alerts + self._update(sensor, now)

    def tick(self, source: str, now: float) -> list[Alert]:
        return [alert for s in self._sensors[source].values() for alert in self._update(s, now)]

    def release(self, source: str, but_for: Collection[str] = ()) -> list[Alert]:
        """Turn a source's sensors off at once, and forget them."""
        own = self._sensors[source]
        released = [own.pop(label) for label in list(own) if label not in but_for]
        return [Alert("off", sensor.event) for sensor in released if sensor.on]

    def active(self) -> list[Alert]:
        sensors = (sensor for own in self._sensors.values() for sensor in own.values())
        return [Alert("on", sensor.event) for sensor in sensors if sensor.on]

    def _update(self, sensor: _Sensor, now: float) -> list[Alert]:
        """A sound that outlasts the cooldown turns its sensor on then."""
        label = sensor.event.label
        if sensor.on and now >= (due := sensor.quiet_since + self._setting(label, "hold_s")):
            sensor.on, sensor.off_since = False, due
        elif (
            not sensor.on
            and sensor.armed
            and now >= sensor.off_since + self._setting(label, "cooldown_s")
        ):
            sensor.on = True
        else:
            return []
        return [Alert("on" if sensor.on else "off", sensor.event)]
