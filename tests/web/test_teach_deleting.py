"""An example that is deleted while training runs never stays in the model."""

import asyncio
from dataclasses import replace
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest

from aedstream import load_model
from aedstream.daemon.settings import Config, SourceSettings
from aedstream.errors import AedstreamError
from aedstream.model.file import save_model
from aedstream.store.models import RetrainedModels
from aedstream.web.corrections import Corrections
from aedstream.web.examples import list_examples
from aedstream.web.teach import retrainer
from aedstream.web.teach.training_record import RECORD, Record, record_of
from tests.helpers import RATE_HZ, TINY_MODEL


@pytest.mark.parametrize("moment", ["reading", "learning", "switching"])
def test_training_begins_again_without_it(tmp_path, monkeypatch, moment):
    """Training is replaced by its record alone, so that the deletion comes at an exact moment."""
    corrections = Corrections(tmp_path)
    for label in ("bell", "cough"):
        corrections.add_example(label, np.linspace(0, 1, RATE_HZ), RATE_HZ)
    (doomed,) = corrections.folder.glob("cough/*")
    models = RetrainedModels(tmp_path, TINY_MODEL)
    swapped_in = []

    async def train_apart(folder, _models, output, _on_stage):
        keys = [example.key for example in list_examples(folder)]
        if moment != "switching" and doomed.exists():
            doomed.unlink()
            if moment == "reading":
                raise AedstreamError(f"{doomed}: No such file or directory")
        record = Record(version=1, trained_s=0, example_keys=keys, explanations={})
        about = {RECORD: msgspec.json.encode(record).decode()}
        save_model(replace(load_model(TINY_MODEL), about=about), output)

    def reload(_config):
        doomed.unlink(missing_ok=True)
        swapped_in.append(record_of(load_model(models.latest() or TINY_MODEL)))

    monkeypatch.setattr(retrainer, "train_apart", train_apart)
    config = Config(sources=(SourceSettings(model=TINY_MODEL),))
    daemon = SimpleNamespace(config=config, reload=reload)
    trainer = retrainer.Retrainer(daemon, tmp_path, corrections.folder)
    asyncio.run(trainer.retrain())

    (kept,) = list_examples(corrections.folder)
    assert "error" not in trainer.describe()
    assert swapped_in[-1].example_keys == [kept.key]
    assert len(swapped_in) == (3 if moment == "switching" else 1)
    assert len(list(tmp_path.glob("models/*/*.aed"))) == 1
