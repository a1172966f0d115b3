"""Each impairment, measured on signals whose answer is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import special, stats

from amc.dsp import impairments
from amc.dsp.chain import Impairments
from amc.dsp.draws import Draws, Range
from amc.dsp.signals import as_iq, power, tones
from amc.errors import UserError
from bench.stand_in import cuda

RANGES = {
    "clock_offset": Range(0.01, 0.1),
    "echo": Range(0.1, 0.5),
    "fading": Range(0.2, 1),
    "phase_noise": Range(0.01, 0.1),
    "carrier_offset": Range(0.01, 0.1),
    "snr": Range(0, 20),
    "filter_width": Range(0.2, 0.6),
    "iq_imbalance": Range(0.5, 2),
    "dc_offset": Range(0.1, 0.3),
    "clipping": Range(1, 6),
}
EVERY = Impairments(**RANGES, noise_width=Range(0.2, 1))


def draws(frames):
    return Draws(frames, np.random.default_rng(0))


def column(*values):
    return torch.tensor(values, dtype=torch.float32)[:, None]


def tone(frequency, frames=1, length=256):
    return torch.from_numpy(np.exp(2j * np.pi * frequency * np.arange(length)).astype(np.complex64)).repeat(frames, 1)


def through(x, **ranges):
    return Impairments(**ranges).apply(x, draws(len(x))).numpy()


def frequency_of(x):
    return np.angle(np.mean(x[:, 1:] * x[:, :-1].conj(), 1)) / (2 * np.pi)


def db(ratio):
    return 10 * np.log10(ratio)


@pytest.mark.parametrize("length", [16, 100, 1023])
def test_tones_are_the_sum_of_their_sinusoids(length):
    gains, frequencies = draws(3).noise(4), draws(3).uniform(4) - 0.5
    each = gains.numpy()[..., None] * np.exp(2j * np.pi * frequencies.numpy()[..., None] * (np.arange(length) - 7))
    np.testing.assert_allclose(tones(gains, frequencies, length, -7), each.sum(1), atol=2e-3)


@pytest.mark.parametrize("source", [np.random.default_rng(0), torch.device("cpu")])
def test_draws_have_their_distributions(source):
    torch.manual_seed(0)
    drawn = Draws(4000, source)
    assert stats.kstest(drawn.normal(5).flatten(), "norm").statistic < 0.015
    noise = drawn.noise(8)
    assert power(noise).mean() == pytest.approx(1, abs=0.03) and abs(noise.square().mean()) < 0.03
    values = drawn.within(Range(0.01, 100, log=True, share=0.75), off=-1).numpy().ravel()
    assert np.mean(values == -1) == pytest.approx(0.25, abs=0.03)
    assert stats.kstest(values[values > 0], "loguniform", (0.01, 100)).statistic < 0.04


@pytest.mark.parametrize("name", RANGES)
@pytest.mark.parametrize("length", [128, 101])
def test_frames_outside_the_share_are_left_exactly_as_they_were(name, length):
    torch.manual_seed(0)
    iq = torch.randn(200, 2, length)
    before = iq.clone()
    impaired = Impairments(**{name: replace(RANGES[name], share=0.7)})(iq)
    change = (impaired - iq).abs().amax((1, 2))
    assert torch.equal(iq, before)
    assert (change == 0).float().mean() == pytest.approx(0.3, abs=0.1)
    assert change[change > 0].min() > 1e-2


def test_silent_frames_stay_silent():
    assert not EVERY(torch.zeros(8, 2, 64)).any()


def test_carrier_offsets_fill_their_range_on_both_sides():
    shift = frequency_of(through(tone(0.1, 500), carrier_offset=Range(0.01, 0.02))) - 0.1
    assert (abs(shift).min(), abs(shift).max(), np.mean(shift > 0)) == pytest.approx((0.01, 0.02, 0.5), rel=0.1)


@pytest.mark.parametrize(("frequency", "error"), [(1 / 16, -80), (1 / 4, -40), (3 / 8, -27)])
def test_a_clock_offset_resamples_about_the_middle(frequency, error):
    offset = column(-0.2, 1e-3, 0.1)
    expected = np.exp(2j * np.pi * frequency * (128 + (1 + offset.double().numpy()) * (np.arange(256) - 128)))
    assert db(abs(impairments.offset_clock(tone(frequency, 3), offset).numpy() - expected).max() ** 2) < error


def test_phase_noise_is_a_random_walk():
    x = through(tone(0, 1000), phase_noise=Range(0.02, 0.02))
    np.testing.assert_allclose(abs(x), 1, atol=1e-5)
    assert np.angle(x[:, [24, 99]]).std(0) == pytest.approx([0.1, 0.2], rel=0.07)


@pytest.mark.parametrize("length", [64, 63])
def test_echoes_are_late_copies(length):
    x = draws(1).noise(length)
    heard = impairments.add_echoes(x, torch.tensor([[0.5j, -0.2]]), torch.tensor([[1.0, 3.0]]))
    np.testing.assert_allclose(heard, x + 0.5j * x.roll(1, 1) - 0.2 * x.roll(3, 1), atol=1e-4)


def test_an_echo_may_fall_between_samples():
    heard = impairments.add_echoes(tone(-1 / 8), torch.tensor([[0.5 + 0j]]), column(1.5))
    np.testing.assert_allclose(heard, tone(-1 / 8).numpy() * (1 + 0.5 * np.exp(2j * np.pi * 1.5 / 8)), atol=1e-4)


def test_fading_has_its_rician_factor_and_clarkes_correlation():
    gain = through(tone(0, 2000), fading=Range(0.2, 0.2), doppler=Range(0.005, 0.005))
    scattered = gain - gain.mean()
    assert abs(gain.mean()) ** 2 / scattered.var() == pytest.approx(4, rel=0.06)
    lags = np.array([20, 76, 122])
    correlation = np.mean(scattered[:, lags] * scattered[:, :1].conj(), 0) / scattered.var()
    assert correlation.real == pytest.approx(special.j0(2 * np.pi * 0.005 * lags), abs=0.06)


def test_noise_is_white_and_follows_each_frames_power():
    x = tone(0.1, 2, 8192) * column(1e-3, 50)
    noise = through(x, snr=Range(7, 7)) - x.numpy()
    assert db(power(x)[:, 0].numpy() / noise.var(1)) == pytest.approx([7, 7], abs=0.15)
    assert abs(np.mean(noise[1, 1:] * noise[1, :-1].conj())) < 0.04 * noise[1].var()


def test_filtered_noise_keeps_its_density_and_leaves_the_signal_alone():
    x = tone(3 / 8, 200)
    noise = through(x, snr=Range(0, 0), noise_width=Range(0.25, 0.25), filter_order=Range(12, 12)) - x.numpy()
    density, frequency = np.mean(abs(np.fft.fft(noise)) ** 2, 0) / 256, abs(np.fft.fftfreq(256))
    assert density[frequency < 0.1].mean() == pytest.approx(1, abs=0.04)
    assert density[frequency > 0.2].max() < 1e-4


def test_the_filter_is_butterworths():
    gains = [power(impairments.low_pass(tone(f), column(1 / 8), column(4))).item() for f in (0, 1 / 8, -1 / 8, 1 / 4)]
    assert gains == pytest.approx([1, 0.5, 0.5, 1 / 257], rel=1e-3)


def test_the_filter_follows_the_bandwidth_and_makes_room_for_the_carrier():
    chain = Impairments(carrier_offset=Range(1 / 8, 1 / 8), filter_width=Range(2, 2), filter_order=Range(2, 2))
    x = chain.apply(tone(0, 2), draws(2), bandwidth=column(1 / 8, 1 / 4))
    assert power(x)[:, 0].numpy() == pytest.approx([1 / (1 + 2**-4), 1 / (1 + 3**-4)], rel=1e-3)


def test_iq_imbalance_scales_and_skews_q():
    i, q = as_iq(impairments.unbalance_iq(tone(1 / 16), column(2), column(0.1)))[0].numpy()
    np.testing.assert_allclose(i, tone(1 / 16)[0].real, atol=1e-6)
    assert db(q.var() / i.var()) == pytest.approx(2, abs=1e-3)
    assert np.arcsin(np.corrcoef(i, q)[0, 1]) == pytest.approx(-0.1, abs=1e-3)


def test_any_mix_of_gain_and_skew_leaves_the_same_image():
    lines = abs(np.fft.fft(through(tone(1 / 16, 50), iq_imbalance=Range(1, 1)))) ** 2
    np.testing.assert_allclose(db(lines[:, 16] / lines[:, -16]), 24.8, atol=0.05)


def test_the_dc_offset_is_relative_to_the_frame():
    mean = through(5 * tone(1 / 16, 200), dc_offset=Range(0.1, 0.1)).mean(1)
    np.testing.assert_allclose(abs(mean), 0.5, rtol=1e-3)
    assert abs(mean.mean()) < 0.1


def test_clipping_limits_i_and_q_below_the_peak():
    x = tone(1 / 16, 2) * column(1, 8)
    limit = 10 ** (-6 / 20) * np.array([1, 8])[:, None, None]
    clipped = as_iq(impairments.clip(x, column(6, 6)))
    np.testing.assert_allclose(clipped, np.clip(as_iq(x).numpy(), -limit, limit), rtol=1e-5)


def test_a_captured_graph_draws_anew_at_each_replay(monkeypatch):
    cuda.install(monkeypatch.setattr)
    iq, graph = as_iq(tone(0.05, 16)), torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream(iq.device)):
        graph.capture_begin()
        impaired = EVERY(iq)
        graph.capture_end()
    for seed in (0, 1):
        torch.manual_seed(seed)
        graph.replay()
        torch.manual_seed(seed)
        assert torch.equal(impaired, EVERY(iq))


def test_every_tensor_is_made_on_the_frames_device():
    """The meta device holds no values to read back, and does not mix with tensors on the host."""
    impaired = EVERY(torch.empty(4, 2, 100, device="meta"))
    assert (impaired.shape, impaired.dtype, impaired.device.type) == ((4, 2, 100), torch.float32, "meta")


def test_autocast_changes_nothing():
    x = tone(0.05, 4)
    with torch.autocast("cpu"):
        within = EVERY.apply(x, draws(4))
    assert torch.equal(within, EVERY.apply(x, draws(4)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Range(2, 1), "the lower one first"),
        (lambda: Range(0, float("nan")), "finite"),
        (lambda: Range(0, 1, log=True), "above 0"),
        (lambda: Range(0, 1, share=2), "between 0 and 1"),
        (lambda: Impairments(carrier_offset=Range(-0.1, 0.1)), "carrier_offset must be between 0 and 0.5"),
        (lambda: Impairments(fading=Range(0, 2)), "fading must be between 0 and 1"),
        (lambda: Impairments(filter_width=Range(0, 1)), "filter_width must be above 0"),
        (lambda: Impairments(filter_order=Range(2, 4, share=0.5)), "no share"),
    ],
)
def test_bad_ranges_are_refused(make, message):
    with pytest.raises(UserError, match=message):
        make()
