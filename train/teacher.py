"""YAMNet in torch, so that it can hear the very scenes that the net trains on."""

from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

from .yamnet import Yamnet

_HOP_SAMPLES = 160
_FFT_SIZE = 512
# The indices of tensors in MediaPipe's build. Each bias follows its weight.
_TAPER = 11
_FILTERBANK = 22
_CONVOLUTIONS = range(33, 112, 3)
_CLASSIFIER = 116
# These convolutions halve time and bands.
_STRIDED = (33, 42, 54, 66, 102)
# YAMNet adds this to each band's magnitude before it takes the logarithm.
_LEAST_MAGNITUDE = 0.001
# Each window is brought to this largest magnitude, which a sound at a usual level has.
_PEAK_MAGNITUDE = 10.0


def _convolution(yamnet: Yamnet, index: int) -> nn.Module:
    weight = torch.from_numpy(yamnet.constant(index))
    is_depthwise = len(weight) == 1
    # torch wants (output, input, time, band).
    weight = weight.permute(3, 0, 1, 2) if is_depthwise else weight.permute(0, 3, 1, 2)
    n_outputs, n_inputs, size, _ = weight.shape
    groups = n_outputs if is_depthwise else 1
    is_strided = index in _STRIDED
    layer = nn.Conv2d(
        n_inputs * groups,
        n_outputs,
        size,
        stride=2 if is_strided else 1,
        padding=0 if is_strided else size // 2,
        groups=groups,
    )
    layer.load_state_dict({"weight": weight, "bias": torch.from_numpy(yamnet.constant(index + 1))})
    # Where it strides, TensorFlow pads only the far ends.
    padding = nn.ZeroPad2d((0, 1, 0, 1)) if is_strided else nn.Identity()
    return nn.Sequential(padding, layer, nn.ReLU6(inplace=True))


class Teacher(nn.Module):
    """It never trains."""

    taper: torch.Tensor
    filterbank: torch.Tensor

    def __init__(self, folder: Path) -> None:
        super().__init__()
        yamnet = Yamnet(folder)
        self.register_buffer("taper", torch.from_numpy(yamnet.constant(_TAPER)))
        self.register_buffer("filterbank", torch.from_numpy(yamnet.constant(_FILTERBANK)))
        self.layers = nn.Sequential(*(_convolution(yamnet, index) for index in _CONVOLUTIONS))
        weight = torch.from_numpy(yamnet.constant(_CLASSIFIER))
        bias = torch.from_numpy(yamnet.constant(_CLASSIFIER + 1))
        self.classifier = nn.Linear(weight.shape[1], weight.shape[0])
        self.classifier.load_state_dict({"weight": weight, "bias": bias})
        self.requires_grad_(False)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, windows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """From (window, sample) to the embeddings and the logits, both (window, value)."""
        frames = windows.unfold(1, len(self.taper), _HOP_SAMPLES) * self.taper
        spectrum = torch.fft.rfft(frames, _FFT_SIZE).abs()
        # (window, frame, band)
        magnitude = functional.linear(spectrum, self.filterbank).float()
        peak = magnitude.amax(dim=(1, 2), keepdim=True)
        magnitude *= _PEAK_MAGNITUDE / (peak + _LEAST_MAGNITUDE)
        levels = (magnitude + _LEAST_MAGNITUDE).log()
        embeddings = self.layers(levels[:, None]).mean(dim=(2, 3))
        return embeddings.float(), self.classifier(embeddings).float()
