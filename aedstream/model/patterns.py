"""Specs for the patterns slot, whose stage finds labels by rule, beside the nets and forests."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from .features import FeatureSpec, RelativeMelSpec
from .spec import Finite, Share, Spec, require

# A beep is measured against the bands up to this far away, so it cannot be in the highest ones.
TONE_REACH = 3
# A buzzer's note may lie near the lowest, so there one band below will do, to place its pitch.
LOWEST_BEEP_BAND = 1
# The other kinds look further, since their tones may glide.
FLANK_REACH = 5
# Those kinds read the spectrum in slots of this length, of which the last 20 s are kept.
SLOT_S = 0.02
N_SLOTS = 1024
Seconds = Annotated[float, Meta(gt=0, le=600)]


class PatternSpec(Spec, frozen=True, kw_only=True):
    """What every kind of pattern has. While it is found, it raises label and those in also.

    Several patterns may share a label, with each other and with a class of the forests.
    """

    label: str
    low_hz: Annotated[int, Meta(ge=0)]
    high_hz: int
    also: tuple[str, ...] = ()

    @property
    def labels(self) -> tuple[str, ...]:
        return self.label, *self.also

    def _measurable_bands(self, n_bands: int) -> np.ndarray:
        return np.arange(FLANK_REACH, n_bands - FLANK_REACH)

    def bands(self, features: FeatureSpec) -> np.ndarray:
        """Those in which its pitch may lie."""
        inner = self._measurable_bands(features.n_bands)
        centres_hz = features.band_centres_hz()[inner]
        return inner[(self.low_hz <= centres_hz) & (centres_hz <= self.high_hz)]

    def check(self, features: FeatureSpec) -> None:
        self.check_limits()
        require(isinstance(features, RelativeMelSpec), "features for beeps; drop the patterns")
        require(self.low_hz < self.high_hz and self.bands(features).size, "pattern's pitch")
        if not isinstance(self, BeepPattern):
            require((SLOT_S * features.frame_rate_hz).is_integer(), "frame rate for this pattern")


class BeepPattern(PatternSpec, frozen=True, kw_only=True, tag="beeps"):
    """Two groups of count beeps, at one pitch from low_hz to high_hz, with a pause between them.

    Each beep stands min_tone_db above the nearby bands, and min_rise_db above the quiet before
    its group. The other limits tell an alarm from music and Morse, and None leaves one out:

    max_spread_db     how far the level may vary over a group's beeps
    max_wobble_bands  how far their pitch may vary
    max_droop         how far a beep may fade, as a share of the dip that follows it
    min_clear_db      how far the beeps stand above the loudest moment of any gap
    min_fill          the share of the beeps' length for which the group is loud
    min_lead_db       how far the beeps stand above the loudest band that began with them
    min_next_rise_db  how far the second group's beeps stand above the pause before them

    With min_repetition, an echo may fill the gaps. The level must then ripple alike from one beep
    to the next, with this correlation.
    """

    count: Annotated[int, Meta(ge=1, le=16)]
    on_s: Seconds
    off_s: Seconds
    min_pause_s: Seconds
    max_pause_s: Seconds
    min_tone_db: Finite = 4.0
    min_rise_db: Finite = 6.0
    max_spread_db: Finite | None = None
    max_wobble_bands: Finite | None = None
    max_droop: Finite | None = None
    min_clear_db: Finite | None = None
    min_fill: Finite | None = None
    min_lead_db: Finite | None = None
    min_next_rise_db: Finite | None = None
    min_repetition: Finite | None = None

    def _measurable_bands(self, n_bands: int) -> np.ndarray:
        return np.arange(LOWEST_BEEP_BAND, n_bands - TONE_REACH)

    def check(self, features: FeatureSpec) -> None:
        super().check(features)
        require(self.min_pause_s <= self.max_pause_s, "pattern's pause")
        # The first beep has no echo before it, and two more are needed for a comparison.
        require(self.min_repetition is None or self.count >= 3, "pattern's count")
        for length_s in (self.on_s, self.off_s):
            require(2 <= length_s * features.frame_rate_hz <= 500, "pattern's rhythm")


class OverlapPattern(PatternSpec, frozen=True, kw_only=True, tag="overlap"):
    """Groups of count beeps from two sounders at once, each filling the other's gaps."""

    count: Annotated[int, Meta(ge=1, le=16)]
    on_s: Annotated[float, Meta(ge=0.2, le=2)]
    off_s: Annotated[float, Meta(ge=0.2, le=2)]
    pause_s: Annotated[float, Meta(ge=0.2, le=6)]


class TonePattern(PatternSpec, frozen=True, kw_only=True, tag="tone"):
    """A tone that goes on for min_s without a pause. It may be steady, pulse or sweep.

    It reaches min_dbfs, and stands min_tone_db above the nearby bands and min_lead_db above all
    others. Its pitch strays from its middle by min_wobble_bands to max_wobble_bands, and its level
    flutters by min_flutter_db or more. It is loud for min_loud_share of the time, and in two
    seconds it fades by max_droop_db at most, as a struck note does not. Nor does it fall for longer
    than it rises, by over max_fading_share of the time, as repeated strokes do. With max_period_s,
    it must repeat itself every min_period_s to max_period_s, with a correlation of min_repetition.
    """

    min_s: Seconds
    min_tone_db: Finite
    min_lead_db: Finite
    max_wobble_bands: Finite
    min_wobble_bands: Finite = 0.0
    min_flutter_db: Finite = 0.0
    min_dbfs: Finite = -90.0
    min_loud_share: Annotated[float, Meta(ge=0.1, le=1)] = 0.55
    max_droop_db: Finite = 3.0
    max_fading_share: Share = 1.0
    min_period_s: Annotated[float, Meta(ge=0, le=1.2)] = 0.0
    max_period_s: Annotated[float, Meta(gt=0, le=1.2)] | None = None
    min_repetition: Finite = 0.0


class ChirpPattern(PatternSpec, frozen=True, kw_only=True, tag="chirps"):
    """Three like chirps at equal intervals, from min_period_s to max_period_s."""

    min_period_s: Seconds
    max_period_s: Seconds

    def check(self, features: FeatureSpec) -> None:
        super().check(features)
        require(self.min_period_s <= self.max_period_s, "pattern's period")
