"""The default design's stages in one kernel call.

Live, every call starts with cold caches and hands the GIL to another source, which together cost
several times the arithmetic. So the stages' state waits in one bundle that numba need not unpack.
"""

from typing import Any

import numpy as np
from numba import types
from numba.experimental import structref

from ..kernels.cache import kernel
from ..kernels.convolution import advance_net
from .features import advance_levels, advance_mel, take_steps
from .forests import advance_forests
from .patterns import advance_patterns
from .votes import advance_votes


@structref.register
class _BundleType(types.StructRef):
    pass


class Bundle(structref.StructRefProxy):
    pass


structref.define_proxy(Bundle, _BundleType, ["stages"])


@kernel
def bundle(stages: Any) -> Any:
    """stages holds the state of the queue, mel, levels, net, forests, votes and patterns."""
    return Bundle(stages)


@kernel
def advance_all(state: Any, samples: np.ndarray) -> Any:
    """Return None, or the votes' raw decisions and the patterns'."""
    queue, mel, levels, net, forests, votes, patterns = state.stages
    steps = take_steps(queue, samples)
    if not steps.shape[1]:
        return None
    power = advance_mel(mel, steps)
    ballots = advance_forests(forests, advance_net(net, advance_levels(levels, power)))
    voted = advance_votes(votes, *ballots)
    matched = advance_patterns(patterns, power)
    return (voted, matched) if voted.size or matched.size else None
