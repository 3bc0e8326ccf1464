"""The .aed file: a magic string, a format version, a SHA-256 of the rest, and a NumPy archive.

The archive has a JSON header, and the arrays of each layer, forest and template, numbered in order.
"""

import hashlib
import io
import json
import os
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from ..errors import AedstreamError
from ..kernels.layers import Layer, Net
from ..kernels.trees import Forest
from ..safe_files import write_file
from .context import ContextSpec
from .decoders import DecoderSpec
from .features import FeatureSpec
from .forests import Forests
from .frontend import FrontendSpec
from .kinds import any_kind_of
from .model import Model
from .old_formats import upgrade
from .patterns import PatternSpec
from .spec import to_plain
from .templates import ARRAY_NAMES, Template, TemplateSpec

FORMAT_VERSION = 3
MAX_BYTES = 1 << 30
BUILT_IN = Path(str(files(__package__) / "built_in" / "default.aed"))
_MAGIC = b"aedstream model\n"
_PREFIX = struct.Struct(f"<{len(_MAGIC)}sI32s")
# All that reading an archive with a good checksum and bad contents has been seen to raise.
_DAMAGE = (
    AttributeError,
    EOFError,
    LookupError,
    MemoryError,
    OverflowError,
    RuntimeError,
    TypeError,
    ValueError,
    msgspec.DecodeError,
    zipfile.BadZipFile,
    zlib.error,
)
Arrays = Mapping[str, np.ndarray]

if TYPE_CHECKING:
    _AnyFeatures = FeatureSpec
    _AnyDecoder = DecoderSpec
    _AnyPattern = PatternSpec
else:
    _AnyFeatures = any_kind_of(FeatureSpec)
    _AnyDecoder = any_kind_of(DecoderSpec)
    _AnyPattern = any_kind_of(PatternSpec)


class _ForestOutline(msgspec.Struct):
    """A forest without its arrays."""

    n_trees: int
    shifts: tuple[int, ...]
    earlier: tuple["_ForestOutline", ...]


class _Header(msgspec.Struct):
    labels: tuple[str, ...]
    about: dict[str, str]
    features: _AnyFeatures
    context_frames: int
    nets: list[tuple[Layer, ...]]
    forests: list[_ForestOutline]
    exclusive: bool
    decoder: _AnyDecoder
    patterns: tuple[_AnyPattern, ...]
    context: ContextSpec = msgspec.field(default_factory=ContextSpec)
    optional_labels: tuple[str, ...] = ()
    templates: tuple[TemplateSpec, ...] = ()


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Write atomically: a reader, or a crash, finds the old file or the new one."""
    header = _Header(
        labels=model.labels,
        about=dict(model.about),
        features=model.features,
        context_frames=model.frontend.context_frames,
        nets=[net.layers for net in model.frontend.nets],
        forests=[_outline(forest) for forest in model.forests.in_order()],
        exclusive=model.forests.exclusive,
        decoder=model.decoder,
        patterns=model.patterns,
        context=model.context,
        optional_labels=model.optional_labels,
        templates=tuple(template.spec for template in model.templates),
    )
    text = json.dumps(to_plain(header))
    arrays: dict[str, Any] = {"header": np.frombuffer(text.encode(), np.uint8)}
    layer_numbers = count()
    for net in model.frontend.nets:
        for weight, bias in zip(net.weights, net.biases, strict=True):
            number = next(layer_numbers)
            arrays[f"weight{number}"] = weight
            arrays[f"bias{number}"] = bias
    for number, forest in enumerate(model.forests.every()):
        arrays[f"feature{number}"] = forest.feature
        arrays[f"threshold{number}"] = forest.threshold
        arrays[f"child{number}"] = forest.child
        arrays[f"leaves{number}"] = forest.leaves
    for number, template in enumerate(model.templates):
        arrays |= {f"{name}{number}": array for name, array in template.arrays().items()}
    archive = io.BytesIO()
    np.savez_compressed(archive, allow_pickle=False, **arrays)
    payload = archive.getvalue()
    prefix = _PREFIX.pack(_MAGIC, FORMAT_VERSION, hashlib.sha256(payload).digest())
    write_file(path, prefix + payload)


def _outline(forest: Forest) -> _ForestOutline:
    earlier = tuple(_outline(part) for part in forest.earlier)
    return _ForestOutline(forest.n_trees, forest.shifts, earlier)


def load_model(path: str | os.PathLike[str] | None = None) -> Model:
    """Read and check a model file; without a path, the built-in one."""
    path = BUILT_IN if path is None else Path(path)
    try:
        version, payload = _read_payload(path)
        with np.load(io.BytesIO(payload), allow_pickle=False) as arrays:
            if sum(member.file_size for member in arrays.zip.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to over {MAX_BYTES >> 20} MB")
            fields = upgrade(json.loads(arrays["header"].tobytes()), version)
            return _assemble(msgspec.convert(fields, _Header), arrays)
    except OSError as error:
        raise AedstreamError(f"{path}: {error.strerror}; give the path of a .aed model") from None
    except _DAMAGE as error:
        raise AedstreamError(
            f"{path}: the model is damaged ({error}); copy or install it again"
        ) from None


def _read_payload(path: Path) -> tuple[int, bytes]:
    """Return the format's version, and the archive."""
    with path.open("rb") as file:
        prefix = file.read(_PREFIX.size)
        if not prefix.startswith(_MAGIC):
            raise AedstreamError(f"{path}: not an aedstream model; give the path of a .aed model")
        if len(prefix) < _PREFIX.size or path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is cut short, or over {MAX_BYTES >> 20} MB")
        payload = file.read()
    _, version, digest = _PREFIX.unpack(prefix)
    if not 1 <= version <= FORMAT_VERSION:
        raise AedstreamError(
            f"{path}: model format {version} is unknown to this release, which reads 1 to "
            f"{FORMAT_VERSION}; upgrade aedstream"
        )
    if hashlib.sha256(payload).digest() != digest:
        raise ValueError("its checksum does not match")
    return version, payload


def _assemble(header: _Header, arrays: Arrays) -> Model:
    layer_numbers = count()
    nets = tuple(_read_net(layers, arrays, layer_numbers) for layers in header.nets)
    forest_numbers = count()
    background, *others = (_read_forest(part, arrays, forest_numbers) for part in header.forests)
    n_classes = len(header.labels)
    first_onset = 1 if header.exclusive else n_classes
    first_offset = first_onset + n_classes
    forests = Forests(
        background=background,
        category=tuple(others[:first_onset]),
        onset=tuple(others[first_onset:first_offset]),
        offset=tuple(others[first_offset:]),
        exclusive=header.exclusive,
    )
    frontend = FrontendSpec(header.features, nets, header.context_frames)
    return Model(
        labels=header.labels,
        frontend=frontend,
        forests=forests,
        decoder=header.decoder,
        patterns=header.patterns,
        about=header.about,
        context=header.context,
        optional_labels=header.optional_labels,
        templates=_read_templates(header.templates, arrays),
    )


def _read_templates(specs: Sequence[TemplateSpec], arrays: Arrays) -> tuple[Template, ...]:
    return tuple(
        Template(spec, **{name: arrays[f"{name}{number}"] for name in ARRAY_NAMES})
        for number, spec in enumerate(specs)
    )


def _read_net(layers: Sequence[Layer], arrays: Arrays, numbers: Iterator[int]) -> Net:
    layer_numbers = [next(numbers) for _ in layers]
    weights = tuple(arrays[f"weight{number}"] for number in layer_numbers)
    biases = tuple(arrays[f"bias{number}"] for number in layer_numbers)
    return Net(tuple(layers), weights, biases)


def _read_forest(outline: _ForestOutline, arrays: Arrays, numbers: Iterator[int]) -> Forest:
    if any(part.earlier for part in outline.earlier):
        raise ValueError("invalid cascade")
    earlier = tuple(_read_forest(part, arrays, numbers) for part in outline.earlier)
    number = next(numbers)
    return Forest(
        n_trees=outline.n_trees,
        feature=arrays[f"feature{number}"],
        threshold=arrays[f"threshold{number}"],
        child=arrays[f"child{number}"],
        leaves=arrays[f"leaves{number}"],
        earlier=earlier,
        shifts=outline.shifts,
    )
