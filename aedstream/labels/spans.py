"""A labelled stretch of a recording."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from ..messages.events import Event


@dataclass(frozen=True)
class Span:
    """Times are in seconds. A detector's spans also say when it announced their start and end.

    where is the file and line that a span was read from.
    """

    onset_s: float
    offset_s: float
    label: str
    started_s: float | None = None
    ended_s: float | None = None
    confidence: float | None = None
    where: str = field(default="", compare=False, repr=False)

    def later_by(self, seconds: float) -> "Span":
        return Span(
            onset_s=self.onset_s + seconds,
            offset_s=self.offset_s + seconds,
            label=self.label,
            started_s=self.started_s + seconds if self.started_s else self.started_s,
            ended_s=self.ended_s + seconds if self.ended_s else self.ended_s,
            confidence=self.confidence,
        )

    def overlaps_any(self, others: Iterable["Span"]) -> bool:
        """Whether it shares some time with another span of its label."""
        return any(
            other.label == self.label
            and other.onset_s < self.offset_s
            and self.onset_s < other.offset_s
            for other in others
        )


def label_key(label: str) -> str:
    """Labels with one key differ only in case or spacing."""
    return re.sub(r"[\s_-]+", "_", label.casefold())


def spans_of(events: Iterable[Event]) -> list[Span]:
    """Pair starts with their ends, in order of onset."""
    started_s = {}
    spans = []
    for event in events:
        if event.offset is None:
            started_s[event.id] = event.decided
            continue
        span = Span(
            onset_s=event.onset,
            offset_s=event.offset,
            label=event.label,
            started_s=started_s.pop(event.id),
            ended_s=event.decided,
            confidence=event.confidence,
        )
        spans.append(span)
    return sorted(spans, key=lambda span: span.onset_s)
