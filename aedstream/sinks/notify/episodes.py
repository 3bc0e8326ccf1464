"""Tells of one alarm as one story, however many labels and events it raises."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count
from math import inf

from ...messages.events import Event
from ...messages.ranks import exactness, family_of
from ..alerts import Alert
from .notice import Kind, Notice

REPEAT_S = 60.0
# An alarm that sounds again within this time is the same one, so it is not over before then.
OVER_AFTER_S = 60.0
_numbers = count()


@dataclass
class _Episode:
    """label is the most exact one so far. sounding and in_doubt hold labels."""

    source: str
    label: str
    since: datetime
    number: int = field(default_factory=_numbers.__next__)
    sounding: set[str] = field(default_factory=set)
    in_doubt: set[str] = field(default_factory=set)
    last_told: Kind | None = None
    last_told_s: float = -inf
    # When a sensor last turned off or became unknown, on both clocks.
    changed_s: float = inf
    changed_at: datetime | None = None

    def tell(
        self, kind: Kind, label: str, time: datetime, now_s: float, event: Event | None = None
    ) -> list[Notice]:
        self.last_told = kind
        self.last_told_s = now_s
        notice = Notice(
            kind=kind,
            source=self.source,
            label=label,
            time=time,
            since=self.since,
            event=event,
            episode=self.number,
        )
        return [notice]

    def has_lapsed(self, now_s: float) -> bool:
        return not self.sounding and now_s - self.changed_s >= OVER_AFTER_S


class Episodes:
    """The warnings of one source. now_s is monotonic, and time is the same moment on the wall."""

    def __init__(self) -> None:
        self._by_family: dict[str, _Episode] = {}

    def note_alert(self, alert: Alert, now_s: float, time: datetime) -> list[Notice]:
        event = alert.event
        if alert.state == "on":
            return self._note_start(event, now_s, event.time or time)
        episode = self._by_family.get(family_of(event.label))
        if not episode or event.label not in episode.sounding | episode.in_doubt:
            return []
        was_sounding = bool(episode.sounding)
        episode.sounding.discard(event.label)
        episode.in_doubt.discard(event.label)
        if alert.state == "unknown":
            episode.in_doubt.add(event.label)
        episode.changed_s = now_s
        episode.changed_at = time
        is_cut_short = was_sounding and not episode.sounding and episode.in_doubt
        if is_cut_short and episode.last_told != "cut_short":
            return episode.tell("cut_short", episode.label, time, now_s)
        return []

    def due(self, now_s: float, time: datetime) -> list[Notice]:
        """The repeats and the ends whose time has come."""
        notices = []
        for family, episode in list(self._by_family.items()):
            if episode.sounding and now_s - episode.last_told_s >= REPEAT_S:
                label = max(episode.sounding, key=exactness)
                notices += episode.tell("still", label, time, now_s)
            elif episode.has_lapsed(now_s) and not episode.in_doubt:
                del self._by_family[family]
                # A timer that beeped for a moment is not worth a second message.
                was_brief = episode.label == "alarm" and episode.last_told == "heard"
                if not was_brief:
                    notices += episode.tell(
                        "over", episode.label, episode.changed_at or time, now_s
                    )
        return notices

    def keep_only(self, is_wanted: Callable[[str], bool]) -> None:
        """Say no more of the other labels: not even that they are over, since they may not be."""
        for family, episode in list(self._by_family.items()):
            episode.sounding = set(filter(is_wanted, episode.sounding))
            episode.in_doubt = set(filter(is_wanted, episode.in_doubt))
            if not is_wanted(episode.label):
                remaining = episode.sounding | episode.in_doubt
                if remaining:
                    episode.label = max(remaining, key=exactness)
                else:
                    del self._by_family[family]

    def _note_start(self, event: Event, now_s: float, onset: datetime) -> list[Notice]:
        family = family_of(event.label)
        episode = self._by_family.get(family)
        if not episode or episode.has_lapsed(now_s):
            episode = _Episode(event.source, event.label, onset)
            self._by_family[family] = episode
        episode.sounding.add(event.label)
        episode.in_doubt.discard(event.label)
        if episode.last_told and exactness(event.label) <= exactness(episode.label):
            return []
        episode.label = event.label
        return episode.tell("heard", event.label, onset, now_s, event)
