"""The classes of the general set. No two can send the same signal, once a frame is long enough to show it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from amc.data.synth.constellations import CONSTELLATIONS, Complex
from amc.data.synth.general import analogue, digital, pulses
from amc.data.synth.general.request import Request
from amc.dsp.chain import Impairments
from amc.dsp.draws import Range


@dataclass(frozen=True)
class Modulation:
    family: str
    modulate: Callable[[Request], Complex]
    bursts: bool = True
    """Whether a frame may hold the signal's start or end. A carrier that does is an OOK pulse."""
    transmitter: Impairments | None = None
    """What its transmitters add to the impairments of all classes."""


def _linear(family: str, alphabet: str, turn: float = 0, offset: bool = False, square: float = 0.2) -> Modulation:
    options = partial(digital.linear, alphabet=CONSTELLATIONS[alphabet], turn=turn, offset=offset, square=square)
    return Modulation(family, options)


def _fsk(order: int, index: tuple[float, float], bandwidth_time: tuple[float, float]) -> Modulation:
    return Modulation("FSK", partial(digital.fsk, order=order, index=index, bandwidth_time=bandwidth_time))


_SQUARE, _GAUSSIAN = (1.5, 50.0), (0.25, 0.8)
_INDEX = {2: (0.25, 12.0), 4: (0.25, 4.0), 8: (0.4, 2.0), 16: (0.4, 2.0)}
_FREE_RUNNING = Impairments(phase_noise=Range(0.005, 0.1, log=True, share=0.6))

MODULATIONS: dict[str, Modulation] = {
    "OOK": _linear("OOK", "OOK", square=0),  # With square pulses it is the next class.
    "OOK-PULSED": Modulation("OOK", pulses.pulsed_ook, bursts=False, transmitter=_FREE_RUNNING),
    **{name: _linear("ASK", name) for name in ("4ASK", "8ASK")},
    **{f"{order}PAM": _linear("ASK", f"PAM{order}") for order in (4, 8)},
    **{name: _linear("PSK", name) for name in ("BPSK", "QPSK", "8PSK", "16PSK")},
    "OQPSK": _linear("PSK", "QPSK", offset=True),
    "PI2-BPSK": _linear("PSK", "BPSK", turn=np.pi / 2),
    "PI4-QPSK": _linear("PSK", "QPSK", turn=np.pi / 4),
    **{name: _linear("QAM", name) for name in ("8QAM", "16QAM", "32QAM", "64QAM", "256QAM")},
    **{name: _linear("APSK", name) for name in ("16APSK", "32APSK", "64APSK")},
    **{f"{order}FSK": _fsk(order, _INDEX[order], _SQUARE) for order in (2, 4, 8, 16)},
    "GFSK": _fsk(2, _INDEX[2], _GAUSSIAN),
    **{f"{order}GFSK": _fsk(order, _INDEX[order], _GAUSSIAN) for order in (4, 8)},
    "MSK": _fsk(2, (0.5, 0.5), _SQUARE),
    "GMSK": _fsk(2, (0.5, 0.5), (0.2, 0.5)),
    "OFDM": Modulation("OFDM", digital.ofdm),
    "LFM": Modulation("chirp", partial(pulses.chirp, kind="sawtooth"), bursts=False),
    "LFM-TRIANGLE": Modulation("chirp", partial(pulses.chirp, kind="triangle")),
    "LFM-PULSED": Modulation("chirp", partial(pulses.chirp, kind="pulsed"), bursts=False),
    "CSS": Modulation("chirp", partial(pulses.chirp, kind="spread")),
    "AM-DSB": Modulation("AM", partial(analogue.double_sideband, with_carrier=True)),
    "AM-DSB-SC": Modulation("AM", partial(analogue.double_sideband, with_carrier=False)),
    "AM-USB": Modulation("AM", partial(analogue.single_sideband, upper=1, with_carrier=False)),
    "AM-LSB": Modulation("AM", partial(analogue.single_sideband, upper=0, with_carrier=False)),
    "AM-SSB-WC": Modulation("AM", partial(analogue.single_sideband, upper=0.5, with_carrier=True)),
    "FM": Modulation("FM", analogue.fm),
    "CW": Modulation("carrier", analogue.carrier, bursts=False),
    "NOISE": Modulation("noise", analogue.noise, bursts=False),
}

CLASSES = tuple(sorted(MODULATIONS))
"""In the order of their labels, which is that of a prepared dataset too."""
FAMILIES = {name: MODULATIONS[name].family for name in CLASSES}
