"""Normalisation and augmentation of frames (batch, 2, length), on their device."""

import torch
from torch import Tensor


def unit_power(iq: Tensor) -> Tensor:
    """Each frame at a mean |x|² of one. A frame of zeros stays as it is."""
    # Dividing by the peak first keeps the squares within float32 at any gain.
    iq = iq / iq.abs().amax((1, 2), keepdim=True).clamp(min=1e-37)
    return iq * (2 * iq.square().mean((1, 2), keepdim=True)).clamp(min=1e-12).rsqrt()


def augment(iq: Tensor) -> Tensor:
    """Turn each frame by a random number of quarter turns, and play half of them backwards.

    Reversal alone, like conjugation alone, would swap the sidebands of an SSB signal. Together they keep
    the spectrum where it is.
    """
    negate, turn, reverse = (torch.rand(3, len(iq), 1, device=iq.device) < 0.5).unbind()
    i, q = iq.unbind(1)
    i, q = torch.where(reverse, i.flip(1), i), torch.where(reverse, -q.flip(1), q)
    turned = torch.stack([torch.where(turn, -q, i), torch.where(turn, i, q)], dim=1)
    return torch.where(negate.unsqueeze(1), -turned, turned)
