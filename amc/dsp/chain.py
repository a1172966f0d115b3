"""The impairments in the order in which a signal meets them, with parameters drawn for each frame."""

import math
from dataclasses import dataclass

from torch import Tensor

from amc.dsp import impairments
from amc.dsp.draws import Draws, Range
from amc.dsp.signals import amplitude, as_complex, as_iq, phasor, power
from amc.errors import UserError

FILTER_ORDER = Range(2, 16, log=True)
_ECHO_DELAY, _DOPPLER = Range(1, 3), Range(1e-5, 5e-4, log=True)
_ECHOES, _MOVING_PATHS = 2, 8
_SKEW_PER_DB = math.log(10) / 20
"""In radians: the skew that leaves as strong an image as 1 dB of gain does."""
_LIMITS = {"clock_offset": 0.5, "carrier_offset": 0.5, "fading": 1.0, "doppler": 0.5}


@dataclass(frozen=True, kw_only=True)
class Impairments:
    """Those left at None cost nothing. Offsets are magnitudes, and get a random sign."""

    clock_offset: Range | None = None
    """The relative error of the sample rate."""
    echo: Range | None = None
    """The magnitude of the stronger of two echoes, relative to the direct path. The other has up to half of it."""
    echo_delay: Range = _ECHO_DELAY
    """In samples."""
    fading: Range | None = None
    """The share of the power that is scattered: 1 is Rayleigh fading."""
    doppler: Range = _DOPPLER
    """The largest Doppler shift of a scattered path, in cycles per sample."""
    phase_noise: Range | None = None
    """The step of a random walk, in radians a sample."""
    carrier_offset: Range | None = None
    """In cycles per sample."""
    snr: Range | None = None
    """In dB: the frame's power over that of the added noise in the whole band, before any filter."""
    noise_width: Range | None = None
    """The width of a filter on the added noise alone, in bandwidths."""
    filter_width: Range | None = None
    """The width of the receiver's filter, in bandwidths. Both filters widen to make room for the carrier offset."""
    filter_order: Range = FILTER_ORDER
    iq_imbalance: Range | None = None
    """In dB of gain. A random part of it is a skew that leaves as strong an image, at 6.6 degrees for 1 dB."""
    dc_offset: Range | None = None
    """Relative to the frame's root mean square."""
    clipping: Range | None = None
    """In dB below the frame's largest value."""

    def __post_init__(self) -> None:
        for name, values in vars(self).items():
            if values is None or name == "snr":
                continue
            if values.low < 0 or values.high > _LIMITS.get(name, math.inf):
                limits = f"between 0 and {_LIMITS[name]:g}" if name in _LIMITS else "0 or more"
                raise UserError(f"{name} must be {limits}, not {values.low:g} to {values.high:g}.")
            if name in ("noise_width", "filter_width", "filter_order") and values.low == 0:
                raise UserError(f"{name} must be above 0.")
        if self.filter_order.share < 1:
            raise UserError("filter_order takes no share. Give it to filter_width or noise_width.")

    def __call__(self, iq: Tensor) -> Tensor:
        """Impair float32 frames (batch, 2, length) with torch's generator on their device. The bandwidth is 1."""
        return as_iq(self.apply(as_complex(iq), Draws(len(iq), iq.device)))

    def apply(
        self,
        x: Tensor,
        draws: Draws,
        *,
        bandwidth: Tensor | float = 1.0,
        snr: Tensor | None = None,
        kept: slice = slice(None),
    ) -> Tensor:
        """Impair complex frames (batch, length), and return their samples `kept`, over which the SNR holds.

        `bandwidth` is in cycles per sample. `snr`, which is (batch, 1), takes the place of a drawn one.
        """
        x = self._propagate(x, draws)
        offset: Tensor | float = 0.0
        if self.carrier_offset:
            offset = draws.within(self.carrier_offset)
            x = impairments.offset_carrier(x, offset * draws.sign())

        def filtered(signal: Tensor, width: Range | None) -> Tensor:
            if width is None:
                return signal
            cutoff = draws.within(width, off=math.inf) * bandwidth / 2 + offset
            return impairments.low_pass(signal, cutoff, draws.within(self.filter_order))

        if snr is None and self.snr:
            snr = draws.within(self.snr, off=math.inf)
        if snr is not None:
            noise = filtered(draws.noise(x.shape[1]), self.noise_width)
            x = impairments.add_noise(x, power(x[:, kept]).sqrt() * amplitude(-snr), noise)
        return self._digitise(filtered(x, self.filter_width)[:, kept], draws)

    def _propagate(self, x: Tensor, draws: Draws) -> Tensor:
        if self.clock_offset:
            x = impairments.offset_clock(x, draws.within(self.clock_offset) * draws.sign())
        if self.echo:
            sizes = draws.uniform(_ECHOES) / 2
            sizes[:, 0].fill_(1)
            gains = draws.within(self.echo) * sizes * phasor(draws.angle(_ECHOES))
            x = impairments.add_echoes(x, gains, draws.within(self.echo_delay, _ECHOES))
        if self.fading:
            dopplers = draws.within(self.doppler) * draws.angle(_MOVING_PATHS).cos()  # Paths arrive from all around.
            x = impairments.fade(x, draws.within(self.fading), draws.noise(_MOVING_PATHS), dopplers)
        if self.phase_noise:
            x = impairments.add_phase_noise(x, draws.within(self.phase_noise), draws.normal(x.shape[1]))
        return x

    def _digitise(self, x: Tensor, draws: Draws) -> Tensor:
        if self.iq_imbalance:
            error = draws.within(self.iq_imbalance) * phasor(draws.angle())
            x = impairments.unbalance_iq(x, error.real, error.imag * _SKEW_PER_DB)
        if self.dc_offset:
            x = impairments.add_dc(x, draws.within(self.dc_offset) * power(x).sqrt(), draws.angle())
        if self.clipping:
            x = impairments.clip(x, draws.within(self.clipping))
        return x
