"""Turns events into sensors that do not flap: hold, cooldown, and N within T seconds."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Literal

from ..messages.events import WARNINGS, Event, Reason, Status
from .settings import MAX_COUNT, Rule

_DEFAULTS = {"hold_s": 3.0, "cooldown_s": 0.0, "count": 1, "within_s": 60.0}
# The rules that can delay a sensor. Those under "*" never apply to a warning.
_HOLDS_BACK = ("count", "cooldown_s")
# The slowest warnings take two groups of beeps, 7 s apart, of which one may be cut, or 13 s of two
# alarms at once.
CONFIRM_S = 16.0
SensorState = Literal["on", "off", "unknown"]
Why = Reason | Literal["ended", "silent"]


@dataclass(frozen=True)
class Alert:
    """A sensor changed. event is the latest message of its source and label.

    A warning whose sound may go on unheard becomes unknown instead of off. reason says why a
    sensor is no longer on.
    """

    state: SensorState
    event: Event
    reason: Why | None = None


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
    """Times are monotonic. doubt is why a warning may have gone on without being heard."""

    event: Event
    is_warning: bool
    state: SensorState = "off"
    armed: bool = False
    quiet_since: float = inf
    off_since: float = -inf
    doubt: Why | None = None
    starts: deque[float] = field(default_factory=lambda: deque(maxlen=MAX_COUNT))

    def alert(self) -> Alert:
        if self.state == "on":
            return Alert("on", self.event)
        return Alert(self.state, self.event, self.doubt or self.event.reason)


@dataclass
class _Source:
    """unbroken_since_s is on the source's clock, and None while it is not being heard."""

    sensors: dict[str, _Sensor] = field(default_factory=dict)
    dropped_s: float = 0.0
    unbroken_since_s: float | None = None
    is_silent: bool = False
    clock_s: float = 0.0

    def update(self, status: Status) -> Why | None:
        """Return why a sound may have been missed since the last status, if one may."""
        trouble: Why | None = None
        if status.state == "lost" or status.state == "ended":
            trouble = status.state
            self.unbroken_since_s = None
        elif status.dropped_seconds > self.dropped_s:
            trouble = "gap"
            self.unbroken_since_s = status.clock
        elif self.unbroken_since_s is None:
            self.unbroken_since_s = status.clock
        elif status.state == "silent":
            # A muted microphone hears no alarm, so this time does not count as quiet.
            self.unbroken_since_s += status.clock - self.clock_s
            if self._has_warning_on():
                self.unbroken_since_s = status.clock
        self.is_silent = status.state == "silent"
        if self.is_silent and not trouble:
            trouble = "silent"
        self.dropped_s = status.dropped_seconds
        self.clock_s = status.clock
        return trouble

    def _has_warning_on(self) -> bool:
        return any(sensor.is_warning and sensor.state == "on" for sensor in self.sensors.values())


class Alerts:
    """One sensor for each source and label. now is monotonic, and rules may be replaced."""

    def __init__(
        self, rules: Mapping[str, Rule], is_warning: Callable[[str], bool] = WARNINGS.__contains__
    ) -> None:
        self.rules = rules
        self._is_warning = is_warning
        self._sources: defaultdict[str, _Source] = defaultdict(_Source)

    def note_event(self, event: Event, now: float) -> list[Alert]:
        source = self._sources[event.source]
        sensor = source.sensors.setdefault(
            event.label, _Sensor(event, self._is_warning(event.label))
        )
        sensor.event = event
        if event.phase == "start":
            sensor.starts.append(now)
            earliest = now - self._setting(event.label, "within_s")
            n_recent = sum(start >= earliest for start in sensor.starts)
            sensor.armed = n_recent >= self._setting(event.label, "count")
            sensor.quiet_since = inf
            sensor.doubt = None
            return self._turn_on(sensor, now)
        sensor.armed = False
        sensor.quiet_since = now
        if event.reason in (None, "offset"):
            if source.is_silent:
                _doubt(sensor, "silent")
            return self._turn_off(sensor, now, clock_s=event.decided)
        # The sensor waits for the next status, so that outputs first learn what went wrong.
        source.unbroken_since_s = None
        _doubt(sensor, event.reason)
        return []

    def note_status(self, status: Status, now: float, *, is_file: bool = False) -> list[Alert]:
        """is_file says that nothing goes unheard when this source comes to its end."""
        source = self._sources[status.source]
        trouble = source.update(status)
        alerts = []
        for sensor in source.sensors.values():
            if trouble and not (trouble == "ended" and is_file):
                _doubt(sensor, trouble)
            if status.state == "ended":
                alerts += _release(sensor)
            elif source.unbroken_since_s is None:
                alerts += self._turn_off(sensor, now, clock_s=inf)
            elif sensor.state == "unknown":
                if status.clock - source.unbroken_since_s >= CONFIRM_S:
                    sensor.state = "off"
                    sensor.doubt = None
                    alerts.append(Alert("off", sensor.event, "offset"))
            else:
                alerts += self._turn_off(sensor, now, clock_s=status.clock)
                alerts += self._turn_on(sensor, now)
        return alerts

    def forget(self, source: str, keep: Collection[str] = ()) -> list[Alert]:
        """A source, or some of its labels, is no longer listened for: no sensor stays on."""
        sensors = self._sources[source].sensors
        alerts = []
        for label in [label for label in sensors if label not in keep]:
            alerts += _release(sensors.pop(label))
        if not keep:
            del self._sources[source]
        return alerts

    def active(self) -> list[Alert]:
        """The sensors that are not off."""
        return [sensor.alert() for sensor in self._all_sensors() if sensor.state != "off"]

    def _all_sensors(self) -> Iterator[_Sensor]:
        for source in self._sources.values():
            yield from source.sensors.values()

    def _setting(self, label: str, name: str) -> float:
        keys = [label, "*"]
        if self._is_warning(label) and name in _HOLDS_BACK:
            keys = [label]
        for key in keys:
            value = getattr(self.rules.get(key), name, None)
            if value is not None:
                return value
        return _DEFAULTS[name]

    def _turn_on(self, sensor: _Sensor, now: float) -> list[Alert]:
        """A sound that outlasts the cooldown turns its sensor on then."""
        cooled_at = sensor.off_since + self._setting(sensor.event.label, "cooldown_s")
        is_due = sensor.state == "off" and sensor.armed and now >= cooled_at
        is_back = sensor.state == "unknown" and sensor.event.phase == "start"
        if not (is_due or is_back):
            return []
        sensor.state = "on"
        return [sensor.alert()]

    def _turn_off(self, sensor: _Sensor, now: float, *, clock_s: float) -> list[Alert]:
        """The hold must have passed in the audio too, which may be late or come in bursts."""
        hold_s = self._setting(sensor.event.label, "hold_s")
        due = sensor.quiet_since + hold_s
        if sensor.state != "on" or now < due or clock_s < sensor.event.decided + hold_s:
            return []
        sensor.off_since = due
        return _release(sensor)


def _doubt(sensor: _Sensor, why: Why | None) -> None:
    """A warning that has ended, but is still held on, may have been pausing between beeps."""
    if sensor.state == "on" and sensor.event.phase == "end" and sensor.is_warning:
        sensor.doubt = sensor.doubt or why


def _release(sensor: _Sensor) -> list[Alert]:
    if sensor.state != "on":
        return []
    sensor.state = "unknown" if sensor.doubt else "off"
    return [sensor.alert()]
