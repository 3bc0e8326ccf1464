"""Specs for the stages of Xia et al. 2018 and Yu et al. 2017. docs/papers.md describes them."""

from typing import Annotated

from msgspec import Meta

from .decoders import DecoderSpec, VoteAges, VotingSpec
from .features import FeatureSpec
from .spec import Frames, Share, require

# Beside three for each band: zero-crossing rate, bandwidth, centroid, four sub-bands' energy and
# flux, and the frame's energy.
_N_XIA_EXTRAS = 12
_MAX_XIA_WINDOW_SAMPLES = 4096
_MAX_XIA_SUB_FRAMES = 256


class PaperFeatureSpec(FeatureSpec, frozen=True, kw_only=True):
    """Levels are measured from a noise floor that moves by these shares, unless both are 0."""

    floor_rise: Share = 0.0
    floor_fall: Share = 0.0


class XiaFeatureSpec(PaperFeatureSpec, frozen=True, kw_only=True, tag="xia"):
    """Frames do not overlap. Each is an average over windows that lie sub_hop_samples apart."""

    sub_hop_samples: Annotated[int, Meta(ge=1, le=_MAX_XIA_WINDOW_SAMPLES)]

    @property
    def frame_shape(self) -> tuple[int, int]:
        return 1, 3 * self.n_bands + _N_XIA_EXTRAS

    def _check_hop(self) -> None:
        require(self.window_samples <= _MAX_XIA_WINDOW_SAMPLES, "window")
        # A second derivative needs three windows.
        shortest = self.window_samples + 2 * self.sub_hop_samples
        longest = _MAX_XIA_SUB_FRAMES * self.sub_hop_samples
        require(shortest <= self.hop_samples <= longest, "frame length")


class YuFeatureSpec(PaperFeatureSpec, frozen=True, kw_only=True, tag="yu"):
    """Log-mel bands, and their change since the frame before."""

    @property
    def frame_shape(self) -> tuple[int, int]:
        return self.n_bands, 2


class XiaDecoderSpec(VotingSpec, frozen=True, kw_only=True, tag="xia"):
    """Each frame votes for an onset before it and an offset after it.

    A row describes the frame that came lag_frames before its last.
    """

    lag_frames: Frames

    @property
    def delay_frames(self) -> int:
        return self.lag_frames

    def vote_ages(self) -> tuple[VoteAges, VoteAges]:
        onset_ages = [self.lag_frames + distance for distance in self.onset_edges[:-1]]
        offset_ages = [self.lag_frames - distance for distance in self.offset_edges[:-1]]
        return dict(enumerate(onset_ages)), dict(enumerate(offset_ages))

    def check(self, n_classes: int, step_frames: int) -> None:
        super().check(n_classes, step_frames)
        require(step_frames == 1, "step")


class YuDecoderSpec(DecoderSpec, frozen=True, kw_only=True, tag="yu"):
    """Marks the centre of any window_frames of which over min_active_frames reach the threshold.

    A row describes the frame that came lag_frames before its last.
    """

    lag_frames: Frames
    window_frames: Annotated[int, Meta(ge=1, le=10_000)]
    min_active_frames: Frames

    @property
    def delay_frames(self) -> int:
        return self.lag_frames + self.window_frames - 1

    def timing(self) -> tuple[object, ...]:
        return self.lag_frames, self.window_frames

    def check(self, n_classes: int, step_frames: int) -> None:
        super().check(n_classes, step_frames)
        require(step_frames == 1, "step")
