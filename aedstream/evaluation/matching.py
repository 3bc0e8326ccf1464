"""Finds which spans of a reference and of an estimate belong together."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from ..labels.spans import Span


class Match(NamedTuple):
    reference: Span
    estimate: Span


def _within_collar(onsets_s: Sequence[float], onset_s: float, collar_s: float) -> list[int]:
    """The indices of the sorted onsets_s that are at most collar_s from onset_s."""
    # Searching twice as wide leaves the borderline cases to the subtraction, however it rounds.
    first = bisect_right(onsets_s, onset_s - 2 * collar_s)
    stop = bisect_right(onsets_s, onset_s + 2 * collar_s)
    return [index for index in range(first, stop) if abs(onsets_s[index] - onset_s) <= collar_s]


def _offsets_agree(truth: Span, guess: Span, collar_s: float) -> bool:
    half_length_s = (truth.offset_s - truth.onset_s) / 2
    return abs(guess.offset_s - truth.offset_s) <= max(collar_s, half_length_s)


def match(
    reference: Sequence[Span], estimate: Sequence[Span], collar_s: float, *, offsets: bool = False
) -> list[Match]:
    """Pair as many spans of one label as can be, with onsets at most collar_s apart.

    With offsets, those must agree too, within collar_s or half the true length.
    """
    guesses = sorted(estimate, key=lambda span: span.onset_s)
    onsets_s = [guess.onset_s for guess in guesses]
    # A sparse matrix (true span, guess) of the pairs that are allowed.
    columns = []
    row_ends = [0]
    for truth in reference:
        for index in _within_collar(onsets_s, truth.onset_s, collar_s):
            if not offsets or _offsets_agree(truth, guesses[index], collar_s):
                columns.append(index)
        row_ends.append(len(columns))
    if not columns:
        return []
    # SciPy before 1.15 matches only graphs with 32-bit indices.
    graph = csr_array(
        (np.ones(len(columns)), np.array(columns, np.int32), np.array(row_ends, np.int32)),
        shape=(len(reference), len(guesses)),
    )
    partners = maximum_bipartite_matching(graph, perm_type="column")
    return [
        Match(truth, guesses[partner])
        for truth, partner in zip(reference, partners, strict=True)
        if partner >= 0
    ]


def count_substitutions(missed: Sequence[Span], inserted: Sequence[Span], collar_s: float) -> int:
    """Each miss, in turn, takes the earliest free insertion at its onset, whatever its label."""
    onsets_s = sorted(guess.onset_s for guess in inserted)
    taken = set()
    for truth in missed:
        for index in _within_collar(onsets_s, truth.onset_s, collar_s):
            if index not in taken:
                taken.add(index)
                break
    return len(taken)


def _later_to_end(first: Span, second: Span) -> Span:
    return second if second.offset_s > first.offset_s else first


class OverlapIndex:
    """Finds which of many spans shares time with another: the one that reaches farthest into it."""

    def __init__(self, spans: Sequence[Span]) -> None:
        ordered = sorted(spans, key=lambda span: span.onset_s)
        self._onsets_s = [span.onset_s for span in ordered]
        # Of each span and those that begin before it, the one that ends last.
        self._last_to_end = list(accumulate(ordered, _later_to_end))

    def label_over(self, span: Span) -> str:
        """The label of the span that overlaps this one, or "" if none does."""
        n_begun = bisect_left(self._onsets_s, span.offset_s)
        if not n_begun:
            return ""
        other = self._last_to_end[n_begun - 1]
        return other.label if other.offset_s > span.onset_s else ""
