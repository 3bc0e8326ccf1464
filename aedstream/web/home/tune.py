"""The process that tunes a source for the page. It reads live audio, and prints a Proposal."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec
import numpy as np

from ...detector.options import DetectionOptions
from ...errors import AedstreamError
from ...model.file import load_model
from ...sources.resample import Resampler
from ...training.home.tune import DEFAULT_FALSE_ALARMS_PER_DAY
from ...training.home.tune.candidates import Candidates
from ...training.home.tune.choice import choose
from ...training.home.tune.outcome import Change, outcome_of
from ...training.home.tune.recordings import read_recordings
from ...training.home.tune.sensitivities import (
    as_sensitivities,
    within_reach,
    without_needless_changes,
)
from ...training.home.tune.tally import Tally
from .jobs import RefusalError, print_result
from .proposals import PIECE_HEADER, LabelChange, Proposal, Task

_DAY_S = 24 * 3600


class _Piece(NamedTuple):
    stretch: int
    rate_hz: int
    samples: np.ndarray


def _read_pieces(stream: BinaryIO) -> Iterator[_Piece]:
    while header := stream.read(PIECE_HEADER.size):
        stretch, rate_hz, n_bytes = PIECE_HEADER.unpack(header)
        yield _Piece(stretch, rate_hz, np.frombuffer(bytearray(stream.read(n_bytes)), np.float32))


def _resampled(pieces: Iterable[_Piece], resampler: Resampler) -> Iterator[np.ndarray]:
    for piece in pieces:
        yield resampler.push(piece.samples)
    yield resampler.flush()


def _add_corrections(tally: Tally, store: Path, labels: tuple[str, ...]) -> None:
    """They only refine the result, so one that is damaged or deleted must not lose it."""
    with suppress(AedstreamError):
        for recording in read_recordings([store], labels):
            with suppress(AedstreamError):
                tally.add(recording, lambda _: None)


def propose(
    candidates: Candidates,
    tally: Tally,
    present: DetectionOptions,
    wanted_per_day: float = DEFAULT_FALSE_ALARMS_PER_DAY,
) -> Proposal:
    wanted = choose(candidates, tally, wanted_per_day)
    reachable = within_reach(candidates, wanted)
    chosen = without_needless_changes(candidates, tally, present, reachable)
    outcome = outcome_of(candidates, tally, chosen, wanted_per_day)
    sensitivities = as_sensitivities(candidates, chosen)
    present_thresholds = present.thresholds(candidates.model)

    changes = []
    for each in outcome.labels:
        if not each.threshold:
            continue
        index = candidates.model.labels.index(each.label)
        from_present = replace(
            each, threshold=Change(present_thresholds[index], each.threshold.after)
        )
        change = LabelChange(
            label=each.label,
            sensitivity=sensitivities.get(each.label),
            usual_recall_ratio=from_present.usual_recall_ratio,
            is_at_limit=bool(reachable[index] < wanted[index]),
            n_false=(round(each.n_false.before), round(each.n_false.after)),
            n_examples=each.n_true,
            n_found=(round(each.n_found.before), round(each.n_found.after)),
        )
        changes.append(change)
    raised = [*outcome.raised_and_kept, *outcome.raised_though_tuned]
    tunable = np.compress(candidates.tunable, candidates.model.labels)
    return Proposal(
        changes=changes,
        heard_s=tally.ordinary_s,
        needed_s=outcome.needed_days * _DAY_S,
        wanted_per_day=wanted_per_day,
        n_false=(round(outcome.n_false.before), round(outcome.n_false.after)),
        is_met=outcome.is_met,
        raised_and_kept=[label for label in raised if label not in tunable],
        raised_though_tuned=[label for label in raised if label in tunable],
    )


def listen(task: Task, stream: BinaryIO) -> Proposal:
    model = load_model(task.model)
    try:
        candidates = Candidates(model, task.labels)
    except AedstreamError:
        raise RefusalError(
            "This source listens for nothing that can be tuned. "
            "Warnings and everyday sounds such as speech stay as they are."
        ) from None
    present = DetectionOptions(task.labels, task.sensitivity, task.merge_gap_s)
    tally = Tally(candidates, present)
    for (_, rate_hz), pieces in groupby(_read_pieces(stream), key=lambda x: (x.stretch, x.rate_hz)):
        resampler = Resampler(rate_hz, model.features.sample_rate_hz)
        tally.add_live(task.source, _resampled(pieces, resampler))
    if not tally.days:
        raise RefusalError("Nothing was heard in that time, so there is nothing to propose.")
    _add_corrections(tally, Path(task.store), model.all_labels)
    return propose(candidates, tally, present)


if __name__ == "__main__":
    print_result(lambda: listen(msgspec.json.decode(sys.argv[1], type=Task), sys.stdin.buffer))
