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
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np

from ..detector.decoder import VoteSpec
from ..detector.features import FeatureSpec
from ..detector.forests import Forest, Forests
from ..detector.nets import Front
from ..detector.patterns import Pattern
from ..errors import AedstreamError
from ..kernels.layers import Layer, Net
from ..safe_files import write_file
from .model import Model

FORMAT_VERSION = 3
MAX_BYTES = 1 << 30
BUILT_IN = Path(__file__).with_name("built_in") / "default.aed"
_MAGIC = b"aedstream model\n"
_PREFIX = struct.Struct(f"<{len(_MAGIC)}sI32s")
_FOREST_ARRAYS = ("feature", "threshold", "child", "leaves")


def _outline(forest: Forest) -> dict[str, Any]:
    earlier = [_outline(part) for part in forest.earlier]
    return {"n_trees": forest.n_trees, "shifts": forest.shifts, "earlier": earlier}


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Write atomically: a reader, or a crash, finds the old file or the new one."""
    nets = model.front.nets
    header = {
        "labels": model.labels,
        "about": dict(model.about),
        "features": asdict(model.features),
        "context_frames": model.front.context_frames,
        "nets": [[asdict(layer) for layer in net.layers] for net in nets],
        "forests": [_outline(forest) for forest in model.forests.in_order()],
        "exclusive": model.forests.exclusive,
        "votes": asdict(model.votes),
        "patterns": [asdict(pattern) for pattern in model.patterns],
    }
    arrays: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    pairs = (pair for net in nets for pair in zip(net.weights, net.biases, strict=True))
    for i, (weight, bias) in enumerate(pairs):
        arrays |= {f"weight{i}": weight, f"bias{i}": bias}
    for i, forest in enumerate(model.forests.every()):
        arrays |= {f"{name}{i}": getattr(forest, name) for name in _FOREST_ARRAYS}
    archive = io.BytesIO()
    np.savez_compressed(archive, allow_pickle=False, **arrays)
    payload = archive.getvalue()
    write_file(
        path, _PREFIX.pack(_MAGIC, FORMAT_VERSION, hashlib.sha256(payload).digest()) + payload
    )


def load_model(path: str | os.PathLike[str] | None = None) -> Model:
    """Read and check a model file; without a path, the built-in one."""
    path = BUILT_IN if path is None else Path(path)
    try:
        version, payload = _read_payload(path)
        with np.load(io.BytesIO(payload), allow_pickle=False) as arrays:
            if sum(member.file_size for member in arrays.zip.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to over {MAX_BYTES >> 20} MB")
            header = json.loads(arrays["header"].tobytes())
            if version == 1:
                _from_format_1(header)
            if version <= 2:
                _from_format_2(header)
            return _assemble(header, arrays)
    except OSError as error:
        raise AedstreamError(f"{path}: {error.strerror}; give the path of a .aed model") from None
    except (
        ValueError, TypeError, LookupError, AttributeError, EOFError, MemoryError, RuntimeError,
        OverflowError, zipfile.BadZipFile, zlib.error,
    ) as error:  # fmt: skip
        raise AedstreamError(
            f"{path}: the model is damaged ({error}); copy or install it again"
        ) from None


def _read_payload(path: Path) -> tuple[int, bytes]:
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


def _with_tuples(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()
    }


def _from_format_1(header: dict[str, Any]) -> None:
    layers = header.pop("layers")
    for layer in layers:
        layer["activation"] = "relu" if layer.pop("relu") else "none"
    for forest in header["forests"]:
        forest |= {"shifts": [0], "earlier": []}
    header |= {"nets": [layers], "context_frames": 0, "exclusive": False}


def _from_format_2(header: dict[str, Any]) -> None:
    votes = header["votes"]
    votes["floors"] = [votes.pop("floor")] * len(header["labels"])


def _assemble(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Model:
    layer_numbers, forest_numbers = count(), count()

    def read_net(outlines: list[Any]) -> Net:
        numbers = list(islice(layer_numbers, len(outlines)))
        return Net(
            tuple(Layer(**_with_tuples(fields)) for fields in outlines),
            *(tuple(arrays[f"{name}{i}"] for i in numbers) for name in ("weight", "bias")),
        )

    def read_forest(outline: Mapping[str, Any]) -> Forest:
        earlier = tuple(read_forest(part | {"earlier": []}) for part in outline["earlier"])
        number = next(forest_numbers)
        feature, threshold, child, leaves = (arrays[f"{name}{number}"] for name in _FOREST_ARRAYS)
        shifts = tuple(outline["shifts"])
        return Forest(outline["n_trees"], feature, threshold, child, leaves, earlier, shifts)

    background, *others = map(read_forest, header["forests"])
    n = len(header["labels"])
    split = 1 if header["exclusive"] else n
    groups = others[:split], others[split : split + n], others[split + n :]
    category, onset, offset = map(tuple, groups)
    nets = tuple(map(read_net, header["nets"]))
    return Model(
        labels=tuple(header["labels"]),
        front=Front(FeatureSpec(**header["features"]), nets, header["context_frames"]),
        forests=Forests(background, category, onset, offset, header["exclusive"]),
        votes=VoteSpec(**_with_tuples(header["votes"])),
        patterns=tuple(Pattern(**fields) for fields in header["patterns"]),
        about=header["about"],
    )
