"""The ids by which Home Assistant knows a source. Each call of ids is a new run of the daemon."""

import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aedstream.sinks.alerts import SourceInfo
from aedstream.sinks.mqtt_identities import Identities, default_node, slug


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    return tmp_path / "aedstream" / "mqtt"


def source(address, name=None):
    """The name that the daemon would give it, and its description."""
    if "://" not in address:
        return name or address, SourceInfo(("alarm",), "device", address, bool(name))
    scheme, _, host, *_ = address.split("/")
    own_name = f"{scheme}//{host.rpartition('@')[2]}"
    return name or own_name, SourceInfo(("alarm",), "stream", address, bool(name))


def ids(*sources, node="pi"):
    named = {}
    for name, info in sources:
        named[f"{name} #2" if name in named else name] = info
    identities = Identities(node).assign(named).values()
    return [identity.unique_ids["binary_sensor/alarm"] for identity in identities]


@given(st.text("a_/+#é \0"), st.text("a_/+#é \0"))
def test_no_name_changes_an_mqtt_topic_or_takes_another(a, b):
    assert not set(slug(a)) & set("/+#é \0")
    assert (slug(a) == slug(b)) == (a == b)


def test_first_ids_are_those_that_0_2_0_published(state):
    assert ids(
        source("USB", name="hall"),
        source("Mic: USB Audio (hw:1,0)"),
        source("rtsps://cam:7441/TOKEN"),
        source("rtsp://admin:SECRET@nvr/live?channel=1"),
        source("rtsp://admin:SECRET@nvr/live?channel=2"),
    ) == [
        "aedstream_533ca5a138674d66",
        "aedstream_941d04c60d8246e5",
        "aedstream_3efeb68b78e37f3d",
        "aedstream_7eea99e2730ccd46",
        "aedstream_c58b9468f5ee70b0",
    ]
    saved = (state / "sources-pi.json").read_text()
    assert "TOKEN" not in saved
    assert "SECRET" not in saved


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (source("rtsp://10.0.0.5/live"), source("rtsp://10.0.0.9/live")),
        (source("rtsp://u:old@cam/live"), source("rtsp://u:new@cam/live")),
        (source("rtsps://cam/token1"), source("rtsps://cam/token2")),
        (source("rtsp://cam/live"), source("rtsp://cam/live", name="yard")),
        (source("rtsp://a/1", name="yard"), source("rtsp://b/2", name="yard")),
        (source("Mic: USB Audio (hw:1,0)"), source("Mic: USB Audio (hw:2,0)")),
        (source("Mic: USB Audio (hw:1,0)"), source("usb")),
        (source("default"), source("Mic: USB Audio (hw:1,0)")),
    ],
)
def test_ids_outlast_an_address(before, after):
    neighbour = source("rtsp://10.0.0.6/live")
    first = ids(neighbour, before)
    assert ids(after, neighbour) == first[::-1]
    assert ids(neighbour, after) == first


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (["rtsp://a/live", "rtsp://b/live"], ["rtsp://c/live", "rtsp://d/live"]),
        (["rtsp://a/live", "rtsp://b/live"], ["rtsp://c/live"]),
        (["rtsp://a/live"], ["rtsp://c/live", "rtsp://d/live"]),
        (["Mic (hw:1,0)", "Mic (hw:2,0)"], ["Mic (hw:3,0)", "Mic (hw:2,0)"]),
    ],
)
def test_a_doubtful_source_takes_nothing_until_it_is_named(before, after, caplog):
    old_ids = ids(*map(source, before))
    assert ids(*map(source, after))[0] not in old_ids
    assert "set name" in caplog.text
    old_name, _ = source(before[0])
    assert ids(source(after[0], name=old_name)) == old_ids[:1]


def test_a_newcomer_takes_neither_a_vacated_address_nor_a_long_absent_camera():
    [moved] = ids(source("rtsp://a/live"))
    assert ids(source("rtsp://b/live")) == [moved]
    stayed, newcomer = ids(source("rtsp://b/live"), source("rtsp://a/live"))
    assert stayed == moved != newcomer
    ids(source("USB"))
    assert ids(source("rtsp://c/live"))[0] not in (moved, newcomer)
    assert ids(source("rtsp://b/live")) == [moved]


def test_the_node_outlasts_the_hosts_name(monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "pi")
    assert default_node() == "pi"
    monkeypatch.setattr(socket, "gethostname", lambda: "3f9c1a")
    assert default_node() == "pi"


def test_two_nodes_on_one_host_keep_apart():
    upstairs = ids(source("rtsp://a/live"), node="up")
    downstairs = ids(source("rtsp://a/live"), node="down")
    assert upstairs != downstairs
    assert ids(source("rtsp://b/live"), node="up") == upstairs
    assert ids(source("rtsp://c/live"), node="down") == downstairs


@pytest.mark.parametrize("content", [b"", b"\xff", b"[]", b'{"version": 2, "sources": []}'])
def test_an_unreadable_file_is_named_and_left_alone(state, caplog, content):
    first = ids(source("USB"))
    (state / "sources-pi.json").write_bytes(content)
    assert ids(source("USB")) == first
    assert "sources-pi.json" in caplog.text
    assert (state / "sources-pi.json").read_bytes() == content


def test_an_unwritable_folder_stops_nothing(state, caplog):
    state.parent.write_text("a file is in the way")
    assert default_node() == socket.gethostname()
    assert ids(source("USB")) == ids(source("USB"))
    assert "XDG_STATE_HOME" in caplog.text
