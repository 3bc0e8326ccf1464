"""Finds the label that a person means."""

from collections.abc import Collection

from ..labels.spans import label_key
from ..messages.ranks import name_of


def respelled(given: str, known: Collection[str]) -> str | None:
    """Case and spacing do not matter, and a label's name in words, such as Barking dog, will do."""
    if given in known:
        return given
    spellings = {label_key(name_of(label)): label for label in known}
    spellings |= {label_key(label): label for label in known}
    return spellings.get(label_key(given.strip()))
