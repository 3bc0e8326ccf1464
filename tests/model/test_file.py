import hashlib
import io
import json
import os
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aedstream import AedstreamError, Detector, load_model
from aedstream.model.file import BUILT_IN, FORMAT_VERSION, save_model
from tests.helpers import TINY_MODEL, essence

PAYLOAD_AT = 52


def test_a_saved_model_gives_the_same_events(model, scene, scene_events, tmp_path):
    save_model(model, tmp_path / "copy.aed")
    detector = Detector(tmp_path / "copy.aed")
    assert essence(detector.push(scene) + detector.flush()) == essence(scene_events)


def test_an_interrupted_save_leaves_the_old_file_whole(model, tmp_path, monkeypatch):
    path = tmp_path / "model.aed"
    path.write_bytes(b"old")

    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        save_model(model, path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_any_changed_or_missing_byte_is_noticed(tmp_path):
    whole, path = BUILT_IN.read_bytes(), tmp_path / "bad.aed"
    for at in [0, 15, 16, 20, 51, 52, *np.random.default_rng(0).integers(len(whole), size=10)]:
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(AedstreamError, match=r"bad\.aed"):
                load_model(path)


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    whole = bytearray(BUILT_IN.read_bytes())
    whole[16] = FORMAT_VERSION + 1
    (tmp_path / "new.aed").write_bytes(whole)
    with pytest.raises(AedstreamError, match="upgrade aedstream"):
        load_model(tmp_path / "new.aed")


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("child0", lambda a: a + 10**6),
        ("feature3", lambda a: a - 1),
        ("threshold1", lambda a: np.zeros_like(a)),
        ("leaves20", lambda a: a[:-1]),
        ("weight2", lambda a: a[:, :, :, 1:]),
        ("bias0", lambda a: a * np.nan),
        ("bias0", lambda a: a.astype(object)),
        ("header", lambda a: a[:-9]),
    ],
)
def test_bad_contents_under_a_good_checksum_are_refused(tmp_path, name, spoil):
    whole, archive = BUILT_IN.read_bytes(), io.BytesIO()
    arrays = dict(np.load(io.BytesIO(whole[PAYLOAD_AT:])))
    np.savez(archive, **arrays | {name: spoil(arrays[name])})
    payload = archive.getvalue()
    (tmp_path / "bad.aed").write_bytes(whole[:20] + hashlib.sha256(payload).digest() + payload)
    with pytest.raises(AedstreamError, match="damaged"):
        load_model(tmp_path / "bad.aed")


def test_labels_must_differ(model):
    with pytest.raises(ValueError, match="labels"):
        replace(model, labels=(model.labels[1], *model.labels[1:]))


def rewrite(path, change):
    """Change a model's header, under a good checksum."""
    whole, archive = path.read_bytes(), io.BytesIO()
    arrays = dict(np.load(io.BytesIO(whole[PAYLOAD_AT:])))
    change(header := json.loads(arrays["header"].tobytes()))
    np.savez(archive, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    digest = hashlib.sha256(archive.getvalue()).digest()
    path.write_bytes(whole[:20] + digest + archive.getvalue())
    return path


@settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", 200)))
@given(
    st.data(), st.sampled_from([None, -1, 0, 1, 3, 10**4, 10**12, 0.5, "xia", "yu", [], {}, True])
)
def test_a_mangled_header_is_refused_or_runs(tmp_path_factory, scene, data, value):
    def mangle(node):
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if isinstance(node[key], dict | list) and node[key] and data.draw(st.integers(0, 9)):
            mangle(node[key])
        else:
            node[key] = value

    path = tmp_path_factory.getbasetemp() / "mangled.aed"
    released = TINY_MODEL.with_stem(data.draw(st.sampled_from(["format_1", "tiny", "xia", "yu"])))
    if data.draw(st.booleans()):
        save_model(load_model(released), path)
    else:
        path.write_bytes(released.read_bytes())
    rewrite(path, mangle)
    with suppress(AedstreamError):
        detector = Detector(path)
        events = detector.push(scene[12_000:32_000]) + detector.flush()
        assert len(events) % 2 == 0
