"""The table of kinds: every spec that a model file may hold, and the stage that runs it.

Stages are given by name, so that each is imported only when a model needs it.
"""

from functools import reduce
from operator import or_
from typing import Any

from .decoders import VoteSpec
from .features import RelativeMelSpec
from .papers import XiaDecoderSpec, XiaFeatureSpec, YuDecoderSpec, YuFeatureSpec
from .patterns import BeepPattern, ChirpPattern, OverlapPattern, TonePattern
from .spec import Spec

# One stage runs every kind of pattern, since they share labels.
_PATTERN_STAGE = "aedstream.detector.patterns.stage:PatternMatcher"
STAGES: dict[type[Spec], str] = {
    RelativeMelSpec: "aedstream.detector.features:RelativeMel",
    VoteSpec: "aedstream.detector.votes:VoteDecoder",
    BeepPattern: _PATTERN_STAGE,
    OverlapPattern: _PATTERN_STAGE,
    TonePattern: _PATTERN_STAGE,
    ChirpPattern: _PATTERN_STAGE,
    XiaFeatureSpec: "aedstream.detector.papers.features:XiaFeatures",
    XiaDecoderSpec: "aedstream.detector.papers.decoders:XiaDecoder",
    YuFeatureSpec: "aedstream.detector.papers.features:YuFeatures",
    YuDecoderSpec: "aedstream.detector.papers.decoders:YuDecoder",
}


def any_kind_of(slot: type[Spec]) -> Any:
    """The union of the specs that can fill a slot, which msgspec tells apart by their tags."""
    return reduce(or_, [spec for spec in STAGES if issubclass(spec, slot)])
