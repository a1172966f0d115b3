"""LagNet's parts, against what signal processing says of them."""

import numpy as np
import pytest
import torch
from helpers import build, quick
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from amc.dsp.signals import as_complex, as_iq
from amc.models import configure
from amc.models.layers.bands import BandStatistics
from amc.models.layers.common import unit_power
from amc.models.layers.products import ConjugateProduct
from amc.models.layers.statistics import squared
from amc.models.layers.symbols import symbol_clock


def psk(order, symbols, offset=0.0, seed=0):
    """A frame of 1024 samples at 20 dB, of raised-cosine pulses, whose first symbol is at sample 0."""
    rng = np.random.default_rng(seed)
    spectrum = np.fft.fft(np.exp(2j * np.pi * rng.integers(order, size=symbols) / order))
    bins = np.fft.fftfreq(1024, 1 / 1024).astype(int)
    pulse = np.cos(np.pi / 2 * np.clip((abs(bins) / symbols - 0.3) / 0.4, 0, 1)) ** 2
    x = np.fft.ifft(spectrum[bins % symbols] * pulse) * np.exp(2j * np.pi * offset * np.arange(1024))
    x = x / x.std() + 0.07 * rng.standard_normal(2048).view(complex)
    return unit_power(as_iq(torch.from_numpy(x).cfloat()[None]))


def test_the_products_gradient_is_autograds():
    torch.manual_seed(0)
    parts = [(scale * torch.randn(2, 3, 4, dtype=torch.double)).requires_grad_() for scale in (1, 0.01, 1, 0.1)]
    assert torch.autograd.gradcheck(ConjugateProduct.apply, parts)


@quick
@given(st.integers(60, 320), st.floats(-0.5, 0.5))
def test_a_signal_is_found_at_any_bandwidth_and_offset(symbols, offset):
    spectrum = torch.fft.fft(as_complex(psk(4, symbols, offset)), norm="ortho")
    band = BandStatistics(1024, 1024).find(squared(spectrum).unflatten(1, (64, -1)))
    assert abs((band.middle.item() - offset + 0.5) % 1 - 0.5) < 0.02
    assert band.width.item() == pytest.approx(symbols / 1024, rel=0.35)


@quick
@given(st.integers(120, 320), st.integers(0, 40))
def test_the_symbol_clock_is_recovered(symbols, delay):
    power = psk(4, symbols).square().sum(1).roll(delay, 1)[:, :1000]
    rate, first, _ = symbol_clock(power, torch.tensor([[0.9 * symbols / 1024]]))
    middle = first.item() + symbols // 2 / rate.item()
    assert rate.item() == pytest.approx(symbols / 1024, abs=3e-4)
    assert abs(((middle - delay) * symbols / 1024 + 0.5) % 1 - 0.5) < 0.1


def test_the_statistics_carry_over_to_other_bandwidths_and_offsets():
    """The nearest class mean names frames that are twice as wide as those of the means, and far off centre."""
    bands, orders = BandStatistics(1024, 1024), (2, 4, 8)
    known, new = (
        torch.stack([bands(torch.cat([psk(m, symbols, offset, n) for n in range(8)])) for m in orders])
        for symbols, offset in ((128, 0), (256, 0.3))
    )
    between = known.mean(1).var(0) / (known.var(1).mean(0) + 0.05)
    distances = ((new[:, :, None] - known.mean(1)).abs() * between)[..., -36:].sum(3)
    assert (distances.argmin(2) == torch.arange(3)[:, None]).all()


def test_the_statistics_of_a_long_frame_are_the_mean_of_its_spans():
    iq = torch.cat([psk(2, 128), psk(4, 200, 0.1)])
    joined = torch.cat([*iq, torch.zeros(2, 1)], 1)[None]
    assert_close(BandStatistics(2049, 1500)(joined)[0], BandStatistics(1024, 1024)(iq).mean(0), atol=1e-4, rtol=1e-4)


@quick
@given(st.integers(16, 1500), st.integers(3, 40), st.integers(32, 1024))
def test_one_set_of_weights_fits_any_length_and_span(length, taps, span):
    classifier = build("lagnet", length, 3, taps=taps, span=span, width=8)
    classifier.load_state_dict(build("lagnet", 128, 3, taps=taps, width=8).state_dict())
    iq = torch.stack([torch.zeros(2, length), torch.ones(2, length), torch.randn(2, length)])
    assert classifier(iq).isfinite().all()


def test_a_configuration_of_the_first_release_is_the_network_and_recipe_that_it_was():
    stored = {"recipe": "tuned", "lr": 0.01, "batch_size": 64, "schedule": "cosine", "weight_decay": 0.05}
    stored |= {"label_smoothing": 0.1, "normalize": True, "augment": True, "rotate": "any", "flip": True}
    stored |= {"shift": 0.5, "averaging": 0.1, "min_train_snr": None, "patience": 0}
    stored |= {"filters": 16, "step": 2, "width": 48, "blocks": 3, "dropout": 0.1}
    assert build("lagnet", 128, 11, **stored).parameter_count == 46_539
    assert [configure("lagnet", each, 128).optimizer for each in (stored, {"lr": 0.01})] == ["adamw", "muon"]
