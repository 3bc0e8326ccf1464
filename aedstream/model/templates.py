"""Templates of fixed sounds, which are found by their spectral peaks, beside the nets and forests.

Each step's peaks are drawn as a row of a *peak map*, on a logarithmic axis of pitch. A row has two
halves: *tones* holds every peak, and *attacks* those that have just grown louder.
"""

from dataclasses import dataclass, fields, replace
from math import log
from typing import Annotated

import numpy as np
from msgspec import Meta

from .features import RelativeMelSpec
from .frontend import FrontendSpec
from .spec import Probability, Spec, require

RATE_HZ = 16000
STEP_SAMPLES = 640
# 64 ms, which resolves the partials of a chime and still follows a quick tune.
WINDOW_SAMPLES = 1024
# Band b is at LOWEST_HZ * exp(b * BAND_WIDTH). A semitone is nearly eight bands.
LOWEST_HZ = 220.0
BAND_WIDTH = 0.0075
N_BANDS = 480
# Columns up to N_BANDS are tones, and the rest are attacks.
N_COLUMNS = 2 * N_BANDS
# A sound may play this many bands higher or lower than its template, which is 2.3%.
MAX_SHIFT = 3
# A sound is recognised by its first 2 s, and followed for up to 30 s.
HEAD_STEPS = 50
MAX_STEPS = 750
# How much of the peak map is kept, and so the most that one part may span.
MAP_STEPS = 16
MAX_TEMPLATES = 1000
# These lie far above any real template. They bound a damaged file's work, and keep its sums finite.
_MAX_CELLS = 5000
_MAX_WEIGHT = 1000

# One place in the peak map, counted from the template's first step.
CELL = np.dtype([("step", np.int32), ("column", np.int32), ("weight", np.float32)])
# The attacks, or the tones, of one note. Its cells' weights make a perfect match sum to 1.
PART = np.dtype(
    [
        ("n_cells", np.int32),
        ("last_step", np.int32),
        ("weight", np.float32),  # how much it counts among the parts
        ("trust", np.float32),  # what a perfect match up to here scores; 0 is too soon to decide
    ]
)


def band_at(pitch_hz: float) -> float:
    return log(pitch_hz / LOWEST_HZ) / BAND_WIDTH


class TemplateSpec(Spec, frozen=True, kw_only=True, tag="template"):
    """A template without its arrays. A score of threshold raises label, which is a class.

    The sound lasts from onset_frame to offset_frame, counted from the start of the first step.
    """

    label: str
    threshold: Probability
    onset_frame: Annotated[int, Meta(ge=-100, le=100)]
    offset_frame: Annotated[int, Meta(ge=1, le=100_000)]


@dataclass(frozen=True, eq=False)
class Template:
    """cells (n,) holds the CELLs of each of parts (PART) in turn. Together they recognise a sound.

    outline (step, n) holds the CELLs of its strongest tones throughout, which show when it stops.
    """

    spec: TemplateSpec
    cells: np.ndarray
    parts: np.ndarray
    outline: np.ndarray

    @property
    def label(self) -> str:
        return self.spec.label

    @property
    def best_score(self) -> float:
        """What a perfect match scores."""
        return float(self.parts["trust"].max())

    def with_threshold(self, threshold: float) -> "Template":
        return replace(self, spec=self.spec.replace(threshold=threshold))

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in ARRAY_NAMES}

    def identity(self) -> tuple[object, ...]:
        """Equal for templates of one recording and label, whatever their thresholds."""
        return self.label, *(array.tobytes() for array in self.arrays().values())

    def check(self, frontend: FrontendSpec) -> None:
        self.spec.check_limits()
        features = frontend.features
        has_steps = features.sample_rate_hz == RATE_HZ and frontend.step_samples == STEP_SAMPLES
        is_usable = has_steps and isinstance(features, RelativeMelSpec)
        require(is_usable, "features for templates; drop the templates")
        require(self.spec.onset_frame < self.spec.offset_frame, "template's length")
        _check_cells(self.cells, n_axes=1)
        _check_cells(self.outline, n_axes=2)
        require(len(self.outline) <= MAX_STEPS, "template's length")
        self._check_parts()

    def _check_parts(self) -> None:
        parts = self.parts
        require(parts.dtype == PART and parts.ndim == 1 and parts.size, "template's parts")
        n_cells = parts["n_cells"]
        require(n_cells.min() > 0 and n_cells.sum() == self.cells.size, "template's parts")
        last_steps = parts["last_step"]
        require((np.diff(last_steps) >= 0).all(), "order of a template's parts")
        require(last_steps.min() >= 0 and last_steps.max() < HEAD_STEPS, "template's length")
        ages = np.repeat(last_steps, n_cells) - self.cells["step"]
        require(ages.min() >= 0 and ages.max() < MAP_STEPS, "length of a template's part")
        require(((parts["weight"] > 0) & (parts["weight"] <= 1)).all(), "template's weights")
        require(parts["trust"].min() >= 0 and 0 < self.best_score <= 1, "template's trust")


ARRAY_NAMES = tuple(field.name for field in fields(Template) if field.name != "spec")


def _check_cells(cells: np.ndarray, n_axes: int) -> None:
    require(cells.dtype == CELL and cells.ndim == n_axes, "template's cells")
    require(0 < cells.size <= _MAX_CELLS, "template's size")
    columns = cells["column"]
    require(
        columns.min() >= MAX_SHIFT and columns.max() < N_COLUMNS - MAX_SHIFT, "template's pitch"
    )
    require(cells["step"].min() >= 0, "template's steps")
    require((np.abs(cells["weight"]) <= _MAX_WEIGHT).all(), "template's weights")
