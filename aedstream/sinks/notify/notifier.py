"""The output for one notification URL."""

import time
from collections import deque
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import cache

from ...errors import AedstreamError
from ...messages.events import Event, Status
from ...messages.ranks import family_of
from ...messages.wire import Message
from ...store.clips import Clip
from ..alerts import SourceInfo
from ..settings import Notify, Rule
from .courier import Courier
from .notice import Notice
from .policy import Policy
from .service import Service

# The message about a stop counts any more sources than this, instead of naming them.
_MAX_NAMED_SOURCES = 3
# How many of the latest sounds that were told of can still get their audio.
_AWAITING_AUDIO = 100


class Notifier:
    """Warnings have a thread to themselves. No method waits but close. The caller locks it."""

    def __init__(self, settings: Notify, name: str) -> None:
        self.name = name
        self.url = settings.url
        self._service = Service(settings.url, name)
        urgent_service = Service(settings.url, name, is_urgent=True)
        self._policy = Policy(settings)
        self._source_names: list[str] = []
        self._awaiting_audio: deque[Event] = deque(maxlen=_AWAITING_AUDIO)
        self._urgent = Courier(urgent_service, name)
        self._ordinary = Courier(self._service, name, ahead=self._urgent)

    @property
    def failing(self) -> bool:
        return self._urgent.failing or self._ordinary.failing

    @property
    def dropped(self) -> int:
        return self._urgent.dropped + self._ordinary.dropped

    @dropped.setter
    def dropped(self, total: int) -> None:
        self._ordinary.dropped = total - self._urgent.dropped

    def rename(self, name: str) -> None:
        self.name = self._urgent.name = self._ordinary.name = name

    def check(self, settings: Notify) -> None:
        """Raise if the service cannot do what these settings ask."""
        if settings.audio and not self._service.takes_audio:
            raise AedstreamError(
                f"{self.name}: {self._service.shown} cannot carry audio; remove `audio = true`"
            )

    def configure(
        self, settings: Notify, shared_rules: Mapping[str, Rule], sounding: Iterable[Event]
    ) -> None:
        """sounding holds the starts of the sounds that are going on."""
        self._urgent.zone = self._ordinary.zone = settings.zone()
        self._policy.configure(settings, shared_rules)
        self._post(self._policy.catch_up(sounding, time.monotonic(), datetime.now(UTC)))

    def describe(self, sources: Mapping[str, SourceInfo]) -> None:
        self._source_names = list(sources) or self._source_names
        self._post(self._policy.describe(sources, time.monotonic(), datetime.now(UTC)))

    def send(self, message: Message) -> None:
        if isinstance(message, Status):
            self._post(self._policy.note_status(message, time.monotonic()))
        else:
            self._post(self._policy.note_event(message, time.monotonic(), datetime.now(UTC)))

    def attach(self, event: Event, clip: Clip) -> None:
        """Send the clip in a message of its own, if its event was told of."""
        for told in self._awaiting_audio:
            if (told.source, told.id) == (event.source, event.id) and self._policy.settings.audio:
                self._awaiting_audio.remove(told)
                notice = Notice(
                    kind="audio",
                    source=told.source,
                    label=told.label,
                    time=told.time or datetime.now(UTC),
                    encode_audio=cache(clip.encode),
                )
                self._ordinary.add(notice)
                return

    def tell_of_stop(self, *, has_failed: bool) -> None:
        if not self._policy.settings.faults:
            return
        names = ", ".join(self._source_names) or "anything"
        if len(self._source_names) > _MAX_NAMED_SOURCES:
            names = f"{len(self._source_names)} sources"
        now = datetime.now(UTC)
        self._post([Notice(kind="failed" if has_failed else "stopped", source=names, time=now)])

    def close(self, timeout_s: float = 2) -> bool:
        """Each waiting notice gets one more try, warnings first."""
        deadline_s = time.monotonic() + timeout_s
        has_finished = self._urgent.close(timeout_s)
        return self._ordinary.close(max(0, deadline_s - time.monotonic())) and has_finished

    def _post(self, notices: Iterable[Notice]) -> None:
        for notice in notices:
            if notice.event and self._policy.settings.audio:
                self._awaiting_audio.append(notice.event)
            if notice.is_urgent:
                self._post_warning(notice)
            else:
                self._ordinary.add(notice)

    def _post_warning(self, warning: Notice) -> None:
        """It says all that its earlier notices did, and makes an undelivered all-clear untrue."""

        def is_stale_all_clear(notice: Notice) -> bool:
            is_same_family = family_of(notice.label or "") == family_of(warning.label or "")
            return notice.kind == "over" and notice.source == warning.source and is_same_family

        def is_superseded(notice: Notice) -> bool:
            return notice.episode == warning.episode and notice is not warning

        self._urgent.add(warning)
        self._urgent.withdraw(is_superseded)
        self._ordinary.withdraw(is_stale_all_clear)
