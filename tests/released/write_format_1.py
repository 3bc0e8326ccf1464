"""Writes tiny.aed's net and forests as format_1.aed. Run it with commit 6d4a14e on PYTHONPATH."""

import io
import json
from pathlib import Path

import numpy as np
from aedstream.detector.layers import Layer, Net
from aedstream.detector.model import Model
from aedstream.detector.model_file import save_model

import aedstream
from aedstream.detector.features import FeatureSpec
from aedstream.detector.forests import Forest, Forests
from aedstream.detector.votes import VoteSpec

PAYLOAD_AT = 52
DEPTH = 12
arrays = np.load(io.BytesIO(Path("tiny.aed").read_bytes()[PAYLOAD_AT:]))
header = json.loads(arrays["header"].tobytes())


def read_net():
    layers = []
    for fields in header["nets"][0]:
        fields["relu"] = fields.pop("activation") == "relu"
        fields["stride"] = tuple(fields["stride"])
        layers.append(Layer(**fields))
    weights = tuple(arrays[f"weight{i}"] for i in range(len(layers)))
    biases = tuple(arrays[f"bias{i}"] for i in range(len(layers)))
    return Net(tuple(layers), weights, biases)


def read_forests():
    forests = []
    for i, outline in enumerate(header["forests"]):
        tables = [arrays[f"{name}{i}"] for name in ("feature", "threshold", "child", "leaves")]
        forests.append(Forest(outline["n_trees"], DEPTH, *tables))
    n = len(header["labels"])
    return Forests(forests[0], *(tuple(forests[at : at + n]) for at in (1, 1 + n, 1 + 2 * n)))


votes = VoteSpec(**{name: header["votes"][name] for name in VoteSpec.__dataclass_fields__})
patterns = aedstream.load_model().patterns
model = Model(tuple(header["labels"]), FeatureSpec(), read_net(), read_forests(), votes, patterns)
save_model(model, "format_1.aed")
events = aedstream.detect("scene.flac", "format_1.aed", sensitivity=0.8)
rows = [[e.label, e.onset, e.offset, e.decided, e.confidence] for e in events]
Path("format_1.json").write_text(json.dumps(rows) + "\n")
