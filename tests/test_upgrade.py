"""What users taught and corrected outlasts a change of the built-in model."""

import shutil
import subprocess
from dataclasses import replace

import pytest

from aedstream import AedstreamError, detect, load_model
from aedstream.daemon.models import ModelCache, make_detector
from aedstream.daemon.settings import Config, SourceSettings
from aedstream.detector.detector import Run
from aedstream.labels.dataset import read_dataset
from aedstream.model.context import ContextSpec
from aedstream.model.file import save_model
from aedstream.sinks.settings import Storage
from aedstream.store.models import TAUGHT_ON_THE_PAGE, RetrainedModels, fingerprint
from aedstream.training.presets import train
from aedstream.training.settings import Teach
from aedstream.training.teach.merge import add_templates, merge
from aedstream.web.teach import retrainer
from aedstream.web.teach.retrainer import retrain_after_upgrade
from tests import tunes
from tests.helpers import PROJECT, essence
from tests.training.clips import chime, rasp, score, write_clips

RELEASED = PROJECT / "tests" / "released"


@pytest.fixture
def store(tmp_path):
    """The released store, as if its base had been the built-in model of the time."""
    folder = shutil.copytree(RELEASED / "store", tmp_path / "store")
    (retrained,) = (folder / "models").iterdir()
    retrained.rename(retrained.with_name("built-in"))
    return folder


def config_of(store):
    return Config(sources=(SourceSettings(),), store=Storage(path=store))


def test_the_first_start_gives_the_new_built_in_model_the_corrections(fed, built_in, store):
    hall = fed("--store", store, "--labels", "thud", model=None, stderr=subprocess.PIPE)
    hall.daemon.terminate()
    assert "the new built-in model has your corrections" in hall.daemon.stderr.read().decode()
    models = RetrainedModels(store, None)
    upgraded = load_model(models.latest())
    assert upgraded.labels == (*built_in.labels, "thud")
    assert (upgraded.patterns, upgraded.context) == (built_in.patterns, built_in.context)
    assert len(upgraded.frontend.nets) == 1
    assert [event.label for event in detect(RELEASED / "knock.wav", upgraded)] == ["thud"]
    assert (store / "models" / "built-in" / "000001.aed").exists()

    assert not models.is_left_behind()
    models.withdraw(models.latest())
    assert not models.is_left_behind()


def test_if_that_fails_it_listens_without_them_and_says_so(built_in, store, caplog, monkeypatch):
    monkeypatch.setattr(retrainer, "_UPGRADE_WITHIN_S", 0.1)
    retrain_after_upgrade(config_of(store))
    assert ModelCache().get(config_of(store), None).labels == built_in.labels
    assert "retraining was stopped" in caplog.text
    assert "listens without your corrections" in caplog.text
    assert [path.name for path in (store / "models").iterdir()] == ["built-in"]


def test_only_what_was_made_from_a_built_in_model_is_carried_over(model, tmp_path, monkeypatch):
    def retrain(base, taught):
        models = RetrainedModels(tmp_path, base)
        trained = models.make_root() / "trained.aed"
        save_model(replace(model, about={TAUGHT_ON_THE_PAGE: taught}), trained)
        models.add(trained)

    retrain(RELEASED / "base.aed", "knock")
    assert not RetrainedModels(tmp_path, None).is_left_behind()
    retrain(None, "siren")
    monkeypatch.setattr("aedstream.store.models.BUILT_IN", RELEASED / "models" / "tiny.aed")
    upgraded = RetrainedModels(tmp_path, None)
    assert upgraded.is_left_behind()
    assert upgraded.own_labels() == {"siren"}


def test_own_labels_stay_heard_when_the_built_in_model_takes_their_names(model, store):
    makers = {"doorbell": chime, "low_battery": rasp}
    earlier = replace(model, about={TAUGHT_ON_THE_PAGE: "\n".join(makers)})
    save_model(earlier, store / "models" / "built-in" / "000002.aed")
    shutil.rmtree(store / "corrections")
    write_clips(store / "corrections", makers)
    # These are events that were marked right.
    for label in ("smoke_alarm", "knock"):
        (store / "corrections" / label).mkdir()
        shutil.copy(RELEASED / "knock.wav", store / "corrections" / label)

    config = config_of(store)
    retrain_after_upgrade(config)
    upgraded = ModelCache().get(config, None)
    detector = make_detector(config, SourceSettings(labels=("siren",)), upgraded, Run())
    assert set(detector.labels) == {"siren", *makers}
    assert "smoke_alarm" in upgraded.pattern_labels
    assert score(upgraded, makers)["event_f"] > 0.8


def test_smoke_alarm_cannot_be_taught_beside_its_pattern(model):
    taught = replace(model, labels=("smoke_alarm", *model.labels[1:]), patterns=())
    with pytest.raises(AedstreamError, match="another name"):
        merge(model, taught)


def test_a_model_on_an_earlier_net_is_added_to_with_one_more_net_at_most(tmp_path):
    old = load_model(next(RELEASED.glob("store/models/*/*.aed")))
    clips = read_dataset(write_clips(tmp_path / "first", {"thud": rasp}))
    widened = train(clips, Teach(), tmp_path, base=old)
    assert "adds to the model's own thud" in widened.reports[0].advice
    assert score(widened.model, {"thud": rasp})["event_f"] > 0.8

    clips = read_dataset(write_clips(tmp_path / "second", {"not_knock": chime}))
    corrected = train(clips, Teach(), tmp_path, base=widened.model).model
    assert len(corrected.frontend.nets) == len(widened.model.frontend.nets) <= 2
    before, after = (detect(RELEASED / "knock.wav", each) for each in (old, corrected))
    assert before
    assert essence(after) == essence(before)


def test_a_context_or_an_optional_label_makes_a_base_another(model):
    with_context = replace(model, context=ContextSpec(weights=((1, 0, 0, 0),)))
    with_optional = replace(model, optional_labels=("knock",))
    assert len({fingerprint(each) for each in (model, with_context, with_optional)}) == 3


def test_a_bell_that_is_taught_again_makes_a_base_another(model):
    bells = [tunes.template_of(tunes.tune(each), "bell") for each in ((659, 523), (880, 698))]
    assert len({fingerprint(add_templates(model, [bell])) for bell in bells}) == 2
