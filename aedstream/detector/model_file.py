"""The .aed file: a magic string, a format version, a SHA-256 of the rest, and a NumPy archive."""

import hashlib
import io
import json
import os
import struct
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import AedstreamError
from .features import FeatureSpec
from .forests import Forest, Forests
from .layers import Layer, Net
from .model import Model
from .patterns import Pattern
from .votes import VoteSpec

FORMAT_VERSION = 1
MAX_BYTES = 1 << 30
BUILT_IN = Path(__file__).parent.parent / "models" / "default.aed"
_MAGIC = b"aedstream model\n"
_PREFIX = struct.Struct(f"<{len(_MAGIC)}sI32s")
_FOREST_ARRAYS = ("feature", "threshold", "child", "leaves")


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Write atomically: a reader, or a crash, finds the old file or the new one."""
    forests = model.forests.in_order()
    header = {
        "labels": model.labels,
        "about": dict(model.about),
        "features": asdict(model.features),
        "layers": [asdict(layer) for layer in model.net.layers],
        "forests": [{"n_trees": forest.n_trees, "depth": forest.depth} for forest in forests],
        "votes": asdict(model.votes),
        "patterns": [asdict(pattern) for pattern in model.patterns],
    }
    arrays: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    for i, (weight, bias) in enumerate(zip(model.net.weights, model.net.biases, strict=True)):
        arrays |= {f"weight{i}": weight, f"bias{i}": bias}
    for i, forest in enumerate(forests):
        arrays |= {f"{name}{i}": getattr(forest, name) for name in _FOREST_ARRAYS}
    archive = io.BytesIO()
    np.savez_compressed(archive, allow_pickle=False, **arrays)
    payload = archive.getvalue()
    partial = Path(f"{path}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(
                _PREFIX.pack(_MAGIC, FORMAT_VERSION, hashlib.sha256(payload).digest()) + payload
            )
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def load_model(path: str | os.PathLike[str] | None = None) -> Model:
    """Read and check a model file; without a path, the built-in one."""
    path = BUILT_IN if path is None else Path(path)
    try:
        with np.load(io.BytesIO(_read_payload(path)), allow_pickle=False) as arrays:
            if sum(member.file_size for member in arrays.zip.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to over {MAX_BYTES >> 20} MB")
            return _assemble(json.loads(arrays["header"].tobytes()), arrays)
    except OSError as error:
        raise AedstreamError(f"{path}: {error.strerror}; give the path of a .aed model") from None
    except (
        ValueError, TypeError, LookupError, AttributeError, EOFError, MemoryError, RuntimeError,
        zipfile.BadZipFile, zlib.error,
    ) as error:  # fmt: skip
        raise AedstreamError(
            f"{path}: the model is damaged ({error}); copy or install it again"
        ) from None


def _read_payload(path: Path) -> bytes:
    with path.open("rb") as file:
        prefix = file.read(_PREFIX.size)
        if not prefix.startswith(_MAGIC):
            raise AedstreamError(f"{path}: not an aedstream model; give the path of a .aed model")
        if len(prefix) < _PREFIX.size or path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is cut short, or over {MAX_BYTES >> 20} MB")
        payload = file.read()
    _, version, digest = _PREFIX.unpack(prefix)
    if version != FORMAT_VERSION:
        raise AedstreamError(
            f"{path}: model format {version} is unknown to this release, which reads format "
            f"{FORMAT_VERSION}; upgrade aedstream"
        )
    if hashlib.sha256(payload).digest() != digest:
        raise ValueError("its checksum does not match")
    return payload


def _with_tuples(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()
    }


def _assemble(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Model:
    layers = tuple(Layer(**_with_tuples(fields)) for fields in header["layers"])
    weights, biases = (
        tuple(arrays[f"{name}{i}"] for i in range(len(layers))) for name in ("weight", "bias")
    )
    forests = tuple(
        Forest(
            fields["n_trees"], fields["depth"], *(arrays[f"{name}{i}"] for name in _FOREST_ARRAYS)
        )
        for i, fields in enumerate(header["forests"])
    )
    n = len(header["labels"])
    return Model(
        labels=tuple(header["labels"]),
        features=FeatureSpec(**header["features"]),
        net=Net(layers, weights, biases),
        forests=Forests(
            forests[0], forests[1 : n + 1], forests[n + 1 : 2 * n + 1], forests[2 * n + 1 :]
        ),
        votes=VoteSpec(**_with_tuples(header["votes"])),
        patterns=tuple(Pattern(**fields) for fields in header["patterns"]),
        about=header["about"],
    )
