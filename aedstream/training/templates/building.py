"""Makes a template from one take."""

from itertools import pairwise

import numpy as np

from ...detector.templates.peaks import draw
from ...model.templates import (
    CELL,
    HEAD_STEPS,
    N_BANDS,
    N_COLUMNS,
    PART,
    STEP_SAMPLES,
    Template,
    TemplateSpec,
)
from .partials import RANGE_DB, SAME_PARTIAL_BANDS, without_voices
from .takes import Take

# Chosen with benchmarks/templates.py, as were the other constants here.
THRESHOLD = 0.37
# How many of each step's loudest partials recognise a sound, and how many follow it.
_HEAD_PARTIALS = 8
_OUTLINE_PARTIALS = 3
# A partial's weight is its level, as a share of the range, to this power.
_LEVEL_EXPONENT = 1.5
# It halves this many steps after the attack, since a tone that rings on says little that is new.
_FADE_STEPS = 4
# A rise begins to count as an attack at the first of these, and counts in full at the second.
_ATTACK_DB = (6, 12)
# A tone only rings on where the take itself has no more of an attack than this.
_MAX_CALM_ATTACK = 0.05
# A note ends at the next attack, if that is at least this heavy and twice the step's before it.
_MIN_ATTACK_WEIGHT = 0.3
_MIN_NOTE_STEPS = 4
_MAX_NOTE_STEPS = 10
# A part that the take itself covers less than this is not scaled up any further.
_LEAST_OWN_COVERAGE = 0.15
# No decision comes before 0.7 s and one and a half notes, so that a chime which only begins alike
# is told apart. A sound with less than that is decided when this share of it is over.
_MIN_DECISION_STEPS = 18
_MIN_DECISION_NOTES = 1.5
_NEARLY_ALL = 0.9
# Chance matches few pitches and few notes more easily. Trust grows as the fourth root of the number
# of pitches, up to this many, and is halved for a sound of this many notes.
_AMPLE_PITCHES = 6
_PITCH_EXPONENT = 0.25
_HALF_TRUST_NOTES = 0.5
# Bands this close count as one pitch.
_PITCH_BANDS = 7
# The sound is taken to begin at most this long before its first tone.
_MAX_LEAD_FRAMES = 8
# Shorter than this, a tone is a click.
_MIN_STEPS = 4


def build_template(take: Take, label: str) -> Template | None:
    """None if the take has too few tones to be recognised by."""
    partials = without_voices(take)
    if np.unique(partials["step"]).size < _MIN_STEPS:
        return None
    first_step = int(partials["step"][0])
    partials["step"] -= first_step
    own_map = _peak_map(take)[first_step:]
    cells, parts = _divide(_weigh(partials[partials["step"] < HEAD_STEPS]), own_map)

    first_frame = first_step * STEP_SAMPLES // take.hop_samples
    spec = TemplateSpec(
        label=label,
        threshold=THRESHOLD,
        onset_frame=max(take.onset_frame - first_frame, -_MAX_LEAD_FRAMES),
        offset_frame=take.offset_frame - first_frame,
    )
    template = Template(spec, cells, parts, _outline(partials, own_map))
    return template if template.best_score > THRESHOLD else None


def _peak_map(take: Take) -> np.ndarray:
    """(step, column)"""
    peaks, counts = take.peaks
    peak_map = np.empty((len(counts), N_COLUMNS), np.float32)
    for step, count in enumerate(counts):
        draw(peaks[step, :count], peak_map[step])
    return peak_map


def _loudest(partials: np.ndarray, step: int, count: int) -> np.ndarray:
    first, end = np.searchsorted(partials["step"], [step, step + 1])
    in_step = partials[first:end]
    return in_step[np.argsort(-in_step["level_db"])[:count]]


def _level_weight(level_db: float, top_db: float) -> float:
    return (1 + (level_db - top_db) / RANGE_DB) ** _LEVEL_EXPONENT


def _weigh(partials: np.ndarray) -> np.ndarray:
    """Return CELLs in order of step: each partial as a tone and, if it has risen, as an attack."""
    top_db = partials["level_db"].max()
    attack_steps = np.zeros(N_BANDS)
    cells = []
    for step in range(partials["step"][-1] + 1):
        for partial in _loudest(partials, step, _HEAD_PARTIALS):
            band = round(partial["band"])
            weight = _level_weight(partial["level_db"], top_db)
            attack = np.interp(partial["rise_db"], _ATTACK_DB, (0, 1))
            if attack > 0.5:
                attack_steps[band - SAME_PARTIAL_BANDS : band + SAME_PARTIAL_BANDS + 1] = step
            age = step - attack_steps[band]
            cells.append((step, band, weight / (1 + age / _FADE_STEPS)))
            if attack:
                cells.append((step, N_BANDS + band, weight * attack))
    return np.array(cells, CELL)


def _note_edges(cells: np.ndarray) -> list[int]:
    """The step at which each note begins, and then the one past the last."""
    is_attack = cells["column"] >= N_BANDS
    attacks = np.bincount(cells["step"], cells["weight"] * is_attack)
    edges = [0]
    for step in range(1, attacks.size - _MIN_NOTE_STEPS + 2):
        n_steps = step - edges[-1]
        is_struck = attacks[step] > max(_MIN_ATTACK_WEIGHT, 2 * attacks[step - 1])
        if n_steps >= _MAX_NOTE_STEPS or (is_struck and n_steps >= _MIN_NOTE_STEPS):
            edges.append(step)
    return [*edges, attacks.size]


def _n_pitches(cells: np.ndarray) -> float:
    """The effective number: one over the chance that two cells, drawn by weight, share a pitch."""
    weights = np.bincount(cells["column"] % N_BANDS, cells["weight"], N_BANDS)
    shares = weights / weights.sum()
    return 1 / float(shares @ np.convolve(shares, np.ones(_PITCH_BANDS), "same"))


def _trust(cells: np.ndarray, n_notes: float) -> float:
    variety = min(1, _n_pitches(cells) / _AMPLE_PITCHES) ** _PITCH_EXPONENT
    return variety * n_notes / (n_notes + _HALF_TRUST_NOTES)


def _scaled(cells: np.ndarray, own_map: np.ndarray) -> np.ndarray:
    """With weights by which the take's own peak map covers them exactly."""
    scaled = cells.copy()
    scaled["weight"] /= cells["weight"].sum()
    own_coverage = scaled["weight"] @ own_map[cells["step"], cells["column"]]
    scaled["weight"] /= max(own_coverage, _LEAST_OWN_COVERAGE)
    return scaled


def _against_attacks(tones: np.ndarray, cells: np.ndarray, own_map: np.ndarray) -> np.ndarray:
    """CELLs that cancel each tone which should only ring on, if it is struck or wavers instead."""
    against = tones.copy()
    against["column"] += N_BANDS
    against["weight"] *= -1
    attacks = cells[cells["column"] >= N_BANDS]
    # (tone, attack). The steps of another playing are cut up to half a step earlier or later.
    is_near = np.abs(against["step"][:, None] - attacks["step"]) <= 1
    is_near &= np.abs(against["column"][:, None] - attacks["column"]) <= _PITCH_BANDS // 2
    is_calm = own_map[against["step"], against["column"]] <= _MAX_CALM_ATTACK
    return against[is_calm & ~is_near.any(axis=1)]


def _divide(cells: np.ndarray, own_map: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a template's cells and parts: each note's attacks, if any, and then its tones."""
    steps = cells["step"]
    notes = [cells[(first <= steps) & (steps < end)] for first, end in pairwise(_note_edges(cells))]
    notes = [note for note in notes if note.size]
    # Weights are counted in notes as heavy as the heaviest.
    heaviest = max(note["weight"].sum() for note in notes)
    least_notes = min(_MIN_DECISION_NOTES, _NEARLY_ALL * cells["weight"].sum() / heaviest)
    least_steps = min(_MIN_DECISION_STEPS, steps[-1] + 1)

    part_cells = []
    parts = []
    for note in notes:
        last_step = note["step"][-1]
        so_far = cells[steps <= last_step]
        n_notes = so_far["weight"].sum() / heaviest
        can_decide = n_notes >= least_notes and last_step + 1 >= least_steps
        trust = _trust(so_far, n_notes) if can_decide else 0
        is_attack = note["column"] >= N_BANDS
        weights = np.bincount(is_attack, note["weight"] / heaviest, 2).clip(max=1)
        if is_attack.any():
            attacks = _scaled(note[is_attack], own_map)
            part_cells.append(attacks)
            parts.append((attacks.size, last_step, weights[1], 0.0))
        tones = _scaled(note[~is_attack], own_map)
        tones = np.concatenate([tones, _against_attacks(tones, cells, own_map)])
        part_cells.append(tones)
        parts.append((tones.size, last_step, weights[0], trust))
    return np.concatenate(part_cells), np.array(parts, PART)


def _outline(partials: np.ndarray, own_map: np.ndarray) -> np.ndarray:
    """(step, n) CELLs. Those that a step has no partial for weigh nothing."""
    top_db = partials["level_db"].max()
    outline = np.zeros((partials["step"][-1] + 1, _OUTLINE_PARTIALS), CELL)
    outline["step"] = np.arange(len(outline))[:, None]
    outline["column"] = N_BANDS // 2
    for step in np.unique(partials["step"]):
        loudest = _loudest(partials, step, _OUTLINE_PARTIALS)
        cells = outline[step, : loudest.size]
        cells["column"] = np.round(loudest["band"])
        cells["weight"] = [_level_weight(level_db, top_db) for level_db in loudest["level_db"]]
        cells[:] = _scaled(cells, own_map)
    return outline
