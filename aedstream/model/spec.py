"""What the specs of all stages share. A spec holds a stage's settings, and no state."""

from typing import Annotated, Any, Self

import msgspec
from msgspec import Meta

Probability = Annotated[float, Meta(gt=0, lt=1)]
Share = Annotated[float, Meta(ge=0, le=1)]
Finite = Annotated[float, Meta(gt=-1e9, lt=1e9)]
# 100 s at the usual frame rate. Decoders allocate memory in proportion.
Frames = Annotated[int, Meta(ge=0, le=10_000)]


class Spec(msgspec.Struct, frozen=True, tag_field="kind", forbid_unknown_fields=True):
    """Each kind of stage has a subclass with a tag, by which a model file names it.

    Kernels check nothing, so a spec must refuse any value that would be unsafe: by a limit on
    the field's type where that will do, and otherwise in its check method.
    """

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    def replace(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)

    def check_limits(self) -> None:
        """msgspec applies the fields' limits only when it reads, so read this spec back."""
        try:
            msgspec.convert(to_plain(self), type(self))
        except msgspec.ValidationError as error:
            raise ValueError(f"invalid {self.kind} spec: {error}") from None


def to_plain(value: object) -> Any:
    """As dicts, lists and Python's own numbers. Training may have left NumPy's in a spec."""
    return msgspec.to_builtins(value, enc_hook=lambda number: number.item())


def require(condition: object, part: str) -> None:
    if not condition:
        raise ValueError(f"invalid {part}")


def are_within(low: int, high: int, *values: object) -> bool:
    """Whether all values are integers from low to high."""
    return all(type(value) is int and low <= value <= high for value in values)
