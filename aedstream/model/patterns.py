"""Specs for the patterns slot, whose stage finds labels by rule, beside the nets and forests."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from .features import FeatureSpec, RelativeMelSpec
from .spec import Spec, require

# A tone is measured against the bands up to this far away, so it cannot be in the outermost ones.
TONE_REACH = 3
Seconds = Annotated[float, Meta(gt=0, le=600)]


class PatternSpec(Spec, frozen=True, kw_only=True):
    """What every kind of pattern has. Several may share a label."""

    label: str

    def check(self, features: FeatureSpec) -> None:
        self.check_limits()


class BeepPattern(PatternSpec, frozen=True, kw_only=True, tag="beeps"):
    """Groups of count beeps, at one pitch from low_hz to high_hz, with pauses between groups."""

    low_hz: Annotated[int, Meta(ge=0)]
    high_hz: int
    count: Annotated[int, Meta(ge=1, le=16)]
    on_s: Seconds
    off_s: Seconds
    min_pause_s: Seconds
    max_pause_s: Seconds

    def bands(self, features: FeatureSpec) -> np.ndarray:
        """Those in which its pitch may lie."""
        inner = np.arange(TONE_REACH, features.n_bands - TONE_REACH)
        centres_hz = features.band_centres_hz()[inner]
        return inner[(self.low_hz <= centres_hz) & (centres_hz <= self.high_hz)]

    def check(self, features: FeatureSpec) -> None:
        super().check(features)
        require(isinstance(features, RelativeMelSpec), "features for beeps; drop the patterns")
        require(self.low_hz < self.high_hz and self.bands(features).size, "pattern's pitch")
        require(self.min_pause_s <= self.max_pause_s, "pattern's pause")
        for length_s in (self.on_s, self.off_s):
            require(2 <= length_s * features.frame_rate_hz <= 500, "pattern's rhythm")
