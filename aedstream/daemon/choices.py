"""The labels and sensitivities that were chosen on the page, and how they meet the settings.

The last change wins. Each choice remembers what the settings said when it was made, and holds
until they say something else. One for a label that the model lacks waits for it to come back.
"""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from ..errors import AedstreamError
from ..messages.ranks import is_warning, name_of
from ..model.model import Model
from ..settings_file import Settings, Share

ALL_OTHERS = "*"


class Selection(NamedTuple):
    """What one source listens for, in the model's order, and how eagerly, with ALL_OTHERS."""

    model: Model
    labels: tuple[str, ...]
    sensitivity: Mapping[str, float]

    def warnings_off(self) -> list[str]:
        """The warnings that the model knows, and that are not listened for."""
        unheard = [label for label in self.model.all_labels if label not in self.labels]
        return [label for label in unheard if is_warning(label)]


class Change(Settings, frozen=True, kw_only=True):
    """None goes back to the settings."""

    labels: dict[str, bool | None] = {}  # noqa: RUF012 (msgspec copies it)
    sensitivity: dict[str, Share | None] = {}  # noqa: RUF012


class ChosenSensitivity(Settings, frozen=True, kw_only=True):
    """instead_of is None if the settings gave this label no sensitivity of its own."""

    value: Share
    instead_of: Share | None


class Choices(Settings, frozen=True, kw_only=True, omit_defaults=True):
    """One source's. Each of labels is the opposite of what the settings said.

    In every method, configured is what the settings alone ask for.
    """

    labels: dict[str, bool] = {}  # noqa: RUF012 (msgspec copies it)
    sensitivity: dict[str, ChosenSensitivity] = {}  # noqa: RUF012

    def __len__(self) -> int:
        return len(self.labels) + len(self.sensitivity)

    def without_outdated(self, configured: Selection) -> "Choices":
        """Leave out those whose value in the settings has been changed since."""
        model = configured.model
        labels = {
            label: is_on
            for label, is_on in self.labels.items()
            if label not in model.all_labels or is_on != (label in configured.labels)
        }
        sensitivity = {
            label: chosen
            for label, chosen in self.sensitivity.items()
            if not has_sensitivity(model, label)
            or chosen.instead_of == configured.sensitivity.get(label)
        }
        return Choices(labels=labels, sensitivity=sensitivity)

    def in_force(self, configured: Selection) -> "Choices":
        """Those that fit the model. No choice of labels does, if they would leave none."""
        model = configured.model
        labels = {label: is_on for label, is_on in self.labels.items() if label in model.all_labels}
        sensitivity = {
            label: chosen
            for label, chosen in self.sensitivity.items()
            if has_sensitivity(model, label)
        }
        if not self.labels_from(configured):
            labels = {}
        return Choices(labels=labels, sensitivity=sensitivity)

    def applied_to(self, configured: Selection) -> Selection:
        in_force = self.in_force(configured)
        sensitivity = dict(configured.sensitivity)
        for label, chosen in in_force.sensitivity.items():
            sensitivity[label] = chosen.value
        return Selection(configured.model, in_force.labels_from(configured), sensitivity)

    def after(self, change: Change, configured: Selection) -> "Choices":
        """Or raise, if the change cannot be made."""
        _check(change, configured.model)
        choices = replace(self, sensitivity=self._sensitivity_after(change, configured))
        if change.labels:
            choices = replace(choices, labels=self._labels_after(change, configured))
            if not choices.labels_from(configured):
                raise AedstreamError("a source must listen for something; turn another sound on")
        return choices

    def _labels_after(self, change: Change, configured: Selection) -> dict[str, bool]:
        labels = self.in_force(configured).labels
        for label, is_on in self.labels.items():
            if label not in configured.model.all_labels:
                labels[label] = is_on
        for label, wanted in change.labels.items():
            if wanted is None or wanted == (label in configured.labels):
                labels.pop(label, None)
            else:
                labels[label] = wanted
        return labels

    def _sensitivity_after(
        self, change: Change, configured: Selection
    ) -> dict[str, ChosenSensitivity]:
        sensitivity = dict(self.sensitivity)
        for label, value in change.sensitivity.items():
            in_settings = configured.sensitivity.get(label)
            if value is None or value == in_settings:
                sensitivity.pop(label, None)
            else:
                sensitivity[label] = ChosenSensitivity(value=value, instead_of=in_settings)
        return sensitivity

    def labels_from(self, configured: Selection) -> tuple[str, ...]:
        """There may be none."""
        known = configured.model.all_labels
        return tuple(label for label in known if self.labels.get(label, label in configured.labels))


def has_sensitivity(model: Model, label: str) -> bool:
    """A label that only a pattern finds has none."""
    return label == ALL_OTHERS or label in model.labels


def _check(change: Change, model: Model) -> None:
    """Any choice may be taken back, whatever its label."""
    labels = [label for label, is_on in change.labels.items() if is_on is not None]
    adjusted = [label for label, value in change.sensitivity.items() if value is not None]
    for label in labels + [label for label in adjusted if label != ALL_OTHERS]:
        if label not in model.all_labels:
            raise AedstreamError(f"this source knows no sound called {label!r}")
    for label in adjusted:
        if not has_sensitivity(model, label):
            raise AedstreamError(f"{name_of(label)} is found by a fixed rule, with no sensitivity")
