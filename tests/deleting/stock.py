"""Puts known things in a store, and looks for them in its bytes."""

import io
import subprocess
import time
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from aedstream.model.file import save_model
from aedstream.sources.files import write_clip
from aedstream.store.clips import Clip
from aedstream.store.models import TAUGHT_ON_THE_PAGE, RetrainedModels
from aedstream.store.writer import Entry
from aedstream.training.teach.merge import add_templates
from tests.helpers import EVENT, TINY_MODEL
from tests.tunes import DING_DONG, QUARTERS, template_of, tune

# The clock of every source here began at this Unix time: a whole hour, about a day ago.
ZERO_S = (time.time() // 3600 - 24) * 3600
TUNES = {"doorbell": DING_DONG, "zqchime": QUARTERS[:4]}


def wav(seconds):
    file = io.BytesIO()
    write_clip(file, np.zeros(round(1000 * seconds)), 1000)
    return file.getvalue()


def heard(event_id, onset_s, *, has_clip=True, **fields):
    """The start and the end of a sound of 1 s. Its clip begins 2 s earlier, and lasts 4 s."""
    when = datetime.fromtimestamp(ZERO_S + onset_s, UTC)
    start = replace(EVENT, id=event_id, onset=onset_s, decided=onset_s, time=when, **fields)
    end = replace(start, phase="end", offset=onset_s + 1, reason="offset")
    clip = Clip(onset_s - 2, lambda: wav(4)) if has_clip else None
    return [Entry(start), Entry(end, clip)]


def put_example(store, folder, name):
    path = store / "corrections" / folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(wav(2))
    return path


def teach(store, base, *labels):
    """Add a model as the page's retraining would, with an example of each label."""
    model = add_templates(base, [template_of(tune(TUNES[label]), label) for label in labels])
    models = RetrainedModels(store, TINY_MODEL)
    path = models.make_root() / "new.aed"
    save_model(replace(model, about={TAUGHT_ON_THE_PAGE: "\n".join(labels)}), path)
    for label in labels:
        put_example(store, label, "20270101-120000-000000.wav")
    return models.add(path)


def places_of(text, store):
    """The files that have it in their names or their bytes.

    Another process reads them, since closing a database's file drops this one's locks on it.
    """
    found = subprocess.run(["grep", "-rlaF", text, store], capture_output=True, text=True)
    assert found.returncode in (0, 1), found.stderr
    named = [str(path) for path in store.rglob("*") if text in path.name]
    return found.stdout.splitlines() + named
