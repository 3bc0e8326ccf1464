"""Scores templates against the peak map.

At every step a sound may have begun: that is a *candidate*. As each part of the template falls due,
the candidate's *coverage* of it is measured, at every shift of pitch. Its score is the harmonic
mean of those, so that one missing note counts for more than several faint ones, times the trust
that so much of the template deserves. A candidate is dropped once it cannot reach the threshold.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...kernels.cache import inline_kernel, kernel
from ...kernels.simd import LANES, load, multiply_add, splat, store
from ...model.templates import CELL, HEAD_STEPS, MAP_STEPS, MAX_SHIFT, N_COLUMNS, PART, Template
from .peaks import draw

# They fit in one vector on every processor.
_N_SHIFTS = 2 * MAX_SHIFT + 1
# A vector may be read from the last column.
_ROW_SIZE = N_COLUMNS + LANES
# Added to each coverage, so that a note which speech has masked is costly but not fatal.
_LENIENCE = 0.2
# A note that is covered less than this was not heard, so it is no moment for a decision.
_HEARD_COVERAGE = 0.2
_TEMPLATE = np.dtype(
    [
        ("first_part", np.int64),
        ("end_part", np.int64),
        ("weight", np.float64),  # of all its parts
        ("best_score", np.float64),
    ]
)
_CANDIDATE = np.dtype(
    [
        ("is_alive", np.bool_),
        ("costs", np.float32, _N_SHIFTS),  # the sum of weight / coverage, at each shift
    ]
)
# The best candidate that a step has decided on, if score is not 0.
MATCH = np.dtype(
    [
        ("score", np.float64),
        ("first_step", np.int64),
        ("shift", np.int64),  # in bands
        # The latest candidate that is good so far, and the step at which its next note ends.
        ("promising_step", np.int64),
        ("due_step", np.int64),
    ]
)


class MatchState(NamedTuple):
    """templates, parts and cells hold all templates end to end. first_cells is by part.

    peak_map (stream, MAP_STEPS, column) and candidates (stream, template, HEAD_STEPS) are carried
    forward, each by step modulo its length.
    """

    templates: np.ndarray
    parts: np.ndarray
    first_cells: np.ndarray
    cells: np.ndarray
    peak_map: np.ndarray
    candidates: np.ndarray


def new_match_state(templates: Sequence[Template], n_streams: int) -> MatchState:
    rows = []
    first_part = 0
    for template in templates:
        end_part = first_part + template.parts.size
        rows.append((first_part, end_part, template.parts["weight"].sum(), template.best_score))
        first_part = end_part
    parts = np.concatenate([np.empty(0, PART), *(each.parts for each in templates)])
    return MatchState(
        templates=np.array(rows, _TEMPLATE),
        parts=parts,
        first_cells=np.cumsum(parts["n_cells"], dtype=np.int64) - parts["n_cells"],
        cells=np.concatenate([np.empty(0, CELL), *(each.cells for each in templates)]),
        peak_map=np.zeros((n_streams, MAP_STEPS, _ROW_SIZE), np.float32),
        candidates=np.zeros((n_streams, len(templates), HEAD_STEPS), _CANDIDATE),
    )


@inline_kernel
def _restart(candidate: Any) -> None:
    candidate.is_alive = True
    for shift in range(_N_SHIFTS):
        candidate.costs[shift] = 0


@inline_kernel
def _mean_coverage(weight: float, cost: float) -> float:
    return weight / cost - _LENIENCE


@kernel
def match_templates(
    state: MatchState, stream: int, step: int, thresholds: np.ndarray, matches: np.ndarray
) -> None:
    """Overwrite matches (template,) with what step decides. Its row must have been drawn."""
    parts = state.parts
    cells = state.cells
    peak_map = state.peak_map[stream]
    coverage = np.empty(LANES, np.float32)
    for number in range(state.templates.size):
        template = state.templates[number]
        match = matches[number]
        match.score = 0
        match.due_step = 0
        _restart(state.candidates[stream, number, step % HEAD_STEPS])

        weight = 0.0
        for index in range(template.first_part, template.end_part):
            part = parts[index]
            weight += part.weight
            first_step = step - part.last_step
            candidate = state.candidates[stream, number, first_step % HEAD_STEPS]
            if first_step < 0 or not candidate.is_alive:
                continue
            total = splat(0.0)
            for c in range(state.first_cells[index], state.first_cells[index] + part.n_cells):
                cell = cells[c]
                row = (first_step + cell.step) & (MAP_STEPS - 1)
                values = load(peak_map, row * _ROW_SIZE + cell.column - MAX_SHIFT)
                total = multiply_add(values, splat(cell.weight), total)
            store(coverage, 0, total)
            shift = _add_costs(candidate, coverage, part.weight)
            cost = candidate.costs[shift]

            least_cost = cost + (template.weight - weight) / (1 + _LENIENCE)
            most = template.best_score * _mean_coverage(template.weight, least_cost)
            candidate.is_alive = most >= thresholds[number]
            if coverage[shift] < _HEARD_COVERAGE:
                continue
            mean = _mean_coverage(weight, cost)
            score = part.trust * mean
            if score >= thresholds[number] and score > match.score:
                match.score = score
                match.first_step = first_step
                match.shift = shift - MAX_SHIFT
            is_promising = template.best_score * mean >= thresholds[number]
            if is_promising and index + 1 < template.end_part:
                due_step = first_step + parts[index + 1].last_step
                if due_step > match.due_step:
                    match.promising_step = first_step
                    match.due_step = due_step


@inline_kernel
def _add_costs(candidate: Any, coverage: np.ndarray, weight: float) -> int:
    """Return the index of the shift that has cost least so far."""
    best = 0
    for shift in range(_N_SHIFTS):
        candidate.costs[shift] += weight / (min(max(coverage[shift], 0.0), 1.0) + _LENIENCE)
        if candidate.costs[shift] < candidate.costs[best]:
            best = shift
    return best


@kernel
def resume_matching(state: MatchState, stream: int, step: int) -> None:
    """Go on after skipped steps as if they had no peaks. A sound may have begun faintly in them."""
    state.peak_map[stream] = 0
    for number, template in enumerate(state.templates):
        first_due = state.parts[template.first_part].last_step
        for age in range(HEAD_STEPS):
            candidate = state.candidates[stream, number, (step - age) % HEAD_STEPS]
            _restart(candidate)
            candidate.is_alive = age <= first_due


@kernel
def _scan(
    state: MatchState, peaks: np.ndarray, counts: np.ndarray, thresholds: np.ndarray
) -> np.ndarray:
    matches = np.zeros((len(peaks), thresholds.size), MATCH)
    for step in range(len(peaks)):
        draw(peaks[step, : counts[step]], state.peak_map[0, step % MAP_STEPS])
        match_templates(state, 0, step, thresholds, matches[step])
    return matches


def scores_in(
    templates: Sequence[Template], peaks: np.ndarray, counts: np.ndarray, least_score: float
) -> np.ndarray:
    """(step, template) for a recording's peaks, with 0 for any score under least_score."""
    thresholds = np.full(len(templates), least_score)
    return _scan(new_match_state(templates, 1), peaks, counts, thresholds)["score"]
