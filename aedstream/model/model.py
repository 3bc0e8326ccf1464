"""A model fills each slot of the signal path with one kind of stage."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from .context import ContextSpec
from .decoders import DecoderSpec
from .features import FeatureSpec
from .forests import Forests
from .frontend import FrontendSpec
from .patterns import PatternSpec
from .spec import require
from .templates import MAX_TEMPLATES, Template

MAX_LABELS = 1000
_MAX_PATTERNS = 64


@dataclass(frozen=True)
class Model:
    """Everything from samples to events. It is checked as it is made, since kernels check nothing.

    labels names the forests' classes, and patterns may add more. about holds text for people.
    optional_labels are reported only if a user asks for them. Each template raises a class.
    """

    labels: tuple[str, ...]
    frontend: FrontendSpec
    forests: Forests
    decoder: DecoderSpec
    patterns: tuple[PatternSpec, ...] = ()
    about: Mapping[str, str] = field(default_factory=dict)
    context: ContextSpec = field(default_factory=ContextSpec)
    optional_labels: tuple[str, ...] = ()
    templates: tuple[Template, ...] = ()

    def __post_init__(self) -> None:
        labels = self.all_labels
        require(self.labels and len(set(labels)) == len(labels) <= MAX_LABELS, "labels")
        require(all(isinstance(label, str) and label for label in labels), "labels")
        require(all(isinstance(text, str) for text in self.about.values()), "description")
        n_classes = len(self.labels)
        self.frontend.check()
        self.decoder.check(n_classes, self.step_frames)
        self.forests.check(self.frontend.n_columns, n_classes, self.decoder.n_distances)
        self.context.check(self.frontend.n_columns, n_classes)
        require(set(self.optional_labels) < set(labels), "optional labels")
        require(len(self.patterns) <= _MAX_PATTERNS, "number of patterns")
        for pattern in self.patterns:
            pattern.check(self.features)
        require(len(self.templates) <= MAX_TEMPLATES, "number of templates")
        for template in self.templates:
            template.check(self.frontend)
            require(template.label in self.labels, "template's label")

    @property
    def features(self) -> FeatureSpec:
        return self.frontend.features

    @property
    def pattern_labels(self) -> tuple[str, ...]:
        """Those that patterns alone find."""
        raised = dict.fromkeys(label for pattern in self.patterns for label in pattern.labels)
        return tuple(label for label in raised if label not in self.labels)

    @property
    def shared_labels(self) -> tuple[str, ...]:
        """The classes that patterns or templates find too."""
        raised = {label for pattern in self.patterns for label in pattern.labels}
        raised |= {template.label for template in self.templates}
        return tuple(label for label in self.labels if label in raised)

    @property
    def template_labels(self) -> tuple[str, ...]:
        """The classes that templates alone find: their forests never answer."""
        if not self.templates or self.forests.exclusive:
            return ()
        raised = {template.label for template in self.templates}
        classes = zip(self.labels, self.forests.category, strict=True)
        return tuple(
            label for label, forest in classes if label in raised and not forest.leaves.any()
        )

    @property
    def all_labels(self) -> tuple[str, ...]:
        return self.labels + self.pattern_labels

    @property
    def step_frames(self) -> int:
        return self.frontend.step_frames

    @property
    def step_samples(self) -> int:
        return self.frontend.step_samples
