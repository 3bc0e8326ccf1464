"""From what someone types as a sound's name to the label that it is taught under."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from unicodedata import normalize

from ...errors import AedstreamError
from ...labels.dataset import BACKGROUND, DENIAL, folder_for
from ...labels.spans import label_key
from ...messages.events import UNCLAIMED
from ...messages.ranks import name_of
from ...model.model import Model

_MAX_CHARACTERS = 60


def choose_label(typed: str, models: Sequence[Model], saved_labels: Iterable[str]) -> str:
    """A label that exists is found by its name too, as dog_bark is by "Barking dog"."""
    if not typed.isprintable() or not any(character.isalnum() for character in typed):
        raise AedstreamError("a name needs a letter or a digit, on one line")
    label = re.sub(r"[\s_-]+", "_", normalize("NFC", typed).lower()).strip("_")
    known = [*(each for model in models for each in model.all_labels), *saved_labels]
    spellings = {label_key(name_of(each)): each for each in known}
    spellings |= {label_key(each): each for each in reversed(known)}
    label = spellings.get(label_key(label), label)
    if label not in known and len(label) > _MAX_CHARACTERS:
        raise AedstreamError(f"a name may have {_MAX_CHARACTERS} characters")
    folder_for(Path(), label)  # raises if no folder can have that name
    _check_teachable(label, models)
    return label


def _check_teachable(label: str, models: Sequence[Model]) -> None:
    key = label_key(label)
    if key in (BACKGROUND, UNCLAIMED):
        raise AedstreamError(f"aedstream uses the word “{key}” itself. Choose another name")
    if key.startswith(DENIAL):
        raise AedstreamError(
            "a name cannot begin with “not”. To stop a false alarm, mark it as wrong in History"
        )
    if any(label in model.pattern_labels for model in models):
        raise AedstreamError(
            f"“{name_of(label)}” is found by a fixed rule, which cannot be taught. If yours is"
            " missed, teach it under a name of its own that ends in “alarm”, such as “Hall alarm”"
        )
