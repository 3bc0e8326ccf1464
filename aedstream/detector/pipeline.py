"""Runs a model's whole chain on any amount of audio: samples at its rate in, decisions out."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from typing import Any, cast

import numpy as np

from ..backends import DEFAULT_BACKENDS, Backends
from ..kernels.numba_net import LONG_BLOCK_STEPS
from ..model.forests import ForestScores
from ..model.model import Model
from .builder import build
from .context import Context
from .curves import Tap
from .decoder import Decoder
from .fused import FusedChain, can_fuse, push_fused
from .options import DEFAULT_OPTIONS, DetectionOptions
from .relay import PIECE_STEPS, run_pieces
from .stage import NO_DECISIONS, DecidingStage, in_order
from .steps import flush_padding, new_queue, take_steps

# A recording ends in a short block and the resampler's tail, which are not worth another kernel.
_SHORT_BLOCKS_AT_END = 2
_PIECES_WORTH_THREADS = 3
_Decided = Generator[tuple[np.ndarray, np.ndarray], None, None]
Watcher = Callable[[np.ndarray, ForestScores], None]


class Pipeline:
    """Runs streams in lockstep. Decisions count frames since the last flush.

    watcher, if set, is shown each block of whole steps, and its scores, once they are decided.
    tap, if set, is given every stage's output, from the start of a stream to its flush.
    """

    def __init__(
        self,
        model: Model,
        options: DetectionOptions = DEFAULT_OPTIONS,
        *,
        n_streams: int = 1,
        backends: Backends = DEFAULT_BACKENDS,
    ) -> None:
        self.labels = options.chosen_labels(model)
        self.watcher: Watcher | None = None
        self.tap: Tap | None = None
        self._model = model
        self._backends = backends
        self._n_streams = n_streams
        self._step_samples = model.step_samples
        self._queue = new_queue(model.step_samples, n_streams)
        self._chain = build(model, options, n_streams=n_streams, backends=backends)
        self.decoder = cast(Decoder[Any], self._chain.stages["decoder"])
        self._can_fuse = n_streams == 1 and can_fuse(self._chain)
        self._fused: FusedChain | None = None
        # How many more short blocks go unfused.
        self._n_to_go_unfused = 0

    @property
    def samples_wanted(self) -> int:
        """Holding fewer than this back delays no class's start."""
        if self._fused:
            return self._fused.samples_wanted
        n_steps = 1 + self.decoder.spare_steps
        return n_steps * self._step_samples - self._queue.n_waiting.item()

    @property
    def open_labels(self) -> set[str]:
        """Those with an event that has started and not ended, in any stream."""
        return {self._model.all_labels[label] for _, label in self._chain.open_events()}

    def push(self, samples: np.ndarray) -> np.ndarray:
        """Take any amount of (n_streams, n_samples), and return DECISION records."""
        if len(samples) != self._n_streams:
            raise ValueError(f"expected {self._n_streams} streams, got {len(samples)}")
        if samples.shape[1] >= LONG_BLOCK_STEPS * self._step_samples:
            self._n_to_go_unfused = _SHORT_BLOCKS_AT_END
        elif self._n_to_go_unfused:
            self._n_to_go_unfused -= 1
        elif self._can_fuse:
            return self._push_fused(samples, self.watcher)
        return self._push_unfused(samples, self.watcher)

    def fuse(self) -> FusedChain | None:
        """Get ready for live audio, loading its kernel, if these kinds of stage have one."""
        if self._fused is None and self._can_fuse:
            self._fused = FusedChain(self._queue, self._chain)
        return self._fused

    def warm_up_unfused(self) -> None:
        """Load the stages' own kernels. Call it before any samples."""
        self._fused = None
        self.flush()

    def _push_fused(self, samples: np.ndarray, watcher: Watcher | None) -> np.ndarray:
        fused = self.fuse()
        assert fused
        push_fused([fused], [samples[0]])
        return self._fused_decisions(fused, watcher)

    def _fused_decisions(self, fused: FusedChain, watcher: Watcher | None) -> np.ndarray:
        if fused.has_decisions or watcher or self.tap:
            outputs = fused.take_outputs()
            if outputs:
                return self._decide_and_show(outputs["samples"], outputs, watcher)
        return NO_DECISIONS

    def push_each(self, blocks: Iterable[np.ndarray], *, on_threads: bool) -> _Decided:
        """Yield blocks (n_streams, n_samples) in pieces, each with the decisions that it led to."""
        self._n_to_go_unfused = _SHORT_BLOCKS_AT_END
        return self._decide_each(blocks, self.watcher, on_threads)

    def _push_unfused(self, samples: np.ndarray, watcher: Watcher | None) -> np.ndarray:
        is_long = samples.shape[1] > _PIECES_WORTH_THREADS * PIECE_STEPS * self._step_samples
        pieces = self._decide_each([samples], watcher, on_threads=is_long)
        return in_order([decisions for _, decisions in pieces])

    def _decide_each(
        self, blocks: Iterable[np.ndarray], watcher: Watcher | None, on_threads: bool
    ) -> _Decided:
        self._fused = None
        with closing(run_pieces(self._chain, self._queue, blocks, on_threads=on_threads)) as pieces:
            for piece in pieces:
                decisions = NO_DECISIONS
                if piece.outputs:
                    decisions = self._decide_and_show(piece.steps, piece.outputs, watcher)
                yield piece.samples, decisions

    def _decide_and_show(
        self, steps: np.ndarray, outputs: dict[str, Any], watcher: Watcher | None
    ) -> np.ndarray:
        decisions = self._chain.decisions_in(outputs)
        if watcher:
            watcher(steps, outputs["context"])
        if self.tap:
            self.tap.push(outputs)
        return decisions

    def flush(self) -> np.ndarray:
        """Decide what is left and reset. The decisions' times may lie past the last sample."""
        if self.tap:
            self.tap.end_stream(self._queue.n_waiting.item())
        # The padding is no part of the stream, so a watcher is not shown it.
        padding = flush_padding(self._model, self._queue.last)
        push = self._push_fused if self._fused else self._push_unfused
        last_decisions = push(padding, watcher=None)
        ends = self._chain.flush(self.tap.flush if self.tap else None)
        self._reset_input()
        return in_order([last_decisions, ends])

    def reset(self) -> None:
        """Begin another stream, and decide no more of this one."""
        self._reset_input()
        self._chain.reset()
        if self.tap:
            self.tap.reset()

    def _reset_input(self) -> None:
        self._fused = None
        self._n_to_go_unfused = 0
        self._queue = new_queue(self._step_samples, self._n_streams)

    def can_continue(self, old: "Pipeline") -> bool:
        """Whether old's frames, steps and votes mean the same here."""
        return (
            self._model.features == old._model.features
            and self._step_samples == old._step_samples
            and self._model.decoder.kind == old._model.decoder.kind
            and self._model.decoder.timing() == old._model.decoder.timing()
        )

    def take_over(self, old: "Pipeline", recent: np.ndarray) -> None:
        """Go on from where old is, which is then fit only to be flushed.

        Another model's nets fill their context from recent, the last samples that old was given.
        """
        stages = self._chain.stages
        old_stages = old._chain.stages
        same_backend = type(self._backends.nets) is type(old._backends.nets)
        if self._model.frontend is old._model.frontend and same_backend:
            exchanged = {"spectrum", "features", "nets"}
        else:
            exchanged = {"spectrum", "features"}
            self._fill_nets(recent)
        for name in exchanged & stages.keys():
            stages[name], old_stages[name] = old_stages[name], stages[name]
        cast(Context, stages["context"]).take_over(cast(Context, old_stages["context"]))
        for array, old_array in zip(self._queue, old._queue, strict=True):
            array[:] = old_array

        labels = {
            self._model.all_labels.index(label): old._model.all_labels.index(label)
            for label in self.labels
            if label in old._model.all_labels
        }
        for name, stage in stages.items():
            if isinstance(stage, DecidingStage):
                stage.take_over(old_stages[name], labels)
        self._chain.merger.take_over(old._chain.merger, labels, self._chain.open_events())
        self._fused = None
        old._fused = None

    def _fill_nets(self, recent: np.ndarray) -> None:
        n_left_over = recent.shape[1] % self._step_samples
        block = np.ascontiguousarray(recent[:, n_left_over:], np.float32)
        fused = self.fuse()
        if fused:
            # A live daemon has compiled no other kernel, and must not wait for one now.
            push_fused([fused], [block[0]])
            for stage in self._chain.stages.values():
                if isinstance(stage, Context | DecidingStage):
                    stage.reset()
            return
        steps = take_steps(new_queue(self._step_samples, self._n_streams), block)
        if steps.size:
            for name, _ in self._chain.run(steps):
                if name == "nets":
                    break


def push_live(pipelines: Sequence[Pipeline], blocks: Sequence[np.ndarray]) -> list[np.ndarray]:
    """As each one's push, of (n_samples,), but with one kernel call for all that can share it."""
    groups: dict[object, tuple[list[FusedChain], list[np.ndarray]]] = {}
    for pipeline, block in zip(pipelines, blocks, strict=True):
        fused = pipeline._fused or pipeline.fuse()
        if fused:
            chains, their_blocks = groups.setdefault(fused.advance, ([], []))
            chains.append(fused)
            their_blocks.append(block)
    for chains, their_blocks in groups.values():
        push_fused(chains, their_blocks)

    decisions = []
    for pipeline, block in zip(pipelines, blocks, strict=True):
        if pipeline._fused:
            decisions.append(pipeline._fused_decisions(pipeline._fused, pipeline.watcher))
        else:
            decisions.append(pipeline._push_unfused(block[None], pipeline.watcher))
    return decisions
