"""YAMNet, as a teacher in training and as the peer in benchmarks."""

import json
import warnings
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

WINDOW_SAMPLES = 15600
EMBEDDING_SIZE = 1024
N_CLASSES = 521
# The indices of tensors in MediaPipe's build.
_INPUT = 0
_EMBEDDING = 115
_LOGITS = 118
_SCORES = 120


class Yamnet:
    """folder holds yamnet.tflite, and classes.json, which maps sets of labels to its classes.

    Only embedding_and_logits needs keep_tensors.
    """

    def __init__(self, folder: Path, labels: str = "home", *, keep_tensors: bool = True) -> None:
        with warnings.catch_warnings(action="ignore"):
            self._interpreter = Interpreter(
                str(folder / "yamnet.tflite"),
                num_threads=1,
                experimental_preserve_all_tensors=keep_tensors,
            )
        self._interpreter.allocate_tensors()
        label_sets = json.loads((folder / "classes.json").read_text())
        self.classes: dict[str, list[int]] = label_sets[labels]
        # Each label's classes in turn, and where each label's begin.
        self._indices = np.concatenate(list(self.classes.values()))
        self._starts = np.cumsum([0, *map(len, self.classes.values())])[:-1]
        self._details = {each["index"]: each for each in self._interpreter.get_tensor_details()}

    def constant(self, index: int) -> np.ndarray:
        """One of its weights or biases, as floats."""
        values = self._interpreter.get_tensor(index).astype(np.float32)
        quantisation = self._details[index]["quantization_parameters"]
        scales = quantisation["scales"]
        if not scales.size:
            return values
        # Weights are symmetric about zero. A bias has only one axis, whichever one is named.
        axis = min(quantisation["quantized_dimension"], values.ndim - 1)
        return np.moveaxis(np.moveaxis(values, axis, -1) * scales, -1, axis)

    def _run(self, window: np.ndarray) -> None:
        self._interpreter.set_tensor(_INPUT, window.astype(np.float32, copy=False))
        self._interpreter.invoke()

    def scores(self, window: np.ndarray) -> dict[str, float]:
        """Each of our labels' scores for one window."""
        self._run(window)
        scores = self._interpreter.get_tensor(_SCORES)[0]
        best = np.maximum.reduceat(scores[self._indices], self._starts)
        return dict(zip(self.classes, best.tolist(), strict=True))

    def embedding_and_logits(self, window: np.ndarray) -> np.ndarray:
        """One window's 1,024 embedding values, followed by its 521 logits."""
        self._run(window)
        parts = []
        for index in (_EMBEDDING, _LOGITS):
            scale, zero = self._details[index]["quantization"]
            quantised = self._interpreter.get_tensor(index).ravel().astype(np.float32)
            parts.append((quantised - zero) * scale)
        return np.concatenate(parts).astype(np.float16)
