"""An optimisation: the default kinds of stage, for many streams, in one kernel call.

Live, every call starts with cold caches and hands the GIL to another thread, which together cost
several times the arithmetic. So each stream's state waits in a bundle that numba need not unpack.
The results are those of the chain itself.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numba import typeof, types

from ..kernels.cache import kernel, say_if_compiling
from ..kernels.convolution import NetState, advance_net
from ..kernels.numba_net import NumbaNet
from ..model.forests import ForestScores
from .builder import STAGE_NAMES, Chain
from .bundles import NetBundle, StreamBundle, address_of, borrowed, bundle_at
from .context import advance_context
from .features import RelativeMel, advance_levels
from .forests import TableForests, advance_forests
from .patterns.stage import advance_patterns
from .spectrum import advance_spectrum
from .stage import NO_DECISIONS
from .steps import StepQueue, take_steps
from .templates.stage import advance_templates
from .votes import VoteDecoder, advance_votes

# A job is one stream's part of a call. The caller gives the first two, and the kernel the others.
_ADDRESS, _N_SAMPLES, _N_WANTED, _N_DECISIONS = range(4)


def _empty(n_axes: int) -> np.ndarray:
    return np.empty((0,) * n_axes, np.float32)


_NO_SCORES = ForestScores(_empty(3), _empty(4), _empty(4))
_NO_OUTPUTS = (_empty(2), _empty(3), _empty(3), _NO_SCORES, _NO_SCORES, *[NO_DECISIONS] * 3)


@kernel
def _bundle_net(state: NetState) -> Any:
    bundle = NetBundle(borrowed(state))
    return bundle, address_of(bundle)


@kernel
def _bundle_stream(last_net: Any, fields: Any) -> Any:
    """numba finds the type of a tuple far sooner if there is no bundle in it."""
    bundle = StreamBundle(last_net, *borrowed(fields))
    return bundle, address_of(bundle)


@kernel
def _outputs_in(bundle: Any) -> Any:
    decisions = bundle.voted, bundle.matched, bundle.recognised
    return bundle.steps, bundle.power, bundle.rows, bundle.raw_scores, bundle.scores, decisions


@kernel
def _side_by_side(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Join one stream's rows, (1, step, column). np.concatenate takes seconds to compile."""
    _, n_steps, n_left = left.shape
    n_right = right.shape[2]
    rows = np.empty((1, n_steps, n_left + n_right), np.float32)
    for step in range(n_steps):
        for column in range(n_left):
            rows[0, step, column] = left[0, step, column]
        for column in range(n_right):
            rows[0, step, n_left + column] = right[0, step, column]
    return rows


@kernel
def advance_streams(like: Any, jobs: np.ndarray, samples: np.ndarray) -> None:
    """Do jobs (job, 4), whose samples lie end to end. like is any one of their bundles.

    All the streams go through the nets before any goes on, so that the weights stay in cache.
    """
    first = 0
    for job in range(len(jobs)):
        bundle = bundle_at(jobs[job, _ADDRESS], like)
        n_samples = jobs[job, _N_SAMPLES]
        block = samples[first : first + n_samples].reshape((1, n_samples))
        first += n_samples
        steps = take_steps(bundle.queue, block)
        bundle.steps = steps
        if not steps.size:
            continue
        power = advance_spectrum(bundle.spectrum, steps)
        frames = advance_levels(bundle.features, power)
        rows = advance_net(bundle.net, frames)
        for address in bundle.later_nets:
            later_rows = advance_net(bundle_at(address, bundle.last_net).state, frames)
            rows = _side_by_side(rows, later_rows)
        bundle.power = power
        bundle.rows = rows

    for job in range(len(jobs)):
        bundle = bundle_at(jobs[job, _ADDRESS], like)
        decoder = bundle.decoder
        if bundle.steps.size:
            raw_scores = advance_forests(bundle.forests, bundle.rows)
            scores = advance_context(bundle.context, bundle.rows, raw_scores, bundle.power)
            voted = advance_votes(decoder, scores)
            matched = advance_patterns(bundle.patterns, bundle.power)
            recognised = advance_templates(bundle.templates, bundle.steps, bundle.power)
            bundle.raw_scores = raw_scores
            bundle.scores = scores
            bundle.voted = voted
            bundle.matched = matched
            bundle.recognised = recognised
            jobs[job, _N_DECISIONS] = voted.size + matched.size + recognised.size
        queue = bundle.queue
        n_steps_wanted = 1 + decoder.spare_steps[0]
        jobs[job, _N_WANTED] = n_steps_wanted * queue.waiting.shape[1] - queue.n_waiting[0]


@cache
def _compiled_for(bundle_type: Any) -> tuple[Any, Any]:
    """Calling the machine code itself spares numba a look at the arguments' types."""
    signature = bundle_type, types.int64[:, ::1], types.float32[::1]
    advance = advance_streams.compile(signature)  # type: ignore[attr-defined]
    read_outputs = _outputs_in.compile((bundle_type,))  # type: ignore[attr-defined]
    return advance, read_outputs


def can_fuse(chain: Chain) -> bool:
    stages: dict[str, Any] = chain.stages
    nets = stages["nets"].executors
    return (
        tuple(stages) == STAGE_NAMES
        and type(stages["features"]) is RelativeMel
        and {type(net) for net in nets} == {NumbaNet}
        and type(stages["forests"].executor) is TableForests
        and type(stages["decoder"]) is VoteDecoder
    )


class FusedChain:
    """One stream's. It shares the chain's state, so make a new one once that has run or reset.

    Those with the same advance can be pushed together. The latest push left samples_wanted, as
    Pipeline has it, and has_decisions.
    """

    def __init__(self, queue: StepQueue, chain: Chain) -> None:
        say_if_compiling(advance_streams)
        stages: dict[str, Any] = chain.stages
        nets = [executor.state for executor in stages["nets"].executors]
        net_bundles, net_addresses = zip(*map(_bundle_net, nets), strict=True)
        states = (
            queue,
            stages["spectrum"].state,
            stages["features"].state,
            nets[0],
            np.array(net_addresses[1:], np.int64),
            stages["forests"].executor.state,
            stages["context"].state,
            stages["decoder"].state,
            stages["patterns"].state,
            stages["templates"].state,
        )
        self._borrowed = states, nets, net_bundles
        self._bundle, self._address = _bundle_stream(net_bundles[-1], states + _NO_OUTPUTS)
        self._decoder = stages["decoder"]
        self._job = np.array([[self._address, 0, 0, 0]])
        self._job_fields = self._job[0].data
        self.samples_wanted = 0
        self.has_decisions = False
        self.advance, self._read_outputs = _compiled_for(typeof(self._bundle))

    def _push_alone(self, block: np.ndarray) -> None:
        """For one microphone, making the arrays of a batch is a large part of the work."""
        fields = self._job_fields
        fields[_N_SAMPLES] = len(block)
        fields[_N_DECISIONS] = 0
        self.advance(self._bundle, self._job, np.ascontiguousarray(block, np.float32))
        self.samples_wanted = fields[_N_WANTED]
        self.has_decisions = fields[_N_DECISIONS] > 0

    def take_outputs(self) -> dict[str, Any] | None:
        """Call it once after a push. They are as Chain.run gives them, less the features.

        It gives None if the push completed no step.
        """
        steps, power, rows, raw_scores, scores, decisions = self._read_outputs(self._bundle)
        if not steps.size:
            return None
        voted, matched, recognised = decisions
        return {
            "samples": steps,
            "spectrum": power,
            "nets": rows,
            "forests": raw_scores,
            "context": scores,
            "decoder": self._decoder.with_confidence(voted) if voted.size else voted,
            "patterns": matched,
            "templates": recognised,
        }


def push_fused(chains: Sequence[FusedChain], blocks: Sequence[np.ndarray]) -> None:
    """Give each chain its block, any amount of (n_samples,). They must share one advance."""
    first = chains[0]
    if len(chains) == 1:
        first._push_alone(blocks[0])
        return
    samples = np.concatenate(blocks, dtype=np.float32)
    jobs = np.array(
        [(chain._address, len(block), 0, 0) for chain, block in zip(chains, blocks, strict=True)]
    )
    first.advance(first._bundle, jobs, samples)
    for chain, (_, _, n_wanted, n_decisions) in zip(chains, jobs.tolist(), strict=True):
        chain.samples_wanted = n_wanted
        chain.has_decisions = n_decisions > 0
