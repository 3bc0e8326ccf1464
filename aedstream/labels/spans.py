"""A labelled stretch of a recording."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..events import Event


@dataclass(frozen=True)
class Span:
    """Times are in seconds. A detector's spans also say when it announced their start and end."""

    onset_s: float
    offset_s: float
    label: str
    started_s: float | None = None
    ended_s: float | None = None
    confidence: float | None = None

    def overlaps_any(self, others: Iterable["Span"]) -> bool:
        """Whether it shares some time with another span of its label."""
        return any(
            other.label == self.label
            and other.onset_s < self.offset_s
            and self.onset_s < other.offset_s
            for other in others
        )


def spans_of(events: Iterable[Event]) -> list[Span]:
    """Pair starts with their ends, in order of onset."""
    started_s, spans = {}, []
    for event in events:
        if event.offset is None:
            started_s[event.id] = event.decided
        else:
            spans.append(
                Span(
                    event.onset,
                    event.offset,
                    event.label,
                    started_s.pop(event.id),
                    event.decided,
                    event.confidence,
                )
            )
    return sorted(spans, key=lambda span: span.onset_s)
