"""Standardised beep patterns, which last longer than the net remembers, matched by rule.

A group of beeps is found in one band, against a template. A second group at the same pitch, after
a pause of the right length, confirms the pattern. Times are frames since the last reset.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import numpy as np

from ..kernels.cache import inline_kernel, kernel
from .decoder import DECISION, LONG_AGO
from .features import FeatureSpec

_TEMPOS = (0.82, 0.88, 0.94, 1.0, 1.06, 1.13)
# In dB: how far beeps stand above nearby bands, the quiet around them, and the gaps between them.
_MIN_TONE, _MIN_CONTRAST, _MIN_DIP = 4.0, 6.0, 3.0
_REACH = 3
_LEVEL, _TONE = range(2)
_BEEP, _GAP, _BEFORE, _AFTER = range(4)
_TEMPLATE = np.dtype(
    [
        (name, np.int64)
        for name in ("pattern", "band", "first_window", "end_window", "onset_age", "offset_age")
    ]
)
_RULE = np.dtype([(name, np.int64) for name in ("label", "min_pause", "max_pause", "patience")])
_GROUP = np.dtype([("onset", np.float64), ("offset", np.float64), ("n_matches", np.int64)])
_TRACK = np.dtype(
    [("open", np.bool_), ("onset", np.int64), ("offset", np.int64), ("expires", np.int64)]
)


@dataclass(frozen=True)
class Pattern:
    """Groups of count beeps, at one pitch from low_hz to high_hz, with pauses between groups."""

    label: str
    low_hz: float
    high_hz: float
    count: int
    on_s: float
    off_s: float
    min_pause_s: float
    max_pause_s: float


@inline_kernel
def _mean(sums: np.ndarray, now: int, window: np.ndarray, band: int, measure: int) -> float:
    """sums (n_slots, n_bands, 2) is a ring of running totals of _LEVEL and _TONE."""
    mask = sums.shape[0] - 1
    young, old = (now - window[0]) & mask, (now - window[1]) & mask
    return (sums[young, band, measure] - sums[old, band, measure]) / (window[1] - window[0])


@kernel
def _stands_out(
    template: Any, windows: np.ndarray, sums: np.ndarray, now: int, measure: int
) -> bool:
    """Whether, by this measure, there are tonal beeps, dips between them, and quiet around them."""
    weakest = least_dip = np.inf
    strongest = before = after = -np.inf
    beep = all_beeps = all_dips = 0.0
    n_parts = n_beeps = 0
    for w in range(template.first_window, template.end_window):
        kind, value = windows[w, 2], _mean(sums, now, windows[w], template.band, measure)
        if kind == _BEEP:
            if _mean(sums, now, windows[w], template.band, _TONE) < _MIN_TONE:
                return False
            weakest, strongest = min(weakest, value), max(strongest, value)
            beep, n_parts = beep + value, n_parts + 1
        elif kind == _GAP:
            dip = beep / n_parts - value
            least_dip, all_dips = min(least_dip, dip), all_dips + dip
            all_beeps, n_beeps = all_beeps + beep / n_parts, n_beeps + 1
            beep, n_parts = 0.0, 0
        elif kind == _BEFORE:
            before = max(before, value)
        else:
            after = max(after, value)
    beep, dip = all_beeps / n_beeps, all_dips / n_beeps
    # An echo can nearly fill the gaps, so they need dip only a little, but all alike. A loud
    # pattern with another rhythm half fills some windows, and so fails the proportions.
    return (
        dip >= _MIN_DIP
        and dip >= 0.8 * (strongest - weakest)
        and least_dip >= 0.5 * dip
        and weakest - before >= max(_MIN_CONTRAST, 1.6 * (strongest - weakest), 0.45 * dip)
        and beep - after >= max(_MIN_CONTRAST, 0.7 * dip)
    )


@kernel
def _note_group(template: Any, rule: Any, group: Any, track: Any, now: int) -> None:
    """Update the band's latest group, and start or prolong the label's event."""
    onset, offset = max(0, now - template.onset_age), now - template.offset_age
    going = track.open or track.expires >= now
    if onset > group.offset:
        if not going and rule.min_pause <= onset - group.offset <= rule.max_pause:
            going, track.onset = True, max(round(group.onset), track.offset)
        group.onset = group.offset = group.n_matches = 0
    # One group matches at several moments and tempos, whose mean places it best.
    group.n_matches += 1
    group.onset += (onset - group.onset) / group.n_matches
    group.offset += (offset - group.offset) / group.n_matches
    if going:
        track.offset, track.expires = round(group.offset), now + rule.patience


@kernel
def advance_patterns(state: Any, power: np.ndarray) -> np.ndarray:
    """Return the decisions that power (n_streams, n_frames, n_bands) leads to.

    The clock, sums, groups (n_streams, n_patterns, n_bands) and tracks (n_streams, n_labels) are
    carried forward.
    """
    bands, templates, windows, rules, first_label, step_frames, clock, sums, groups, tracks = state
    start, clock[0] = clock[0], clock[0] + power.shape[1]
    out = np.empty(tracks.size * (power.shape[1] // step_frames), DECISION)
    count, mask = 0, sums.shape[1] - 1
    level = np.zeros(power.shape[2])
    for frame in range(power.shape[1]):
        now = start + frame + 1
        for stream in range(power.shape[0]):
            ring = sums[stream]
            for b in bands:
                level[b] = np.float32(4.3429448) * np.log(
                    power[stream, frame, b] + np.float32(1e-9)
                )
            for i in range(_REACH, bands.size - _REACH):
                b = bands[i]
                around = (level[b - _REACH] + level[b - 2] + level[b + 2] + level[b + _REACH]) / 4
                ring[now & mask, i, _LEVEL] = ring[(now - 1) & mask, i, _LEVEL] + level[b]
                ring[now & mask, i, _TONE] = ring[(now - 1) & mask, i, _TONE] + level[b] - around
            for t in range(0 if now % 2 else templates.size):
                template = templates[t]
                if (
                    _mean(ring, now, windows[template.first_window], template.band, _TONE)
                    < _MIN_TONE
                ):
                    continue
                # An echo keeps the gaps tonal, and other sounds keep them loud, so either will do.
                if not (
                    _stands_out(template, windows, ring, now, _LEVEL)
                    or _stands_out(template, windows, ring, now, _TONE)
                ):
                    continue
                rule, group = rules[template.pattern], groups[stream, template.pattern]
                _note_group(template, rule, group[template.band], tracks[stream, rule.label], now)
            for label in range(0 if now % step_frames else tracks.shape[1]):
                track = tracks[stream, label]
                if track.open != (track.expires >= now):
                    track.open = not track.open
                    decision = out[count]
                    decision.stream, decision.label = stream, first_label + label
                    decision.is_end = not track.open
                    decision.onset, decision.offset = track.onset, track.offset
                    decision.decided, decision.confidence = now, 1.0
                    count += 1
    return out[:count]


def _windows(pattern: Pattern, frames_per_s: float) -> tuple[list[tuple[int, int, int]], int, int]:
    """Return (youngest age, oldest age, kind) for each window, and the group's own ages."""
    on, off = pattern.on_s * frames_per_s, pattern.off_s * frames_per_s
    period = on + off
    spans = []
    for index in range(pattern.count):
        # Each part of a beep must sound, or a shorter beep would pass.
        beep = index * period
        edges = beep + on * np.linspace(0.15, 0.85, 4 if on >= 20 else 3)
        spans += [(begin, end, _BEEP) for begin, end in pairwise(edges)]
        spans.append((beep + on + 0.35 * off, beep + on + 0.85 * off, _GAP))
    # Silence in the pause before the group, and where one more beep would fall after it.
    pause = 0.65 * pattern.min_pause_s * frames_per_s
    edges = np.linspace(-pause, -0.3 * off, int(np.clip(pause / on, 5, 14)))
    spans += [(begin, end, _BEFORE) for begin, end in pairwise(edges)]
    spans.append((pattern.count * period + 0.2 * on, pattern.count * period + 0.8 * on, _AFTER))
    now = spans[-1][1]
    ages = [
        (round(now - end), max(round(now - begin), round(now - end) + 1), kind)
        for begin, end, kind in spans
    ]
    return ages, round(now), round(now - pattern.count * period + off)


class PatternMatcher:
    """Each pattern's label is one of labels, which decisions number from first_label."""

    def __init__(
        self,
        patterns: Sequence[Pattern],
        labels: Sequence[str],
        first_label: int,
        spec: FeatureSpec,
        step_frames: int,
        n_streams: int = 1,
    ) -> None:
        rate_hz, centres_hz = spec.frame_rate_hz, spec.band_edges_hz()[1:-1]
        usable = np.arange(_REACH, spec.n_bands - _REACH)
        pitches = [
            usable[(p.low_hz <= centres_hz[usable]) & (centres_hz[usable] <= p.high_hz)]
            for p in patterns
        ]
        bands = np.unique(
            np.concatenate([usable[:0], *pitches])[:, None] + np.arange(-_REACH, _REACH + 1)
        )
        templates, rules = [], []
        windows: list[tuple[int, int, int]] = []
        for (index, pattern), tempo in product(enumerate(patterns), _TEMPOS):
            ages, onset_age, offset_age = _windows(pattern, rate_hz * tempo)
            span = len(windows), len(windows) + len(ages)
            templates += [
                (index, i, *span, onset_age, offset_age)
                for i in np.searchsorted(bands, pitches[index])
            ]
            windows += ages
        for p in patterns:
            # One group in a row may be drowned out without ending the event.
            patience_s = 2 * (p.max_pause_s + p.count * (p.on_s + p.off_s) - p.off_s) + 0.5
            times_s = p.min_pause_s, p.max_pause_s, patience_s
            rules.append((labels.index(p.label), *(round(time_s * rate_hz) for time_s in times_s)))
        tables = (
            bands,
            np.array(templates, _TEMPLATE),
            np.array(windows, np.int64).reshape(-1, 3),
            np.array(rules, _RULE),
            first_label,
            step_frames,
        )
        self._patterns = list(patterns)
        self._labels = list(labels)
        self._first_label, self._clock = first_label, np.zeros(1, np.int64)
        self._sums = np.zeros(
            (n_streams, 1 << max((w[1] for w in windows), default=0).bit_length(), bands.size, 2)
        )
        self._groups = np.empty((n_streams, len(patterns), bands.size), _GROUP)
        self._tracks = np.empty((n_streams, len(labels)), _TRACK)
        self.state = *tables, self._clock, self._sums, self._groups, self._tracks
        self.reset()

    def reset(self) -> None:
        self._sums.fill(0)
        self._groups[:] = LONG_AGO
        self._tracks[:] = 0
        self._clock[0] = 0

    def take_over(self, old: "PatternMatcher") -> None:
        """Go on from where old is, with the open events of the labels that both match."""
        self._clock[0] = old._clock[0]
        if self._patterns == old._patterns:
            self._sums[:] = old._sums
            self._groups[:] = old._groups
        for label in {pattern.label for pattern in self._patterns} & set(old._labels):
            self._tracks[:, self._labels.index(label)] = old._tracks[:, old._labels.index(label)]

    def push(self, power: np.ndarray) -> np.ndarray:
        """Take whole steps of band power, and return DECISION records."""
        return advance_patterns(self.state, power)

    def flush(self) -> np.ndarray:
        """End every open event at its latest group, and reset."""
        ends = [
            (
                stream,
                self._first_label + label,
                True,
                track["onset"],
                track["offset"],
                self._clock[0],
                1.0,
            )
            for (stream, label), track in np.ndenumerate(self._tracks)
            if track["open"]
        ]
        self.reset()
        return np.array(ends, DECISION)
