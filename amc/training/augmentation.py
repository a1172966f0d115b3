"""Augmentation of frames (batch, 2, length), on their device."""

import math

import torch
from torch import Tensor

from amc.dsp.chain import Impairments
from amc.dsp.draws import Range
from amc.models.base import IMPAIRMENTS, Config
from amc.models.layers.common import unit_power


def augment(iq: Tensor, config: Config) -> Tensor:
    if config.flip:
        iq = flip(iq)
    if config.rotate != "none":
        iq = rotate(iq, quarters=config.rotate == "quarter")
    if config.shift:
        iq = shift(iq, config.shift)
    if any(getattr(config, name) for name in IMPAIRMENTS):
        iq = impairments(config)(iq)
        if config.normalize:
            iq = unit_power(iq)
    return iq


def impairments(config: Config) -> Impairments:
    """Those that only degrade a frame spare half of the frames, since validation and test have none added."""

    def up_to(most: float, share: float = 1.0) -> Range | None:
        return Range(0, most, share=share) if most else None

    snr = -20 * math.log10(config.added_noise or 1)
    return Impairments(
        carrier_offset=up_to(config.carrier_offset),
        clock_offset=up_to(config.clock_offset),
        phase_noise=up_to(config.phase_noise, 0.5),
        echo=up_to(config.echo, 0.5),
        snr=Range(snr, snr + 20, share=0.5) if config.added_noise else None,
    )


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
