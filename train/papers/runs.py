"""Trains and scores one system with one seed, and keeps the result so that a study can resume."""

import json
import logging
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace

from aedstream import Detector
from aedstream.backends import Backends, ForestBackend
from aedstream.detector.pipeline import Pipeline
from aedstream.kernels.tree_tables import Predictor
from aedstream.labels.dataset import read_dataset
from aedstream.model.features import RelativeMelSpec
from aedstream.model.file import save_model
from aedstream.model.model import Model
from aedstream.safe_files import write_file
from aedstream.training.data.audio import gather
from aedstream.training.data.augment import HELD_OUT_FOLD
from aedstream.training.fit.cached_scores import spans_from
from aedstream.training.fit.tree_layout import compile_forest
from aedstream.training.papers.frames import Corpus, Frames
from aedstream.training.papers.xia import XiaSystem
from aedstream.training.papers.yu import YuSystem, new_forest
from aedstream.training.presets import train
from aedstream.training.settings import Paper, Xia, Yu, choose_settings

from .. import peer
from ..recordings import Found, Recordings
from ..yamnet import Yamnet
from . import rivals

log = logging.getLogger(__name__)
Result = dict[str, Any]
_KEPT = ("aed_er", "aed_ac", "segment_er", "segment_f", "event_f", "alert_delay_ms")
_TIMED_S = 60
_TIMED_ROWS = 300
_PEER_HOP_S = 0.1
# Each level of a cascade has this many forests.
_LEVEL_FORESTS = 6


def _microseconds_a_row(predict: Callable[[np.ndarray], object], rows: np.ndarray) -> float:
    predict(rows[:1])
    began = time.process_time()
    for row in rows[:_TIMED_ROWS]:
        predict(row[None])
    return (time.process_time() - began) / _TIMED_ROWS * 1e6


class Runs:
    """Each method takes a seed and returns a Result."""

    def __init__(self, data: Path, yamnet: Path, work: Path) -> None:
        self._recordings = read_dataset(data / "train" / "office")
        self._test = Recordings.read(data / "test" / "office")
        self._yamnet = yamnet
        self._work = work
        self._corpus = cache(self._make_corpus)
        work.mkdir(parents=True, exist_ok=True)

    def once(self, name: str, seed: int, run: Callable[[int], Result]) -> Result:
        path = self._work / f"{name}-{seed}.json"
        if not path.exists():
            began = time.process_time()
            result = run(seed)
            log.info("%s, seed %d, took %.0f s", name, seed, time.process_time() - began)
            write_file(path, json.dumps(result).encode())
        return json.loads(path.read_text())

    def _make_corpus(self, seed: int) -> Corpus:
        return Corpus(gather(self._recordings, RelativeMelSpec(), seed), Paper(), seed)

    def _figures(self, found: Found) -> Result:
        figures = self._test.score(found)
        return {key: figures[key] for key in _KEPT}

    def _score(self, model: Model, began: float, backend: ForestBackend | None = None) -> Result:
        result: Result = {"training_s": time.process_time() - began}
        pipeline = Pipeline(model, backends=Backends(forests=backend))
        found = {}
        for path, samples in self._test.audio.items():
            decisions = np.concatenate([pipeline.push(samples[None]), pipeline.flush()])
            found[path] = spans_from(decisions, model, samples.size / peer.RATE_HZ)
        if backend is None:
            result["speed"] = self._times_real_time(model)
        return result | self._figures(found)

    def _times_real_time(self, model: Model) -> float:
        """Pushing one step at a time."""
        detector = Detector(model).warm_up()
        samples = next(iter(self._test.audio.values()))[: _TIMED_S * peer.RATE_HZ]
        began = time.process_time()
        for start in range(0, samples.size, model.step_samples):
            detector.push(samples[start : start + model.step_samples])
        return detector.clock_s / (time.process_time() - began)

    def xia(
        self,
        preset: str,
        seed: int,
        rival: Callable[[XiaSystem], ForestBackend] | None = None,
        **changes: Any,
    ) -> Result:
        began = time.process_time()
        corpus = self._corpus(seed)
        settings = choose_settings(preset, **changes)
        assert isinstance(settings, Xia)
        system = XiaSystem(corpus, settings, seed)
        if rival is rivals.support_vectors:  # its forests only give the model a shape
            system.settings = replace(settings, trees=1)
        backend = rival(system) if rival else None
        result = self._score(corpus.calibrate(system.model(), backend).model, began, backend)
        localisers = system.forests.onset + system.forests.offset
        shares = np.mean([forest.feature_importances_ for forest in localisers], axis=0)
        return result | {"importance": shares.tolist()}

    def global_bottleneck(self, size: int, seed: int) -> Result:
        """The paper picks this size by how well the network itself names held-out frames."""
        corpus = self._corpus(seed)
        system = XiaSystem(corpus, Xia(network="global", bottleneck=size), seed)
        (network,) = system.networks
        frames = Frames(corpus, system.frontend.features, [HELD_OUT_FOLD])
        events = np.flatnonzero(frames.active.any(axis=1))
        rows = torch.from_numpy(frames.around(events, system.frontend.context_frames))
        named = network.heads[0](network(rows).sigmoid()).argmax(dim=1).numpy()
        return {"accuracy": float(frames.active[events, named].mean())}

    def yu(self, kind: str, seed: int) -> Result:
        began = time.process_time()
        corpus = self._corpus(seed)
        system = YuSystem(corpus, Yu(), seed)
        backend: ForestBackend | None = None
        if kind == "cascade":
            model = system.model(self._work / "cascades")
        elif kind == "forest":
            model = rivals.plain_forests(system, seed)
        else:
            model, backend = rivals.network(system, kind, seed)
        result = self._score(corpus.calibrate(model, backend).model, began, backend)
        n_levels = [
            1 + len(forest.earlier) // _LEVEL_FORESTS for forest in model.forests.in_order()
        ]
        return result | {"levels": n_levels}

    def one_frame(self, seed: int) -> Result:
        """Microseconds for one of the cascade's forests to score a single frame."""
        rows, answers, _ = YuSystem(self._corpus(seed), Yu(), seed).problem(1)
        fitted = new_forest(Yu(), Yu().trees, seed, completely_random=False).fit(rows, answers)
        fitted.n_jobs = 1
        tables = compile_forest(fitted, np.arange(rows.shape[1]), np.array([True]))
        return {
            "scikit-learn": _microseconds_a_row(fitted.predict_proba, rows),
            "tables": _microseconds_a_row(Predictor(tables).predict, rows),
        }

    def default_design(self, preset: str, seed: int) -> Result:
        began = time.process_time()
        model = train(self._recordings, choose_settings(preset), self._work, seed=seed).model
        save_model(model, self._work / f"{preset}-{seed}.aed")
        return self._score(model, began)

    def yamnet(self, _: int) -> Result:
        yamnet = Yamnet(self._yamnet, "office")
        began = time.process_time()
        audio = self._test.audio
        scores = {
            path: peer.sliding_scores(yamnet, samples, _PEER_HOP_S)
            for path, samples in audio.items()
        }
        speed = sum(map(len, audio.values())) / peer.RATE_HZ / (time.process_time() - began)
        found = self._test.best_threshold(scores, list(yamnet.classes), _PEER_HOP_S)
        return {"speed": speed} | self._figures(found)
