"""The synthesizer, tested by physics."""

import numpy as np
import pytest
from scipy import fft, signal

import amc
from amc.data.catalog import RADIOML
from amc.data.synth import make_frames, synthetic_source
from amc.data.synth.channel import Channel, add_noise
from amc.data.synth.constellations import CONSTELLATIONS
from amc.data.synth.modulators import MODULATORS, root_raised_cosine, shape_pulses

ALL_CLASSES = sorted({name for layout in RADIOML.values() for name in layout.classes})
FLAT = {"delays": (0.0,), "magnitudes": (1.0,)}


def complex_frames(name, snr, frames=200, length=1024):
    iq = make_frames(name, snr, frames, length, seed=0)
    return iq[:, 0] + 1j * iq[:, 1]


def clean(name, frames=100, samples=1024):
    return MODULATORS[name](np.random.default_rng(0), frames, samples)


def spectrum(x):
    frequency, power = signal.periodogram(x, window="blackmanharris", detrend=False, return_onesided=False)
    return frequency, power.mean(0) / power.mean(0).sum()


def matched(x):
    return fft.ifft(fft.fft(x) * root_raised_cosine(x.shape[1])) / 8


def bandwidth(x, share=0.99):
    frequency, power = spectrum(x)
    order = np.argsort(abs(frequency))
    return 2 * abs(frequency[order][np.searchsorted(np.cumsum(power[order]), share)])


@pytest.mark.parametrize("name", ALL_CLASSES)
def test_the_label_is_the_measured_snr(name):
    for snr in (-6, 18):
        frequency, power = spectrum(complex_frames(name, snr))
        noise = power[abs(frequency) > 0.4].mean() * len(power)
        assert 10 * np.log10((1 - noise) / noise) == pytest.approx(snr, abs=0.4)


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        ("QPSK", 0.140, 0.152),  # 1.17 symbol rates for a roll-off of 0.35
        ("QAM64", 0.140, 0.152),
        ("CPFSK", 0.140, 0.156),  # 1.18 for MSK
        ("GMSK", 0.106, 0.120),  # 0.91 for BT 0.3
        ("AM-DSB-SC", 0.035, 0.052),
        ("WBFM", 0.10, 0.25),
    ],
)
def test_occupied_bandwidth(name, low, high):
    assert low < bandwidth(clean(name)) < high


@pytest.mark.parametrize(
    ("name", "c40", "c42"),
    [
        ("BPSK", 2, -2),
        ("PAM4", 1.36, -1.36),
        ("QPSK", 1, -1),
        ("8PSK", 0, -1),
        ("QAM16", 0.68, -0.68),
        ("32QAM", 0.19, -0.69),
        ("QAM64", 0.619, -0.619),
        ("256QAM", 0.605, -0.605),
    ],
)
def test_cumulants_of_the_recovered_symbols(name, c40, c42):
    s = matched(clean(name, 400))[:, ::8].ravel()
    m20, m21 = np.mean(s**2), np.mean(abs(s) ** 2)
    assert m21 == pytest.approx(1, abs=0.02)
    assert abs(np.mean(s**4) - 3 * m20**2) == pytest.approx(c40, abs=0.04)
    assert np.mean(abs(s) ** 4) - abs(m20) ** 2 - 2 * m21**2 == pytest.approx(c42, abs=0.04)


@pytest.mark.parametrize("name", CONSTELLATIONS)
def test_symbols_are_recovered_without_interference(name):
    alphabet = CONSTELLATIONS[name]
    digits = "".join(filter(str.isdigit, name))
    assert len(set(alphabet)) == int(digits or {"OOK": 2, "BPSK": 2, "QPSK": 4}[name])
    sent = np.random.default_rng(0).choice(alphabet, (4, 128))
    np.testing.assert_allclose(matched(shape_pulses(sent))[:, ::8], sent, atol=1e-4)


def test_bpsk_errs_as_theory_says():
    rng = np.random.default_rng(0)
    sent = rng.choice(CONSTELLATIONS["BPSK"], (400, 128))
    received = matched(add_noise(rng, shape_pulses(sent), -10 * np.log10(8) + 4))[:, ::8]
    assert np.mean(received.real * sent.real < 0) == pytest.approx(0.0125, rel=0.12)  # at Eb/N0 = 4 dB


@pytest.mark.parametrize(("name", "peak"), [("CPFSK", np.pi / 16), ("GMSK", np.pi / 16), ("GFSK", 0.1)])
def test_fsk_has_a_constant_envelope_and_its_deviation(name, peak):
    x = clean(name)
    np.testing.assert_allclose(abs(x), 1, atol=1e-5)
    assert abs(np.angle(x[:, 1:] * x[:, :-1].conj())).max() == pytest.approx(peak, rel=0.01)


def test_oqpsk_has_q_half_a_symbol_late():
    x = matched(clean("OQPSK"))
    np.testing.assert_allclose(abs(np.stack([x.real[:, ::8], x.imag[:, 4::8]])), 0.5**0.5, atol=1e-4)


@pytest.mark.parametrize("name", [name for name in ALL_CLASSES if name.startswith("AM")])
def test_sidebands_and_carriers(name):
    x = clean(name)
    carrier = x.mean(1, keepdims=True)
    assert (np.mean(abs(carrier) ** 2) > 0.5) == (name == "AM-DSB" or name.endswith("WC"))
    frequency, power = spectrum(x - carrier)
    assert power[frequency > 0].sum() == pytest.approx(1 if "SSB" in name else 0.5, abs=0.05)


def through(channel, tone, length=1024):
    x = np.tile(np.exp(2j * np.pi * tone * np.arange(channel.samples_needed(length))), (500, 1))
    y = channel.receive(np.random.default_rng(0), x.astype(np.complex64), length)
    return y, np.angle(np.mean(y[:, 1:] * y[:, :-1].conj(), axis=1)) / (2 * np.pi)


def test_phase_carrier_and_clock_offsets_fill_their_ranges():
    y, frequency = through(Channel(**FLAT), 0)
    assert abs(np.mean(y[:, 0])) < 0.1
    assert (frequency.min(), frequency.max()) == pytest.approx((-0.0025, 0.0025), rel=0.03)
    _, frequency = through(Channel(carrier_offset=0, **FLAT), 0.0625)
    assert (frequency.min() / 0.0625 - 1, frequency.max() / 0.0625 - 1) == pytest.approx((-2.5e-4, 2.5e-4), rel=0.1)


def test_symbol_timing_is_uniform():
    line = abs(complex_frames("QPSK", 30, 400)) ** 2 @ np.exp(-2j * np.pi * np.arange(1024) / 8)
    assert np.histogram(np.angle(line), 4, (-np.pi, np.pi))[0].min() > 70


def test_multipath_fades_frequencies_apart():
    def tilt(channel):
        time = np.arange(channel.samples_needed(1024))
        tones = np.tile(2 * np.cos(2 * np.pi * time / 16), (200, 1)).astype(np.complex64)
        power = abs(fft.fft(channel.receive(np.random.default_rng(0), tones, 1024))) ** 2
        return np.std(10 * np.log10(power[:, :512].sum(1) / power[:, 512:].sum(1)))

    assert tilt(Channel(**FLAT)) < 0.2
    assert tilt(Channel()) > 2


@pytest.mark.parametrize(("shape", "frames"), [("2016a", 220_000), ("2016b", 1_200_000), ("2018", 2_555_904)])
def test_full_size_has_the_shape_of_the_original(shape, frames):
    source = synthetic_source(shape)
    assert len(source.labels) == sum(count for count, _ in source.parts) == frames


def test_ray_writes_the_frames_that_one_process_makes_in_any_order(ray_up, tmp_path):
    dataset = amc.synthesize("2016a", tmp_path / "set", per_cell=3, seed=5)
    parts = [load() for _, load in reversed(synthetic_source("2016a", 3, seed=5).parts)]
    frames = dataset.frames(np.arange(len(dataset)))
    np.testing.assert_array_equal(frames, np.concatenate(parts[::-1]))
    np.testing.assert_allclose(np.hypot(frames[:, 0], frames[:, 1]).sum(1), 1, rtol=1e-5)
    assert dataset.synthetic and dataset.manifest["duplicates"] == 0
    assert not np.array_equal(parts[-1], synthetic_source("2016a", 3, seed=6).parts[0][1]())
