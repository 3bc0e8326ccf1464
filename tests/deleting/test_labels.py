"""Deleting a taught label, while the others go on working."""

import shutil
from contextlib import closing
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from aedstream import load_model
from aedstream.daemon.deleted_labels import without_deleted_labels
from aedstream.daemon.settings import Config, SourceSettings
from aedstream.deleting.labels import delete_label
from aedstream.errors import AedstreamError
from aedstream.sinks.settings import Storage
from aedstream.store.listening import LabelChange
from aedstream.store.models import RetrainedModels, taught_labels
from aedstream.store.writer import Writer
from tests.deleting.stock import TUNES, ZERO_S, heard, places_of, put_example, teach
from tests.helpers import PROJECT, TINY_MODEL, essence, events_in
from tests.sinks.stores import column
from tests.tunes import played, tune

RELEASED = PROJECT / "tests" / "released"


@pytest.fixture
def store(tmp_path, model):
    """Three retrainings, and a fourth that was undone. All but the first have zqchime."""
    folder = tmp_path / "store"
    folder.mkdir()
    with closing(Writer(folder)) as writer:
        writer.add([LabelChange("hall", ["doorbell", "zqchime"], ZERO_S)])
        writer.add(heard(1, 10, label="zqchime") + heard(2, 20, label="doorbell"))
    teach(folder, model, "doorbell")
    paths = [teach(folder, model, "zqchime", "doorbell") for _ in range(3)]
    RetrainedModels(folder, TINY_MODEL).withdraw(paths[-1])
    put_example(folder, "not_zqchime", "9f2c-9.wav")
    return folder


def latest(store):
    return load_model(RetrainedModels(store, TINY_MODEL).latest())


def taught_in_each_model(store):
    return [taught_labels(load_model(path)) for path in store.glob("models/**/*.aed")]


def test_it_goes_from_every_model_and_the_others_are_heard_as_before(store, scene):
    samples = np.r_[played(np.random.default_rng(1), *map(tune, TUNES.values())), scene]
    before = events_in(latest(store), samples)
    assert {"doorbell", "zqchime"} < {event.label for event in before}
    outcome = delete_label(store, "ZQchime", with_events=False)
    assert (len(outcome.examples), outcome.n_models, outcome.notes) == (2, 3, [])
    others = [event for event in before if event.label != "zqchime"]
    assert essence(events_in(latest(store), samples)) == essence(others)
    assert taught_in_each_model(store) == [("doorbell",)] * 2
    assert [path.name for path in store.glob("corrections/*")] == ["doorbell"]
    assert column(store) == [1, 2]

    delete_label(store, "zqchime", with_events=True)
    assert column(store) == [2]
    assert places_of("zqchime", store) == []
    delete_label(store, "doorbell", with_events=False)
    assert taught_in_each_model(store) == []


def test_after_an_interruption_at_any_file_the_doorbell_stays_and_a_repeat_ends_it(
    store, tmp_path, monkeypatch
):
    unlink = Path.unlink
    for n_allowed in count():
        copy = shutil.copytree(store, tmp_path / str(n_allowed))
        allowed = iter(range(n_allowed))

        def interrupted(path, allowed=allowed, **options):
            if path.exists() and next(allowed, None) is None:
                raise KeyboardInterrupt
            unlink(path, **options)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "unlink", interrupted)
            try:
                delete_label(copy, "zqchime", with_events=True)
                break
            except KeyboardInterrupt:
                pass
        assert "doorbell" in latest(copy).labels
        delete_label(copy, "zqchime", with_events=True)
        assert set(taught_in_each_model(copy)) == {("doorbell",)}
        assert places_of("zqchime", copy) == []
    assert n_allowed >= 5


def test_a_training_that_was_under_way_cannot_bring_it_back(store):
    models = RetrainedModels(store, TINY_MODEL)
    work = models.make_root() / ".training-1"
    work.mkdir()
    trained = models.latest().read_bytes()
    (work / "0.aed").write_bytes(trained)
    delete_label(store, "zqchime", with_events=False)
    assert not (work / "0.aed").exists()
    (work / "1.aed").write_bytes(trained)
    with pytest.raises(AedstreamError, match="deleted during the training"):
        models.add(work / "1.aed")


def test_a_built_in_label_loses_its_examples_and_stays_and_links_are_not_followed(store, tmp_path):
    outside = put_example(tmp_path, "mine", "knock.wav")
    put_example(store, "knock", "1.wav")
    (store / "corrections" / "knock" / "notes.txt").touch()
    (store / "corrections" / "not_knock").symlink_to(outside.parent)
    outcome = delete_label(store, "knock", with_events=False)
    assert [path.name for path in store.glob("corrections/*knock/*")] == ["notes.txt"]
    assert outside.exists()
    assert "knock" in latest(store).labels
    assert "until the next retraining" in outcome.notes[0]


def test_a_released_model_keeps_its_corrections_until_a_retraining_replaces_it(tmp_path, scene):
    store = shutil.copytree(RELEASED / "store", tmp_path / "store")
    models = RetrainedModels(store, RELEASED / "base.aed")
    before = load_model(models.latest())
    outcome = delete_label(store, "thud", with_events=False)
    after = load_model(models.latest())
    assert after.labels == before.labels[:-1]
    others = events_in(before, scene, labels=after.all_labels)
    assert others
    assert essence(events_in(after, scene)) == essence(others)
    assert "traces" in outcome.notes[0]

    with_traces = models.latest()
    models.add(Path(shutil.copy(RELEASED / "base.aed", store / "new.aed")))
    models.prune()
    assert not with_traces.exists()


def test_settings_may_name_a_deleted_label_but_not_a_misspelt_one(store):
    delete_label(store, "zqchime", with_events=False)
    config = Config(store=Storage(path=store))
    named = SourceSettings(
        labels=("knock", "zqchime", "nock"),
        sensitivity={"zqchime": 0.7, "*": 0.4},
        merge_gap_s={"zqchime": 2},
    )
    assert without_deleted_labels(config, named, latest(store)) == SourceSettings(
        labels=("knock", "nock"), sensitivity={"*": 0.4}, merge_gap_s={}
    )
