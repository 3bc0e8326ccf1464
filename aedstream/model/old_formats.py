"""Converts the headers of older model files. Their arrays are the same in every format.

Each step writes the next format as it was then, so no step changes when a spec does.
"""

from typing import Any

Header = dict[str, Any]

_SHARED_FEATURES = (
    "kind",
    "sample_rate_hz",
    "window_samples",
    "hop_samples",
    "n_bands",
    "low_hz",
    "high_hz",
    "floor_rise",
    "floor_fall",
)
_FEATURES_OF_KIND = {
    "relative": ("range_db", "peak_fall_db"),
    "xia": ("sub_hop_samples",),
    "yu": (),
}
_SHARED_DECODING = ("thresholds", "intercepts", "slope", "gate", "merge_gap_s", "eager_threshold")
_VOTING = ("onset_edges", "offset_edges", "rates", "floors")
_DECODING_OF_KIND = {
    "votes": _VOTING,
    "xia": (*_VOTING, "lag_frames"),
    "yu": ("lag_frames", "window_frames", "min_active_frames"),
}


def upgrade(header: Header, version: int) -> Header:
    """Return the header in the current format."""
    for convert in (_format_1_to_2, _format_2_to_3)[version - 1 :]:
        header = convert(header)
    return header


def _format_1_to_2(header: Header) -> Header:
    """Format 1 had one net, no cascades, and one kind of each stage."""
    layers = header.pop("layers")
    for layer in layers:
        layer["activation"] = "relu" if layer.pop("relu") else "none"
    return header | {
        "features": header["features"] | {"kind": "relative"},
        "context_frames": 0,
        "nets": [layers],
        "forests": [
            {"n_trees": forest["n_trees"], "shifts": [0], "earlier": []}
            for forest in header["forests"]
        ],
        "exclusive": False,
        "votes": header["votes"] | {"decoder": "votes", "merge_gap_s": 0.3},
    }


def _format_2_to_3(header: Header) -> Header:
    """Format 2 gave each stage the fields of every kind, and all classes one vote floor."""
    features = header["features"]
    feature_fields = _SHARED_FEATURES + _FEATURES_OF_KIND[features["kind"]]
    votes = header.pop("votes")
    votes["floors"] = [votes["floor"]] * len(header["labels"])
    votes.setdefault("eager_threshold", None)
    decoder_fields = _SHARED_DECODING + _DECODING_OF_KIND[votes["decoder"]]
    return header | {
        "features": {name: features[name] for name in feature_fields},
        "decoder": {"kind": votes["decoder"]} | {name: votes[name] for name in decoder_fields},
        "patterns": [pattern | {"kind": "beeps"} for pattern in header["patterns"]],
    }
