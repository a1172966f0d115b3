"""Augmentation of frames (batch, 2, length), on their device."""

import torch
from torch import Tensor

from amc.models.base import Config


def augment(iq: Tensor, config: Config) -> Tensor:
    if config.flip:
        iq = flip(iq)
    if config.rotate != "none":
        iq = rotate(iq, quarters=config.rotate == "quarter")
    return shift(iq, config.shift) if config.shift else iq


def flip(iq: Tensor) -> Tensor:
    """Play half of the frames backwards, and conjugate them.

    Reversal alone, like conjugation alone, would swap the sidebands of an SSB signal. Together they keep
    the spectrum where it is.
    """
    i, q = iq.flip(2).unbind(1)
    return torch.where(torch.rand(len(iq), 1, 1, device=iq.device) < 0.5, torch.stack([i, -q], 1), iq)


def rotate(iq: Tensor, *, quarters: bool) -> Tensor:
    """Turn each frame's phase by a random angle, or by a random number of quarter turns."""
    turns = torch.rand(len(iq), 1, device=iq.device)
    angle = 2 * torch.pi * ((4 * turns).floor() / 4 if quarters else turns)
    cos, sin = (angle.cos().round(), angle.sin().round()) if quarters else (angle.cos(), angle.sin())
    i, q = iq.unbind(1)
    return torch.stack([cos * i - sin * q, sin * i + cos * q], 1)


def shift(iq: Tensor, share: float) -> Tensor:
    """Roll each frame by a random number of samples, up to `share` of its length either way."""
    length = iq.shape[2]
    most = round(share * length)
    places = torch.arange(length, device=iq.device) + torch.randint(-most, most + 1, (len(iq), 1, 1), device=iq.device)
    return iq.gather(2, (places % length).expand(-1, 2, -1))
