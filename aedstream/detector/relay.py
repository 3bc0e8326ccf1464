"""Runs a chain on long blocks, with threads that hand each piece on from stage to stage."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ..kernels.cache import say_if_compiling
from ..read_ahead import read_ahead
from .builder import Chain
from .steps import StepQueue, take_steps

# A block goes through in pieces of this many steps, which bounds the memory.
PIECE_STEPS = 256
# A thread goes as far as each of these stages, and the caller's does the rest.
_HAND_OVER_AFTER = ("nets", "forests")
_PIECES_AHEAD = 3


class Piece(NamedTuple):
    """samples are as given, and steps are the whole steps that they complete.

    outputs has those of the stages that have run, by name. Reading later runs the others.
    """

    samples: np.ndarray
    steps: np.ndarray
    outputs: dict[str, Any]
    later: Iterator[tuple[str, Any]]


def _cut(chain: Chain, queue: StepQueue, blocks: Iterable[np.ndarray]) -> Iterator[Piece]:
    piece_samples = PIECE_STEPS * queue.waiting.shape[1]
    for block in blocks:
        for start in range(0, block.shape[1], piece_samples):
            samples = np.ascontiguousarray(block[:, start : start + piece_samples], np.float32)
            steps = take_steps(queue, samples)
            yield Piece(samples, steps, {}, chain.run(steps) if steps.size else iter(()))


def _run_as_far_as(last_stage: str, pieces: Iterable[Piece]) -> Iterator[Piece]:
    for piece in pieces:
        for name, output in piece.later:
            piece.outputs[name] = output
            if name == last_stage:
                break
        yield piece


def _run_to_the_end(pieces: Iterable[Piece]) -> Iterator[Piece]:
    for piece in pieces:
        piece.outputs.update(piece.later)
        yield piece


def run_pieces(
    chain: Chain, queue: StepQueue, blocks: Iterable[np.ndarray], *, on_threads: bool
) -> Generator[Piece, None, None]:
    """Yield each piece of blocks, (n_streams, n_samples), once every stage has run on it."""
    say_if_compiling(take_steps)
    pieces = _cut(chain, queue, blocks)
    # The first piece may have to compile the kernels, and Ctrl-C can stop that only on this thread.
    yield from _run_to_the_end(islice(pieces, 1))
    with ExitStack() as threads:
        if on_threads:
            for stage in _HAND_OVER_AFTER:
                ahead = read_ahead(_run_as_far_as(stage, pieces), _PIECES_AHEAD)
                pieces = threads.enter_context(closing(ahead))
        yield from _run_to_the_end(pieces)
