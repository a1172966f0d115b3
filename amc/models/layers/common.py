"""Layers that several models share.

Signals are held as channels-last images of height one, the layout that oneDNN and cuDNN convolve fastest.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn


def unit_power(iq: Tensor) -> Tensor:
    """Each frame at a mean |x|² of one. A frame of zeros stays as it is."""
    # Dividing by the peak first keeps the squares within float32 at any gain.
    iq = iq / iq.abs().amax((1, 2), keepdim=True).clamp(min=1e-37)
    return iq * (2 * iq.square().mean((1, 2), keepdim=True)).clamp(min=1e-12).rsqrt()


def channels_last(image: Tensor) -> Tensor:
    """Unlike `contiguous`, it also gives an image of one channel the strides that convolutions look for."""
    return image.permute(0, 2, 3, 1).clone(memory_format=torch.contiguous_format).permute(0, 3, 1, 2)


def as_image(iq: Tensor) -> Tensor:
    """(batch, channels, length) to (batch, channels, 1, length), channels last."""
    return channels_last(iq.unsqueeze(2))


def as_sequence(image: Tensor) -> Tensor:
    """(batch, channels, 1, length) to (batch, length, channels), without a copy."""
    return image.permute(0, 2, 3, 1).squeeze(1)


def normed_conv(channels: int, width: int, kernel: tuple[int, int], stride: int = 1, dilation: int = 1) -> nn.Module:
    """A padded convolution and BatchNorm."""
    padding = (dilation * (kernel[0] // 2), dilation * (kernel[1] // 2))
    return nn.Sequential(
        nn.Conv2d(channels, width, kernel, stride, padding, dilation, bias=False), nn.BatchNorm2d(width)
    )


def as_real(weight: Tensor) -> Tensor:
    """A complex layer's (2, outputs, inputs, ...) as the real one on real parts followed by imaginary ones."""
    real, imaginary = weight.unbind()
    return torch.cat([torch.cat([real, -imaginary], 1), torch.cat([imaginary, real], 1)])


def dense(*widths: int, activation: type[nn.Module] = nn.ReLU) -> list[nn.Module]:
    """Linear layers from each width to the next, with the activation between them."""
    return [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), activation())][:-1]


def selu_head(features: int, classes: int, dropout: float, kind: type[nn.Module] = nn.AlphaDropout) -> nn.Sequential:
    """Two dense SELU layers of 128, each followed by dropout of that `kind`, and the classes."""
    return nn.Sequential(
        *(nn.Linear(features, 128), nn.SELU(), kind(dropout)),
        *(nn.Linear(128, 128), nn.SELU(), kind(dropout)),
        nn.Linear(128, classes),
    )


def init_as_keras(network: nn.Module) -> None:
    """The baselines were published in Keras. From torch's initial weights, those without BatchNorm barely start."""
    for module in network.modules():
        if isinstance(module, nn.Linear | nn.Conv2d | nn.RNNBase):
            for name, parameter in module.named_parameters():
                if name.startswith("weight_hh"):
                    nn.init.orthogonal_(parameter)
                elif name.startswith("weight"):
                    nn.init.xavier_uniform_(parameter)
                else:
                    nn.init.zeros_(parameter)
                    if name.startswith("bias_ih") and isinstance(module, nn.LSTM):
                        nn.init.ones_(parameter.chunk(4)[1])  # the forget gate
