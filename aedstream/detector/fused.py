"""An optimisation: the default kinds of stage in one kernel call, with the same results.

Live, every call starts with cold caches and hands the GIL to another source, which together cost
several times the arithmetic. So the stages' state waits in one bundle that numba need not unpack.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.experimental import structref

from ..kernels.cache import kernel
from ..kernels.convolution import NetState, advance_net
from ..kernels.numba_net import NumbaNet
from .builder import STAGE_NAMES, Chain
from .context import ContextState, advance_context
from .features import LevelState, RelativeMel, advance_levels
from .forests import ForestState, TableForests, advance_forests
from .patterns.stage import PatternState, advance_patterns
from .spectrum import SpectrumState, advance_spectrum
from .stage import NO_DECISIONS, in_order
from .steps import StepQueue, take_steps
from .templates.stage import TemplateState, advance_templates
from .votes import VoteDecoder, VoteState, advance_votes


class _States(NamedTuple):
    queue: StepQueue
    spectrum: SpectrumState
    features: LevelState
    net: NetState
    forests: ForestState
    context: ContextState
    decoder: VoteState
    patterns: PatternState
    templates: TemplateState


@structref.register
class _BundleType(types.StructRef):
    pass


class _Bundle(structref.StructRefProxy):
    pass


structref.define_proxy(_Bundle, _BundleType, ["states"])


@kernel
def _bundle_up(states: _States) -> Any:
    return _Bundle(states)


@kernel
def _advance_all(bundle: Any, samples: np.ndarray) -> Any:
    """Return the decisions of the decoder, patterns and templates, or None if there are none."""
    states = bundle.states
    steps = take_steps(states.queue, samples)
    if not steps.size:
        return None
    power = advance_spectrum(states.spectrum, steps)
    frames = advance_levels(states.features, power)
    rows = advance_net(states.net, frames)
    scores = advance_forests(states.forests, rows)
    scores = advance_context(states.context, rows, scores, power)
    voted = advance_votes(states.decoder, scores)
    matched = advance_patterns(states.patterns, power)
    recognised = advance_templates(states.templates, steps, power)
    if voted.size or matched.size or recognised.size:
        return voted, matched, recognised
    return None


def can_fuse(chain: Chain) -> bool:
    stages: dict[str, Any] = chain.stages
    return (
        tuple(stages) == STAGE_NAMES
        and type(stages["features"]) is RelativeMel
        and [type(executor) for executor in stages["nets"].executors] == [NumbaNet]
        and type(stages["forests"].executor) is TableForests
        and type(stages["decoder"]) is VoteDecoder
    )


class FusedChain:
    """Shares the chain's state, so make a new one whenever the chain itself has run or reset."""

    def __init__(self, queue: StepQueue, chain: Chain) -> None:
        stages: dict[str, Any] = chain.stages
        states = _States(
            queue=queue,
            spectrum=stages["spectrum"].state,
            features=stages["features"].state,
            net=stages["nets"].executors[0].state,
            forests=stages["forests"].executor.state,
            context=stages["context"].state,
            decoder=stages["decoder"].state,
            patterns=stages["patterns"].state,
            templates=stages["templates"].state,
        )
        self._bundle = _bundle_up(states)
        self._decoder = stages["decoder"]
        self._merger = chain.merger

    def push(self, samples: np.ndarray) -> np.ndarray:
        """Take any amount of float32 (n_streams, n_samples), and return DECISION records."""
        decisions = _advance_all(self._bundle, samples)
        if decisions is None:
            return NO_DECISIONS
        voted, *others = decisions
        return self._merger.push(in_order([self._decoder.with_confidence(voted), *others]))
