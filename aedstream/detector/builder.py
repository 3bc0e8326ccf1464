"""Makes a model's stages and joins them. Live audio, files, training and benchmarks all use this.

samples ─ spectrum ─ features ─ nets ─ forests ─ context ─ decoder ─┬─ merger ─ decisions
   │          └──────────────────── patterns ───────────────────────┤
   └─────────────────────────────── templates ──────────────────────┘
"""

from collections.abc import Callable, Iterable, Iterator
from pkgutil import resolve_name
from typing import Any, Literal, get_args

import numpy as np

from ..backends import DEFAULT_BACKENDS, Backends
from ..model.frontend import FrontendSpec
from ..model.kinds import STAGES
from ..model.model import Model
from ..model.spec import Spec
from .context import Context
from .forests import ForestStage
from .merger import Merger
from .nets import Nets
from .options import DEFAULT_OPTIONS, DetectionOptions
from .patterns.stage import PatternMatcher
from .spectrum import MelSpectrum
from .stage import DecidingStage, Stage, in_order
from .templates.stage import TemplateMatcher

StageName = Literal[
    "spectrum", "features", "nets", "forests", "context", "decoder", "patterns", "templates"
]
STAGE_NAMES: tuple[StageName, ...] = get_args(StageName)


class Chain:
    """Stages by name, in the order in which they run. It takes whole steps.

    shared holds the indices of the labels that more than one of them can decide.
    """

    def __init__(self, stages: dict[str, Stage], shared: Iterable[int] = ()) -> None:
        self.stages = stages
        self.merger = Merger(shared)
        self._input_name = next(iter(stages.values())).reads
        self._deciding = {
            name: stage for name, stage in stages.items() if isinstance(stage, DecidingStage)
        }

    def run(self, block: Any) -> Iterator[tuple[str, Any]]:
        """Run each stage in turn, and yield its name and its output."""
        outputs = {self._input_name: block}
        for name, stage in self.stages.items():
            further = [outputs[earlier] for earlier in stage.also_reads]
            outputs[name] = stage.push(outputs[stage.reads], *further)
            yield name, outputs[name]

    def push(self, block: Any) -> Any:
        """Return the decisions, or the last stage's output if the chain stops short of them."""
        outputs = dict(self.run(block))
        if self._deciding:
            return self.decisions_in(outputs)
        return list(outputs.values())[-1]

    def decisions_in(self, outputs: dict[str, Any]) -> np.ndarray:
        """Call it once for each block that is run."""
        decisions = in_order([outputs[name] for name in self._deciding])
        return self.merger.push(decisions) if len(self._deciding) > 1 else decisions

    def open_events(self) -> list[tuple[int, int]]:
        """(stream, label), once for each stage in which that event is open."""
        return [event for stage in self._deciding.values() for event in stage.open_events()]

    def flush(self, show: Callable[[dict[str, np.ndarray]], None] | None = None) -> np.ndarray:
        """End every open event, and reset. show is given each stage's ends, before they merge."""
        by_stage = {name: stage.flush() for name, stage in self._deciding.items()}
        if show:
            show(by_stage)
        ends = self.merger.push(in_order(list(by_stage.values())))
        self.reset()
        return ends

    def reset(self) -> None:
        for stage in self.stages.values():
            stage.reset()
        self.merger.reset()


def build(
    model: Model | FrontendSpec,
    options: DetectionOptions = DEFAULT_OPTIONS,
    *,
    start_from: StageName = "spectrum",
    stop_after: StageName = "templates",
    n_streams: int = 1,
    backends: Backends = DEFAULT_BACKENDS,
) -> Chain:
    """Make the stages from start_from to stop_after. A frontend alone has none after its nets."""
    frontend = model.frontend if isinstance(model, Model) else model
    names = STAGE_NAMES[STAGE_NAMES.index(start_from) : STAGE_NAMES.index(stop_after) + 1]
    features_class = _stage_class(type(frontend.features))
    uses_spectrum = features_class.reads == "spectrum"

    stages: dict[str, Stage] = {}
    if "spectrum" in names and uses_spectrum:
        stages["spectrum"] = MelSpectrum(frontend.features, n_streams)
    if "features" in names:
        stages["features"] = features_class(frontend.features, n_streams)
    if "nets" in names:
        stages["nets"] = Nets(frontend, n_streams, backends.nets)
    if not isinstance(model, Model):
        return Chain(stages)

    labels = options.chosen_labels(model)
    if "forests" in names:
        scored = set(labels) - set(model.template_labels)
        classes = [c for c, label in enumerate(model.labels) if label in scored]
        stages["forests"] = ForestStage(model, classes, backends.forests)
    if "context" in names:
        stages["context"] = Context(model, n_streams, has_spectrum="spectrum" in stages)
    if "decoder" in names:
        decoder = _stage_class(type(model.decoder))(model.decoder, model.step_frames, n_streams)
        decoder.thresholds[:] = options.thresholds(model)
        decoder.gap_frames[:] = options.gap_frames(model)
        stages["decoder"] = decoder
    if "patterns" in names and "spectrum" in stages:
        # Even with nothing to match it keeps time, for a model that takes over from this one.
        stages["patterns"] = PatternMatcher(model, labels, options.gap_frames(model), n_streams)
        if "templates" in names:
            stages["templates"] = TemplateMatcher(model, labels, decoder, n_streams)
        return Chain(stages, shared=map(model.labels.index, model.shared_labels))
    return Chain(stages)


def _stage_class(kind: type[Spec]) -> Any:
    return resolve_name(STAGES[kind])
