"""Optional executors, imported only when they are asked for."""

from importlib.util import find_spec
from typing import Literal

from ..detector.convolve import NetExecutor
from ..detector.layers import Net
from ..errors import AedstreamError

Compute = Literal["auto", "cpu", "cuda"]


def choose_executor(net: Net, compute: Compute) -> NetExecutor | None:
    """Return an executor for one stream, or None for the built-in numba one.

    auto means the CPU: importing torch takes longer than numba needs for an hour of one stream.
    """
    if compute in ("auto", "cpu"):
        return None
    if compute != "cuda":
        raise AedstreamError(f"compute is {compute!r}; choose auto, cpu or cuda")
    if not find_spec("torch"):
        raise AedstreamError("CUDA needs torch; install aedstream[torch], or use --compute cpu")
    import torch

    from .torch_net import TorchNet

    if not torch.cuda.is_available():
        raise AedstreamError("torch finds no CUDA device; check the driver, or use --compute cpu")
    return TorchNet(net, "cuda")
