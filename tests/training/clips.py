"""Synthetic sounds that the built-in model does not know, and folders of them."""

import numpy as np

from aedstream.evaluation.metrics import Scorer
from aedstream.labels.spans import Span, spans_of
from aedstream.sources import synthesis
from tests.helpers import RATE_HZ, events_in, write_audio


def chime(rng):
    modes_hz = rng.uniform(0.99, 1.01) * np.array([660, 1830, 3550])
    return np.r_[
        synthesis.strike(rng, modes_hz, 0.2)[:6000], synthesis.strike(rng, 0.8 * modes_hz, 0.12)
    ]


def rasp(rng):
    time = synthesis.seconds(rng.uniform(0.9, 1.3))
    return np.diff(rng.normal(0, 0.2, time.size + 1)) * (
        0.55 + 0.45 * np.sin(2 * np.pi * 11 * time)
    )


MAKERS = {"Türglocke": chime, "rasp": rasp}


def recording(rng, labels, makers=MAKERS, rate_hz=RATE_HZ, spacing_s=3.0):
    """Room tone with one sound of each label in turn, and their spans."""
    samples = 0.002 * synthesis.coloured_noise(
        rng, round((1 + spacing_s * len(labels)) * rate_hz), 1
    )
    spans = []
    for number, label in enumerate(labels):
        first = round((1 + spacing_s * (number + rng.uniform(0, 0.2))) * rate_hz)
        wave = makers[label](rng)
        samples[first : first + wave.size] += rng.uniform(0.05, 0.2) * wave
        spans.append(Span(first / rate_hz, (first + wave.size) / rate_hz, label))
    return samples, spans


def write_clips(folder, makers=MAKERS, n_clips=5, **options):
    rng = np.random.default_rng(0)
    for label in makers:
        (folder / label).mkdir(parents=True)
        for number in range(n_clips):
            samples, _ = recording(rng, [label], makers, **options)
            write_audio(folder / label / f"{number}.wav", samples, options.get("rate_hz", RATE_HZ))
    return folder


def score(model, makers=MAKERS, collar_s=0.2, **options):
    """On sounds that training has not had."""
    samples, spans = recording(np.random.default_rng(99), [*makers] * 8, makers, **options)
    scorer = Scorer(collar_s)
    scorer.add(spans, spans_of(events_in(model, samples, labels=list(makers))))
    return scorer.figures()
