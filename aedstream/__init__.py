"""Streaming sound event detection: which sound happened, and when it began and ended."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import AedstreamError

if TYPE_CHECKING:
    from .detector.analysis import EmbeddingStream, ScoreStream, embeddings, scores
    from .detector.curves import Curves
    from .detector.detector import Detector, detect
    from .messages.events import Event, Status
    from .messages.subscription import subscribe
    from .model.file import load_model

__all__ = [
    "AedstreamError",
    "Curves",
    "Detector",
    "EmbeddingStream",
    "Event",
    "ScoreStream",
    "Status",
    "detect",
    "embeddings",
    "load_model",
    "scores",
    "subscribe",
]
# Imported on first use, so that a subscriber never waits for numba, and a capture process
# stays small.
_LAZY = {
    "Curves": ".detector.curves",
    "Detector": ".detector.detector",
    "EmbeddingStream": ".detector.analysis",
    "Event": ".messages.events",
    "ScoreStream": ".detector.analysis",
    "Status": ".messages.events",
    "detect": ".detector.detector",
    "embeddings": ".detector.analysis",
    "load_model": ".model.file",
    "scores": ".detector.analysis",
    "subscribe": ".messages.subscription",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name], __name__), name)
