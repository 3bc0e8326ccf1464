"""What each way of training can be told. The papers' presets default to the papers' values."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from ..settings_file import Settings, Share, convert, read_toml

Count = Annotated[int, Meta(ge=1, le=10_000)]
Large = Annotated[int, Meta(ge=10, le=10_000_000)]
Rate = Annotated[int, Meta(ge=4000, le=384_000)]
Hertz = Annotated[float, Meta(ge=0, le=192_000)]
Milliseconds = Annotated[float, Meta(ge=1, le=1000)]
Decibels = Annotated[float, Meta(ge=-30, le=80)]


class Teach(Settings, frozen=True, kw_only=True):
    """The default way has no settings."""


class Finetune(Settings, frozen=True, kw_only=True):
    steps: Large = 2500
    snr_db: tuple[Decibels, Decibels] = (-6, 30)


class Scratch(Finetune, frozen=True, kw_only=True):
    """What is None is chosen to suit the data."""

    steps: Large = 3000
    sample_rate_hz: Rate | None = None
    band_hz: tuple[Hertz, Hertz] | None = None
    step_ms: Milliseconds | None = None


class Paper(Settings, frozen=True, kw_only=True):
    """Clips are mixed into minutes of scenes; labelled recordings are used as they are."""

    sample_rate_hz: Rate = 16000
    minutes: Annotated[float, Meta(ge=1, le=600)] = 50
    snr_db: tuple[Decibels, Decibels] = (-6, 24)
    follow_noise_floor: bool = True


class Xia(Paper, frozen=True, kw_only=True):
    frame_ms: Milliseconds = 100
    sub_frame_ms: Milliseconds = 30
    sub_overlap_ms: Milliseconds = 20
    context_frames: Annotated[int, Meta(ge=0, le=50)] = 3
    e_ms: Milliseconds = 100
    depth: Annotated[int, Meta(ge=1, le=64)] = 12
    min_leaf: Count = 10
    criterion: Literal["gini", "entropy"] = "gini"
    trees: Count = 40
    longest_s: Annotated[float, Meta(ge=1, le=60)] = 4
    max_frames: Large = 30_000
    pca: Annotated[int, Meta(ge=0, le=1000)] = 0
    network: Literal["none", "global", "category"] = "none"
    bottleneck: Annotated[int, Meta(ge=1, le=4096)] = 20
    hidden: tuple[Annotated[int, Meta(ge=1, le=4096)], ...] = (256, 256)
    pretraining_epochs: Annotated[int, Meta(ge=0, le=1000)] = 4
    epochs: Count = 12


class Yu(Paper, frozen=True, kw_only=True):
    bands: Annotated[int, Meta(ge=1, le=256)] = 40
    frame_ms: Milliseconds = 40
    hop_ms: Milliseconds = 20
    stacked_frames: Annotated[int, Meta(ge=1, le=200)] = 40
    random_forests: Annotated[int, Meta(ge=1, le=20)] = 3
    completely_random_forests: Annotated[int, Meta(ge=0, le=20)] = 3
    trees: Annotated[int, Meta(ge=4, le=5000)] = 303
    min_split_share: Annotated[float, Meta(gt=0, le=1)] = 0.05
    max_levels: Annotated[int, Meta(ge=1, le=20)] = 6
    min_gain: Share = 0.002
    window_s: Annotated[float, Meta(ge=0.01, le=10)] = 1
    min_active_frames: Annotated[int, Meta(ge=0, le=10_000)] = 20
    max_frames: Large = 2400
    scan_frames: tuple[Count, ...] = ()
    scan_stride_frames: Count = 5
    scan_trees: Annotated[int, Meta(ge=4, le=5000)] = 30


PRESETS: Mapping[str, tuple[type[Settings], Mapping[str, Any]]] = {
    "teach": (Teach, {}),
    "finetune": (Finetune, {}),
    "scratch": (Scratch, {}),
    "xia-bs": (Xia, {"context_frames": 0}),
    "xia-es": (Xia, {}),
    "xia-cs-g": (Xia, {"network": "global"}),
    "xia-cs-e": (Xia, {"network": "category", "bottleneck": 100}),
    "yu-deep-forest": (Yu, {}),
}


def choose_settings(preset: str, file: Path | None = None, **given: Any) -> Settings:
    """The preset's values, overridden by a TOML file's and then by given."""
    kind, preset_values = PRESETS[preset]
    values = dict(preset_values)
    if file:
        values |= read_toml(file)
    values |= given
    return convert(values, kind, f"{file or 'the options'}, for {preset}")
