"""Optional executors, imported only when they are asked for."""

from functools import partial
from importlib.util import find_spec
from typing import Literal

from ..detector.forests import ForestBackend, ForestRunner
from ..detector.nets import Backend
from ..errors import AedstreamError

Compute = Literal["auto", "cpu", "cuda"]
ForestKind = Literal["table", "native"]


def require(module: str, purpose: str, extra: str) -> None:
    if not find_spec(module):
        raise AedstreamError(f"{purpose} needs {module}; install aedstream[{extra}]")


def choose_nets(compute: Compute) -> Backend | None:
    """Return a maker of executors, or None for the built-in numba one.

    auto means the CPU: importing torch takes longer than numba needs for half an hour of audio.
    """
    if compute in ("auto", "cpu"):
        return None
    if compute != "cuda":
        raise AedstreamError(f"compute is {compute!r}; choose auto, cpu or cuda")
    require("torch", "--compute cuda", "torch")
    import torch

    from .torch_net import TorchNet

    if not torch.cuda.is_available():
        raise AedstreamError("torch finds no CUDA device; check the driver, or use --compute cpu")
    return partial(TorchNet, device="cuda")


def choose_forests(kind: ForestKind) -> ForestBackend:
    if kind == "table":
        return ForestRunner
    if kind != "native":
        raise AedstreamError(f"forests is {kind!r}; choose table or native")
    require("tl2cgen", "--forests native", "native")
    from .native_forests import NativeForests

    return NativeForests
