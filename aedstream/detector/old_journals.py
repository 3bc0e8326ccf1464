"""Journals from before events had levels: measuring them is quicker than detecting again."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from ..messages.events import Event
from ..model.features import FeatureSpec
from ..sources.files import read_blocks
from .levels import LevelMeter
from .unclaimed import Decision


def with_levels(file: str, events: Sequence[Event], spec: FeatureSpec) -> list[Event]:
    """events are all of the file's, in the order in which they were decided."""
    decisions = deque(_as_decision(event, spec.frame_rate_hz) for event in events)
    longest_wait = max((each.decided - each.offset for each in decisions if each.is_end), default=0)
    meter = LevelMeter(spec, longest_wait)
    levels_dbfs = []
    n_samples = 0
    for block in read_blocks(file, spec.sample_rate_hz):
        meter.push(block)
        n_samples += block.size
        while decisions and decisions[0].decided * spec.hop_samples <= n_samples:
            levels_dbfs.append(meter.measure(decisions.popleft()))
    levels_dbfs += map(meter.measure, decisions)
    return [
        replace(event, level_dbfs=level) for event, level in zip(events, levels_dbfs, strict=True)
    ]


def _as_decision(event: Event, frame_rate_hz: float) -> Decision:
    times_s = event.onset, event.offset or event.onset, event.decided
    onset, offset, decided = (round(time_s * frame_rate_hz) for time_s in times_s)
    return Decision(event.label, event.phase == "end", onset, offset, decided, event.confidence)
