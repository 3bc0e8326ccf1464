"""What released code wrote opens whole. See released/README.md."""

import json
import os
import shutil
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from aedstream import detect, load_model, subscribe
from aedstream.daemon.config import load_config
from aedstream.daemon.models import ModelCache
from aedstream.daemon.settings import Config
from aedstream.model.file import save_model
from aedstream.sinks.settings import Rule, Storage
from aedstream.store import clips
from aedstream.store.database import FORMAT_VERSION
from aedstream.store.history import History, Query
from aedstream.store.models import RetrainedModels, fingerprint, is_made_from
from aedstream.web.corrections import Corrections
from tests.helpers import PATIENCE_S, PROJECT, run, wait_for
from tests.sinks.stores import add_and_wait, column, published, running

RELEASED = PROJECT / "tests" / "released"
FOR_EVER = 1e5


@pytest.fixture
def files(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "released")


@pytest.mark.parametrize("name", ["format_1", "tiny", "taught", "corrected", "xia", "yu"])
def test_a_model_finds_what_it_did_even_once_saved_again(name, tmp_path):
    folder = RELEASED / "models"
    expected = json.loads((folder / f"{name}.json").read_text())
    save_model(load_model(folder / f"{name}.aed"), tmp_path / "again.aed")
    for path in (folder / f"{name}.aed", tmp_path / "again.aed"):
        events = detect(folder / "scene.flac", path, sensitivity=0.8)
        assert [[e.label, e.onset, e.offset, e.decided] for e in events] == [
            row[:4] for row in expected
        ]
        # Processors differ in their rounding.
        assert [e.confidence for e in events] == pytest.approx(
            [row[4] for row in expected], abs=0.002
        )


def test_settings_keep_their_meaning(files):
    path = files / "settings.toml"
    path.write_text(path.read_text().replace("#:", ""))
    config = load_config(path, {})
    hall, yard = config.sources
    assert (hall.name, hall.device, len(hall.labels)) == ("hall", "USB", 6)
    assert (hall.model, hall.sensitivity) == (files / "my.aed", {"*": 0.5, "baby_cry": 0.8})
    assert yard.input == "rtsp://user:password@camera.example/stream"
    assert yard.labels == ("dog_bark", "glass_break")
    assert (config.metrics, config.web.address) == ("127.0.0.1:9556", "127.0.0.1:8765")
    assert (config.store.max_mb, config.store.max_days) == (1000, 30)
    assert config.mqtt.password_file == files / "mqtt-password"
    assert config.webhooks[0].labels == ("smoke_alarm", "glass_break")
    assert config.rules == {"dog_bark": Rule(count=3, within_s=20, hold_s=30, cooldown_s=300)}


def test_a_store_keeps_its_events_clips_and_corrections_and_takes_more(files):
    folder = files / "store"
    queries = ["SELECT id FROM about", "SELECT body FROM messages", "SELECT count FROM hours"]
    with running(folder, max_days=FOR_EVER) as store:
        assert [len(column(folder, query)) for query in queries] == [1, 8, 1]
        assert (store.id, store.position) == ("73ef5c88be891ae0", 8)
        events = History(folder).events(Query()).rows
        add_and_wait(store, 5, 6)
    assert {event["number"]: event["verdict"] for event in events} == {
        1: "wrong: thud",
        3: None,
        5: "wrong: thud",
        7: None,
    }
    for event in events:
        written = RELEASED / "store" / "clips" / f"{event['number']}.wav"
        assert clips.find(folder, event).read_bytes() == written.read_bytes()
    assert Corrections(folder).counts() == {"not_knock": 2, "thud": 2}
    assert column(folder, "SELECT sum(count) FROM hours") == [6]
    assert column(folder, "PRAGMA user_version") == [FORMAT_VERSION]
    assert column(folder, "SELECT name FROM sqlite_master WHERE sql LIKE '%CONFLICT DO%'") == []


def test_its_clips_still_expire_but_not_a_file_that_took_ones_name(files, monkeypatch):
    folder = files / "store"
    (folder / "clips" / "7.wav").write_bytes(b"mine")
    monkeypatch.setattr("aedstream.sinks.store._DAY_S", -1e10)  # whatever today's date is
    with running(folder):
        wait_for(lambda: column(folder) == [])
    assert os.listdir(folder / "clips") == ["7.wav"]


def test_a_bookmark_goes_on_from_its_place(files):
    with (
        running(files / "store", max_days=FOR_EVER) as store,
        published(store) as (endpoint, _),
        subscribe(endpoint, resume=files / "bookmark", timeout_s=PATIENCE_S) as events,
    ):
        add_and_wait(store, 5)
        assert [event.position for event in islice(events, 6)] == [5, 6, 7, 8, 9, 10]
        assert events.lost == 0


def test_a_journal_still_spares_its_file(files):
    journal = files / "journal"
    audio = files / "knock.wav"
    folder = json.dumps(str(files)).strip('"')
    journal.write_text(journal.read_text().replace("/tmp/released-files", folder))
    # Wiped, but with its size and date as they were: its events can come from the journal alone.
    audio.write_bytes(bytes(audio.stat().st_size))
    os.utime(audio, (1_800_000_000, 1_800_000_000))
    flags = "--model", files / "base.aed", "--resume", journal, "--format", "jsonl"
    result = run("detect", audio, *flags)
    assert result.stderr == ""
    assert json.loads(result.stdout.splitlines()[-1])["offset"] == 1.71


def labels_in_use(files, base):
    return ModelCache().get(Config(store=Storage(path=files / "store")), base).labels


def test_a_models_fingerprint_never_changes():
    """Stores file their retrained models under it."""
    assert fingerprint(load_model(RELEASED / "base.aed")) == "0ea045ccbccf4776"


def test_a_retrained_model_is_used_for_its_base_and_for_no_other(files, caplog, monkeypatch):
    path = files / "base.aed"
    assert labels_in_use(files, path) == ("knock", "thud")
    assert caplog.messages == []
    # The built-in model's, before and after an upgrade.
    (folder,) = (files / "store" / "models").iterdir()
    folder.rename(folder.with_name("built-in"))
    assert "thud" not in labels_in_use(files, None)
    (line,) = caplog.messages
    assert "the built-in model is not the model that was retrained" in line
    monkeypatch.setattr("aedstream.store.models.BUILT_IN", path)
    assert labels_in_use(files, None) == ("knock", "thud")


def variants(base):
    (net,) = base.frontend.nets
    net = replace(net, weights=(*net.weights[:-1], net.weights[-1] / 2))
    (forest,) = base.forests.category
    forest = replace(forest, threshold=forest.threshold + np.float32(0.001))
    yield replace(base, frontend=replace(base.frontend, nets=(net,)))
    yield replace(base, forests=replace(base.forests, category=(forest,)))
    yield replace(base, decoder=base.decoder.replace(thresholds=(0.123,)))
    yield replace(base, labels=("rap",))
    yield replace(base, patterns=())


def test_any_change_to_what_a_base_detects_makes_it_another():
    base = load_model(RELEASED / "base.aed")
    retrained = load_model(next(RELEASED.glob("store/models/*/*.aed")))
    assert is_made_from(retrained, base)
    for other in variants(base):
        assert fingerprint(other) != fingerprint(base)
        assert not is_made_from(retrained, other)


def test_new_retrained_models_follow_their_bases_content(files, caplog):
    path = files / "base.aed"
    moved = files / "moved.aed"
    base = load_model(path)
    kept = RetrainedModels(files / "store", path).add(next(files.glob("store/models/*/*.aed")))
    os.utime(path, (4e9, 4e9))
    assert labels_in_use(files, path) == ("knock", "thud")
    save_model(replace(base, about={"summary": "Other bytes."}), moved)
    assert labels_in_use(files, moved) == ("knock", "thud")

    save_model(next(variants(base)), path)
    models = ModelCache()
    config = Config(store=Storage(path=files / "store"))
    assert [models.get(config, path).labels for _ in range(2)] == [("knock",)] * 2
    (line,) = caplog.messages
    assert "Retrain" in line
    assert kept.exists()


def test_pruning_deletes_only_models_that_the_store_wrote(files):
    models = RetrainedModels(files / "store", files / "base.aed")
    models.folder().mkdir()
    names = "1.aed", "000001.aed", "new.aed", "undone.aed", "000000-0123456789abcdef.aed"
    users_files = [models.folder() / name for name in names]
    for path in users_files:
        path.write_text("mine")
    added = []
    for number in range(12):
        (files / "trained").write_text(str(number))
        added.append(models.add(files / "trained"))
        models.prune()
    assert set(models.folder().iterdir()) == {*users_files, *added[-10:]}
    assert models.latest() == added[-1]
    added[-1].write_text("damaged")
    assert models.latest() == added[-2]
