"""Decides what to tell and when. It has no clock and no thread: the caller gives it the time."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import asdict, replace

from ...messages.events import Event, Status
from ...messages.ranks import is_warning
from ..alerts import Alert, Alerts, SourceInfo
from ..settings import Notify, Rule
from .allowance import Allowance
from .episodes import Episodes
from .faults import FaultWatch
from .notice import Notice

# A visitor who knocks twice is one visitor.
_DEFAULT_RULES = {"*": Rule(cooldown_s=60)}


@dataclass
class _Source:
    episodes: Episodes = field(default_factory=Episodes)
    faults: FaultWatch = field(default_factory=FaultWatch)
    allowances: defaultdict[str, Allowance] = field(default_factory=lambda: defaultdict(Allowance))


class Policy:
    """now_s is monotonic, and time is the same moment on the wall clock."""

    def __init__(self, settings: Notify) -> None:
        self.settings = settings
        self._alerts = Alerts(_merged(_DEFAULT_RULES, settings.rules), is_warning)
        self._infos: Mapping[str, SourceInfo] = {}
        self._sources: defaultdict[str, _Source] = defaultdict(_Source)

    def configure(self, settings: Notify, shared_rules: Mapping[str, Rule]) -> None:
        """What has been told stays told. A sound that is no longer wanted is dropped."""
        self.settings = settings
        self._alerts.rules = _merged(_DEFAULT_RULES, shared_rules, settings.rules)
        for name, info in self._infos.items():
            self._alerts.forget(name, keep=list(filter(settings.wants, info.labels)))
            self._sources[name].episodes.keep_only(settings.wants)

    def describe(
        self, infos: Mapping[str, SourceInfo], now_s: float, time: datetime
    ) -> list[Notice]:
        """Say which sources and labels there are. A warning of any other is cut short."""
        notices = []
        for name in self._infos:
            labels = infos[name].labels if name in infos else ()
            notices += self._tell(self._alerts.forget(name, keep=labels), now_s, time)
            if name not in infos:
                self._sources.pop(name, None)
        self._infos = infos
        return notices

    def note_event(self, event: Event, now_s: float, time: datetime) -> list[Notice]:
        if not self.settings.wants(event.label):
            return []
        return self._tell(self._alerts.note_event(event, now_s), now_s, time)

    def catch_up(self, starts: Iterable[Event], now_s: float, time: datetime) -> list[Notice]:
        """Take the starts of the sounds that are going on, and tell of any new warning."""
        known = {(alert.event.source, alert.event.label) for alert in self._alerts.active()}
        notices = []
        for start in starts:
            if is_warning(start.label) and (start.source, start.label) not in known:
                notices += self.note_event(start, now_s, time)
        return notices

    def note_status(self, status: Status, now_s: float) -> list[Notice]:
        """Each source has a status every second, which is what moves time on."""
        source = self._sources[status.source]
        is_file = self._infos[status.source].kind == "file"
        alerts = self._alerts.note_status(status, now_s, is_file=is_file)
        notices = self._tell(alerts, now_s, status.time)
        notices += source.episodes.due(now_s, status.time)
        has_finished = is_file and status.state == "ended"
        if self.settings.faults and not has_finished:
            notices += source.faults.note_status(status, now_s)
        return notices

    def _tell(self, alerts: Iterable[Alert], now_s: float, time: datetime) -> list[Notice]:
        notices = []
        for alert in alerts:
            event = alert.event
            onset = event.time or time
            if is_warning(event.label):
                notices += self._sources[event.source].episodes.note_alert(alert, now_s, time)
            elif alert.state == "on" and not self._is_quiet(time) and self._allows(event, now_s):
                notices.append(
                    Notice(
                        kind="heard",
                        source=event.source,
                        label=event.label,
                        time=onset,
                        event=event,
                    )
                )
        return notices

    def _is_quiet(self, time: datetime) -> bool:
        quiet_times = self.settings.quiet_times()
        if not quiet_times:
            return False
        first, last = quiet_times
        clock = time.astimezone(self.settings.zone()).time()
        if first < last:
            return first <= clock < last
        return clock >= first or clock < last

    def _allows(self, event: Event, now_s: float) -> bool:
        """A cooldown that was set for these very notifications replaces the allowance."""
        for key in (event.label, "*"):
            if self.settings.rules.get(key, Rule()).cooldown_s is not None:
                return True
        return self._sources[event.source].allowances[event.label].take(now_s)


def _merged(*layers: Mapping[str, Rule]) -> dict[str, Rule]:
    """Each value that a later layer sets replaces an earlier one's."""
    merged: dict[str, Rule] = {}
    for layer in layers:
        for label, rule in layer.items():
            given = {name: value for name, value in asdict(rule).items() if value is not None}
            merged[label] = replace(merged.get(label, Rule()), **given)
    return merged
