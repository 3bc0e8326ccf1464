"""SIGHUP, and the settings file."""

import signal
import subprocess
from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aedstream import AedstreamError
from aedstream.daemon.config import load_config
from aedstream.detector.detector import finished
from aedstream.model.file import save_model
from tests.helpers import PROJECT, events_in


def reload(hall):
    hall.daemon.send_signal(signal.SIGHUP)
    return next(line.decode() for line in hall.daemon.stderr if b"reload" in line)


def test_a_new_model_takes_over_an_open_event_and_a_bad_one_is_refused(fed, model, tmp_path):
    path = tmp_path / "m.aed"
    config = tmp_path / "a.toml"
    save_model(model, path)
    config.write_text('model = "m.aed"')
    hall = fed("--config", config, model=None, stderr=subprocess.PIPE)
    start = hall.start_siren()
    hall.sound(5, siren=True)

    path.write_bytes(path.read_bytes()[:-1])
    assert "damaged" in reload(hall)
    save_model(replace(model, about={"summary": "new"}), path)
    config.write_text('model = "m.aed"\nsensitivty = 0.6')
    assert "sensitivty" in reload(hall)
    config.write_text('model = "m.aed"\nmetrics = "127.0.0.1:1"')
    assert "restart" in reload(hall)
    config.write_text('model = "m.aed"\nsensitivity = 0.6')
    assert reload(hall).endswith("reloaded\n")

    end = hall.stop_siren()
    assert (end["id"], end["reason"]) == (start["id"], "offset")
    undisturbed = finished(events_in(model, hall.sent()))[0]
    assert end["onset"] == undisturbed.onset
    assert hall.subscriber.events("start") == [start]

    renamed = tuple(label.replace("siren", "wail") for label in model.labels)
    start = hall.start_siren()
    save_model(replace(model, labels=renamed), path)
    reload(hall)
    assert hall.subscriber.until(phase="end")["id"] == start["id"]
    assert hall.subscriber.until(phase="start")["label"] == "wail"
    assert hall.subscriber.until(state="listening")["dropped_seconds"] == 0


def test_sources_come_and_go_without_disturbing_the_others(fed, siren_file, tmp_path):
    config = tmp_path / "a.toml"
    config.write_text("")
    hall = fed("--config", config, stderr=subprocess.PIPE)
    config.write_text(f'[[sources]]\nname = "yard"\ninput = "{siren_file}"\nlabels = ["siren"]')
    reload(hall)
    hall.subscriber.until(phase="start", source="yard")
    config.write_text("")
    reload(hall)
    assert hall.subscriber.until(phase="end", source="yard")["reason"] == "shutdown"
    assert hall.start_siren()["source"] == "hall"


def load(tmp_path, text, **flags):
    (tmp_path / "a.toml").write_bytes(text.encode(errors="replace"))
    return load_config(tmp_path / "a.toml", flags)


def test_sources_inherit_from_the_top_and_flags_override_both(tmp_path):
    text = (
        '\ufeffmodel = "m.aed"\r\nsensitivity = 0.7\r\n'
        '[[sources]]\ndevice = "USB"\n[[sources]]\ninput = "a.wav"\nsensitivity = {cough = 0.9}'
    )
    usb, file = load(tmp_path, text).sources
    assert (usb.model, usb.sensitivity, usb.wait) == (tmp_path / "m.aed", 0.7, True)
    assert (file.input, file.sensitivity) == (str(tmp_path / "a.wav"), {"cough": 0.9})
    assert load(tmp_path, text, sensitivity=0.2).sources[1].sensitivity == 0.2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[[sources]]\ndevise = 'a'", r"unknown setting `devise`.*sources\[0\]"),
        ("[[sources]]\ndevice = 'a'\ninput = 'b'", "not both"),
        ("sources = [{name = 'a'}, {name = 'a'}]", "two sources"),
        ("store.path = 3", "path"),
        ("rules.cough.hold_s = nan", "hold_s"),
        ("version = 2", "version"),
        ("a = [", "not valid TOML"),
        ("a = " + "[" * 5000, "not valid TOML"),
    ],
)
def test_a_bad_file_names_the_setting(tmp_path, text, words):
    with pytest.raises(AedstreamError, match=words):
        load(tmp_path, text)


EXAMPLE = (PROJECT / "deploy" / "aedstream.toml").read_text().replace("#:", "")


def test_the_example_is_valid_with_every_option_on(tmp_path):
    assert load(tmp_path, EXAMPLE).mqtt


@given(st.integers(0, len(EXAMPLE)), st.integers(0, 9), st.text('[]{}=".\n019-ae\\u\0', max_size=6))
def test_a_mangled_file_loads_or_gives_one_line(tmp_path_factory, at, n_cut, junk):
    with suppress(AedstreamError):
        config = load(tmp_path_factory.mktemp("c"), EXAMPLE[:at] + junk + EXAMPLE[at + n_cut :])
        assert config.sources


def test_a_rule_that_names_an_optional_label_asks_for_it(fed, model, tmp_path):
    config = tmp_path / "a.toml"
    save_model(replace(model, optional_labels=("siren",)), tmp_path / "m.aed")
    config.write_text('model = "m.aed"')
    hall = fed("--config", config, model=None, stderr=subprocess.PIPE)
    before_s = hall.subscriber.until(clock=bool)["clock"]
    hall.sound(3, siren=True)
    hall.sound(5)
    hall.subscriber.until(clock=lambda seconds: seconds > before_s + 8)
    assert hall.subscriber.events("start") == []

    config.write_text('model = "m.aed"\nrules.siren.hold_s = 1')
    assert reload(hall).endswith("reloaded\n")
    assert hall.start_siren()["label"] == "siren"
