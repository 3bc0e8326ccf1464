import shutil
from contextlib import ExitStack
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aedstream import Detector
from aedstream.daemon.choices import Change, Choices, Selection
from aedstream.daemon.config import load_config
from aedstream.daemon.outputs import Outputs
from aedstream.daemon.page_folder import page_folder
from aedstream.daemon.settings import Config, Web
from aedstream.daemon.supervisor import Daemon
from aedstream.model.file import save_model
from aedstream.store.models import TAUGHT_ON_THE_PAGE
from tests.helpers import TINY_MODEL, free_endpoint

VALUES = st.sampled_from([None, 0.2, 0.5, 0.8])
STEPS = st.tuples(st.sampled_from(["page", "file"]), st.sampled_from(["*", "knock"]), VALUES)


@given(st.lists(STEPS, max_size=12))
def test_the_last_change_to_each_sensitivity_wins(model, steps):
    in_file = {"*": 0.5, "knock": None}
    expected = dict(in_file)
    choices = Choices()

    def configured():
        given = {label: value for label, value in in_file.items() if value is not None}
        return Selection(model, model.all_labels, given)

    for place, label, value in steps:
        if place == "page":
            choices = choices.after(Change(sensitivity={label: value}), configured())
            expected[label] = value or in_file[label]
        elif value != in_file[label] and (value or label != "*"):
            in_file[label] = expected[label] = value
        choices = choices.without_outdated(configured())
        sensitivity = choices.applied_to(configured()).sensitivity
        assert {label: sensitivity.get(label) for label in expected} == expected


@pytest.fixture
def start(tmp_path, scene_file):
    """Make a daemon from a source's settings, in place of the last. It never runs or serves."""
    shutil.copy(TINY_MODEL, tmp_path / "m.aed")
    with ExitStack() as opened:

        def make(settings='name = "hall"'):
            opened.close()
            path = tmp_path / "a.toml"
            source = f'[[sources]]\ninput = "{scene_file}"\n{settings}'
            path.write_text(f'model = "m.aed"\nweb.address = "localhost:1"\n{source}')
            config = load_config(path, {"publish": free_endpoint()})
            return Daemon(config, opened.enter_context(Outputs(config)))

        yield make


def detector_of(daemon):
    (worker,) = daemon.workers.values()
    return worker.listener.detector


def test_a_sensitivity_needs_no_new_detector_and_waits_for_its_source(start, model):
    daemon = start()
    detector = detector_of(daemon)
    daemon.choose("hall", Change(sensitivity={"knock": 0.9}))
    daemon.choose("hall", Change(sensitivity={"*": 0.1}))
    daemon.reload()
    expected = Detector(model, sensitivity={"*": 0.1, "knock": 0.9}).thresholds()
    assert detector_of(daemon) is detector
    np.testing.assert_array_equal(detector.thresholds(), expected)

    renamed = start('name = "attic"')
    assert detector_of(renamed).sensitivity == {"*": 0.5}
    renamed.choose("attic", Change(labels={"speech": False}))
    np.testing.assert_array_equal(detector_of(start()).thresholds(), expected)


def test_choices_for_a_taught_label_wait_for_it_and_never_leave_a_source_deaf(
    start, model, tmp_path, caplog
):
    def use(labels, **changes):
        save_model(replace(model, labels=labels, **changes), tmp_path / "m.aed")

    taught = ("alarm", "thud", "siren", "speech")
    about = {TAUGHT_ON_THE_PAGE: "thud"}
    use(taught, about=about)
    daemon = start('name = "hall"\nlabels = ["siren"]')
    daemon.choose("hall", Change(labels={"thud": False}, sensitivity={"thud": 0.9}))
    assert daemon.outputs.sources["hall"].labels == ("siren",)

    def labels_after_undo_and_redo():
        use(model.labels)
        daemon.reload()
        undone = detector_of(daemon).labels
        use(taught, about=about)
        daemon.reload()
        return undone, detector_of(daemon).labels

    assert labels_after_undo_and_redo() == (("siren",), ("siren",))
    assert detector_of(daemon).sensitivity["thud"] == 0.9
    daemon.choose("hall", Change(labels={"thud": None, "siren": False}))
    assert labels_after_undo_and_redo() == (("siren",), ("thud",))
    assert "leave no label" in caplog.text


def test_a_label_that_the_file_comes_to_agree_on_is_the_files_again(start):
    daemon = start('name = "hall"\nlabels = ["siren"]')
    daemon.choose("hall", Change(labels={"knock": True, "speech": True}))
    start('name = "hall"\nlabels = ["siren", "knock"]')
    assert detector_of(start('name = "hall"\nlabels = ["alarm"]')).labels == ("alarm", "speech")


@pytest.mark.parametrize(
    "content",
    [b"", b"\xff\xfe", b'{"version": 2, "sources": {}}', b'{"version": 1, "sources": {"hall": 1}}'],
)
def test_an_unreadable_file_stops_nothing_and_is_kept(start, model, caplog, content):
    path = page_folder(Config(web=Web(address="localhost:1"))) / "choices.json"
    path.parent.mkdir(parents=True)
    path.write_bytes(content)
    daemon = start()
    assert detector_of(daemon).labels == model.all_labels
    assert "passing over the page's choices" in caplog.text
    daemon.choose("hall", Change(labels={"knock": False}))
    assert [kept.read_bytes() for kept in path.parent.glob("choices-unreadable-*")] == [content]
    saved = {"version": 1, "sources": {"hall": {"labels": {"knock": False}}}}
    assert msgspec.json.decode(path.read_bytes()) == saved
