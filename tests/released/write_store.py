"""Writes the files that README.md describes. Run it with the released code on PYTHONPATH."""

import json
import os
import subprocess
import sys
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path
from urllib.request import urlopen

import numpy as np
from aedstream.detector.model_file import save_model

import aedstream
from aedstream import synthesis
from aedstream.detector.forests import Forests
from aedstream.sources.files import write_clip

RATE_HZ = 16000
AEDSTREAM = [sys.executable, "-m", "aedstream"]
ENDPOINT = "tcp://127.0.0.1:25556"
PAGE = "127.0.0.1:28765"


def write_base():
    """The built-in model, cut down to knock."""
    model = aedstream.load_model()
    at = model.labels.index("knock")
    whole = model.forests
    forests = Forests(
        whole.background, (whole.category[at],), (whole.onset[at],), (whole.offset[at],)
    )
    names = ("thresholds", "rates", "intercepts")
    votes = replace(model.votes, **{name: (getattr(model.votes, name)[at],) for name in names})
    save_model(replace(model, labels=("knock",), forests=forests, votes=votes), "base.aed")


def write_journal(knock):
    write_clip("knock.wav", knock, RATE_HZ)
    os.utime("knock.wav", (1_800_000_000, 1_800_000_000))
    flags = ["--model", "base.aed", "--resume", "journal"]
    subprocess.run([*AEDSTREAM, "detect", "knock.wav", *flags], check=True)


def ask(path, body=None):
    with urlopen(f"http://{PAGE}/api/{path}", body and json.dumps(body).encode()) as answer:
        return json.load(answer)


def write_store(knock):
    Path("settings.toml").write_text("store = { path = 'store', lead_in_s = 0.3 }")
    flags = ["--config", "settings.toml", "--input", "-", "--name", "hall", "--model", "base.aed"]
    flags += ["--publish", ENDPOINT, "--web", PAGE]
    daemon = subprocess.Popen([*AEDSTREAM, "listen", *flags], stdin=subprocess.PIPE)
    daemon.stdin.write((32767 * np.tile(knock, 4)).astype("<i2").tobytes())
    daemon.stdin.flush()
    with aedstream.subscribe(ENDPOINT, resume="bookmark") as events:
        list(islice(events, 4))
    time.sleep(5)
    newest, second, *_ = ask("events")["events"]
    ask(f"events/{newest['number']}/verdict", {"verdict": "wrong", "label": "thud"})
    ask(f"events/{second['number']}/verdict", {"verdict": "wrong", "label": "thud"})
    ask("training", {"go": True})
    while ask("training")["running"]:
        time.sleep(1)
    print(ask("training"))
    daemon.terminate()
    daemon.wait()
    os.unlink("settings.toml")


if __name__ == "__main__":
    knock = synthesis.demo_scene()[0][: 3 * RATE_HZ]
    write_base()
    write_journal(knock)
    write_store(knock)
