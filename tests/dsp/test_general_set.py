"""The general set, tested by physics."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy import fft, signal, stats

import amc
from amc.__main__ import parse
from amc.data.synth import general, synthetic_source
from amc.data.synth.constellations import CONSTELLATIONS
from amc.data.synth.general import CLASSES, FAMILIES, MODULATIONS, SNRS, digital, make_batch
from amc.data.synth.general.request import Request
from amc.data.synth.modulators import root_raised_cosine
from amc.dsp.chain import Impairments
from amc.dsp.draws import Range
from amc.errors import UserError
from amc.models.class_names import canonical, match_classes

LINEAR = [name for name in CLASSES if getattr(MODULATIONS[name].modulate, "func", None) is digital.linear]


def request(bandwidth, frames, samples):
    return Request(np.random.default_rng(0), np.full((frames, 1), bandwidth, np.float32), samples, slice(0, samples))


def clean(name, bandwidth=0.25, frames=40, samples=1024, **options):
    return MODULATIONS[name].modulate(request(bandwidth, frames, samples), **options)


def received(*arguments, **options):
    iq = make_batch(*arguments, **options).iq
    return iq[:, 0] + 1j * iq[:, 1]


def spectrum(x):
    frequency, power = signal.periodogram(x, window=("tukey", 0.2), detrend=False, return_onesided=False)
    return fft.fftshift(frequency), fft.fftshift(power / power.sum(1, keepdims=True), 1)


def band(x, share=0.99):
    frequency, power = spectrum(x)
    return frequency[np.searchsorted(np.cumsum(power.mean(0)), [(1 - share) / 2, (1 + share) / 2])]


def instantaneous_frequency(x):
    return np.angle(x[:, 1:] * x[:, :-1].conj()) / (2 * np.pi)


def runs(on):
    """The lengths of the whole runs of True, and of False."""
    edges = np.flatnonzero(np.diff(on)) + 1
    lengths, values = np.diff(edges), on[edges[:-1]]
    return lengths[values], lengths[~values]


def test_names_are_distinct_and_match_the_fields():
    assert len({canonical(name) for name in CLASSES}) == len(CLASSES) >= 40
    theirs = ["QAM16", "PAM4", "2fsk", "am-usb", "AM-DSB", "4-ASK", "GFSK", "OQPSK", "ook"]
    assert list(match_classes(theirs, CLASSES)) == theirs
    assert [FAMILIES[name] for name in ("OOK-PULSED", "GMSK", "PI4-QPSK")] == ["OOK", "FSK", "PSK"]


@pytest.mark.parametrize("name", [name for name in CLASSES if name not in ("CW", "NOISE", "OOK-PULSED")])
def test_a_signal_fills_its_bandwidth(name):
    for bandwidth in (0.08, 0.4):
        x = clean(name, bandwidth)
        low, high = band(x - x.mean(1, keepdims=True), 0.95) / bandwidth
        assert -0.58 < low < -0.15 and 0.15 < high < 0.58


def demodulate(name, monkeypatch):
    """One frame at the matched filter's output, for each of 64 timings in a symbol: (64, symbols)."""
    monkeypatch.setattr(digital, "ROLL_OFF", (0.5, 0.5))
    monkeypatch.setattr("amc.data.synth.general.request._PREAMBLES", 0)
    x = clean(name, 1.5 / 64, 1, 2**17, square=0)[0]
    return (fft.ifft(fft.fft(x) * root_raised_cosine(len(x), 64, 0.5)) / 64).reshape(-1, 64)[8:-8].T


@pytest.mark.parametrize("name", LINEAR)
def test_a_matched_filter_recovers_the_constellation(name, monkeypatch):
    symbols = demodulate(name, monkeypatch)
    if name == "OQPSK":
        symbols = symbols.real + 1j * np.roll(symbols.imag, -32, 0)
    if name.startswith("PI"):  # The first symbol that is kept is the ninth.
        symbols = symbols * np.exp(-1j * np.pi / int(name[2]) * (np.arange(symbols.shape[1]) + 1))
    own = {"OQPSK": "QPSK", "4PAM": "PAM4", "8PAM": "PAM8"}.get(name, name.rpartition("-")[2])

    def error(alphabet, points):
        distance = abs(points[..., None] - CONSTELLATIONS[alphabet])
        return distance.min(-1).mean(-1), distance.argmin(-1)

    errors, nearest = error(own, symbols[error(own, symbols[:, :100])[0].argmin()])
    assert errors < 0.015
    assert len(set(nearest)) == len(CONSTELLATIONS[own])


def test_roll_offs_fill_their_range():
    x = clean("QPSK", 0.25, 60, 4096, square=0)
    line = abs(fft.rfft(abs(x) ** 2 * np.hanning(4096)))[:, 480:1000]  # at the symbol rate
    roll_off = 0.25 / ((480 + line.argmax(1)) / 4096) - 1
    assert 0.09 < roll_off.min() < 0.15 and 0.85 < roll_off.max() < 1.01


def test_square_pulses_hold_each_symbol():
    x = clean("BPSK", 0.1, square=1)
    assert np.mean(abs(abs(x) - 1) < 1e-5) == pytest.approx(1 - 0.5 / 20, abs=0.01)
    assert set(runs(x[0].real > 0)[0] % 20) == {0}


@pytest.mark.parametrize(("order", "index"), [(2, 0.5), (2, 8.0), (4, 1.0), (8, 0.7), (16, 1.0)])
def test_fsk_has_its_tones_and_index(order, index):
    x = digital.fsk(request(0.1, 1, 2**15), order, (index, index), (1e3, 1e3))
    np.testing.assert_allclose(abs(x), 1, atol=1e-5)
    rate = 0.1 / (1 + (order - 1) * index)
    tone = instantaneous_frequency(x)[0] / (index * rate) + (order - 1) / 2
    assert np.mean(abs(tone - tone.round()) < 0.02) > 1 - rate
    assert set(tone.round()) == set(range(order))


def indices(name):
    """From the outer tones, and the bandwidth that they leave for the symbol rate."""
    spacing = 2 * np.quantile(abs(instantaneous_frequency(clean(name, 0.1, 200, 2048))), 0.98, axis=1)
    return spacing / (0.1 - spacing)


def test_only_msk_has_an_index_of_a_half():
    for name in ("MSK", "GMSK"):
        np.testing.assert_allclose(indices(name), 0.5, atol=0.03)
    for name in ("2FSK", "GFSK"):
        index = indices(name)
        assert index.min() < 0.3 and index.max() > 9 and abs(index - 0.5).min() > 0.04


@pytest.mark.parametrize(("square", "gaussian"), [("MSK", "GMSK"), ("2FSK", "GFSK")])
def test_gaussian_transitions_are_slower(square, gaussian):
    def settled(name):
        frequency = abs(instantaneous_frequency(clean(name, 0.05, samples=4096)))
        return np.mean(frequency > 0.95 * frequency.max(1, keepdims=True), 1)

    assert settled(square).min() > settled(gaussian).max()


def test_ofdm_repeats_itself_and_noise_does_not():
    def repeat(name):
        correlation = abs(fft.ifft(abs(fft.fft(clean(name, 0.25, 12, 2**15), 2**16)) ** 2))
        return correlation[:, 45:4200].max(1) / correlation[:, 0]

    assert repeat("NOISE").max() < 0.05 < repeat("OFDM").min() < repeat("OFDM").max() < 0.23  # prefixes of 1/16 to 1/4
    low, high = band(clean("OFDM"), 0.9)
    assert high - low == pytest.approx(0.9 * 0.25, rel=0.04)


def test_ook_pulses_have_their_widths_and_every_frame_has_one():
    envelope = abs(clean("OOK-PULSED", frames=300))
    assert (envelope.max(1) > 0.9).all() and (envelope.min(1) < 0.15).all()
    shortest = [widths.min() for row in envelope if len(widths := runs(row > 0.55)[0])]
    assert 3 <= min(shortest) <= 5 and max(shortest) > 200


@pytest.mark.parametrize("name", ["LFM", "LFM-TRIANGLE", "LFM-PULSED", "CSS"])
def test_chirps_sweep_linearly_in_their_own_patterns(name):
    x = clean(name, frames=60)
    slope = np.diff(instantaneous_frequency(x))
    on = abs(x[:, 2:] * x[:, :-2]) > 0.5
    assert (on.mean() < 0.7) == (name == "LFM-PULSED")
    rising, regular = [], []
    for row in (row[rows] for row, rows in zip(slope, on, strict=True)):
        assert np.mean(abs(abs(row) / np.median(abs(row)) - 1) < 0.05) > 0.8
        rising.append(np.mean(row > 0))
        regular.append(np.allclose(abs(row[abs(row) > 0.02]), 0.25, atol=0.02))
    assert np.mean(rising) == pytest.approx(0.5, abs=0.15)
    assert (np.std(rising) < 0.1) == (name == "LFM-TRIANGLE")
    assert (np.mean(regular) < 0.1) == (name == "CSS")


@pytest.mark.parametrize(
    ("name", "carrier", "lower"),
    [("AM-DSB", 0, 0.5), ("AM-DSB-SC", None, 0.5), ("AM-USB", None, 0.85), ("AM-LSB", None, 0.15), ("CW", 0, None)],
)
def test_carriers_and_sidebands(name, carrier, lower):
    frequency, power = spectrum(clean(name))
    assert (power[:, frequency == 0].mean() > 0.6) == (carrier is not None)
    if lower:  # Sound is strongest near its carrier, which is at an edge of a single sideband.
        assert power[:, frequency < 0].sum() / power[:, frequency != 0].sum() == pytest.approx(lower, abs=0.08)


def test_ssb_with_a_carrier_has_it_at_either_edge():
    frequency, power = spectrum(clean("AM-SSB-WC"))
    assert set(frequency[power.argmax(1)]) == {-0.125, 0.125}


def test_fm_has_a_constant_envelope_and_no_tones():
    x = clean("FM")
    np.testing.assert_allclose(abs(x), 1, atol=1e-5)
    assert np.median(stats.kurtosis(instantaneous_frequency(x), 1)) > -0.6  # That of FSK is -1.2 or less.


@pytest.mark.parametrize("snr", [-12, 4, 32])
def test_the_label_is_the_snr_of_each_frame(snr):
    """The same seed gives the same signals and channels without their noise."""
    channel = Impairments(echo=Range(0.5, 0.9), fading=Range(1, 1), carrier_offset=Range(0, 0.1))
    x, sent = (received(86, 0, length=4096, snrs=[level], impairments=channel) for level in (snr, np.inf))
    share = abs(np.mean(x * sent.conj(), 1, dtype=complex)) ** 2
    error = 10 * np.log10(share / (1 - share)) - snr
    assert abs(error.mean()) < 0.15 and abs(error).max() < (1.5 if snr < 0 else 0.3)


def test_the_set_covers_still_and_offset_carriers():
    frequency, power = spectrum(received(500, 0, classes=["CW"], snrs=[32]))
    offset = frequency[power.argmax(1)]
    assert np.mean(abs(offset) < 0.0025) > 0.3 and offset.min() < -0.1 and offset.max() > 0.1


def test_a_tenth_of_the_frames_hold_the_edge_of_a_burst():
    on = abs(received(500, 0, classes=["MSK"], snrs=[np.inf], impairments=Impairments())) > 0.5
    assert np.mean(~on.all(1)) == pytest.approx(0.1, abs=0.04) and on.mean(1).min() >= 0.5


@pytest.mark.parametrize("length", [16, 101, 4096])
def test_a_batch_is_balanced_and_at_unit_power(length):
    iq, labels, snrs = make_batch(len(CLASSES) * 4, 0, length=length)
    assert iq.shape == (len(labels), 2, length) and iq.dtype == np.float32
    np.testing.assert_allclose(np.square(iq).sum(1).mean(1), 1, rtol=1e-4)
    assert set(np.bincount(labels)) == {4} and set(snrs) == set(SNRS)


def test_short_frames_of_slow_symbols_are_never_silent():
    slow = {"length": 16, "bandwidths": [Range(0.005, 0.2, log=True)]}
    assert np.isfinite(make_batch(6000, 0, classes=["OOK", "4ASK", "OOK-PULSED", "LFM-PULSED"], **slow).iq).all()


def test_frames_depend_on_the_seed_and_not_on_threads_or_torchs_generator():
    first, state = make_batch(200, 1).iq, torch.get_rng_state()
    torch.set_num_threads(3)
    try:
        np.testing.assert_array_equal(make_batch(200, 1).iq, first)
        assert torch.get_num_threads() == 3 and torch.equal(torch.get_rng_state(), state)
    finally:
        torch.set_num_threads(1)
    assert not np.array_equal(make_batch(200, (1, 0)).iq, first)


def test_no_two_frames_share_a_clean_signal(monkeypatch):
    monkeypatch.setattr(general, "_PART_SAMPLES", 100 * 1024)
    parts = general.parts(np.full(300, CLASSES.index("QPSK")), np.full(300, np.inf, np.float32), 1024, 0)
    envelope = np.concatenate([np.hypot(*load().swapaxes(0, 1)) for _, load in parts])
    assert abs(np.corrcoef(np.diff(envelope))[np.triu_indices(300, 1)]).max() < 0.8


def test_ray_writes_the_frames_that_one_process_makes(ray_up, tmp_path):
    parse(["synth", "general", "--out", str(tmp_path), "--per-cell=2", "--frame-length=64", "--seed=3"]).run()
    dataset, source = amc.open_dataset(tmp_path), synthetic_source("general", 2, 3, 64)
    assert dataset.classes == list(CLASSES) and dataset.snr_levels == list(SNRS)
    np.testing.assert_array_equal(dataset.labels, source.labels)
    np.testing.assert_array_equal(dataset.frames(dataset.ids), np.concatenate([load() for _, load in source.parts]))
    assert dataset.synthetic and dataset.manifest["duplicates"] == dataset.manifest["set_aside"] == 0


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: synthetic_source("2018", frame_length=128), "--frame-length is for the general set"),
        (lambda: synthetic_source("general", frame_length=8), "between 16 and 65,536"),
        (lambda: synthetic_source("general", 0), "--per-cell"),
        (lambda: synthetic_source("genral"), "Did you mean general"),
        (lambda: make_batch(0, 0), "at least one frame"),
        (lambda: make_batch(8, -1), "seed"),
        (lambda: make_batch(8, 0, classes=["QAM16"]), "Choose from"),
        (lambda: make_batch(8, 0, snrs=[np.nan]), "SNR"),
        (lambda: make_batch(8, 0, bandwidths=[Range(0.5, 2)]), "Bandwidths"),
    ],
)
def test_bad_options_are_refused(make, message):
    with pytest.raises(UserError, match=message):
        make()


def test_the_radioml_shapes_need_no_torch():
    code = "import sys, amc.data.synth as s; s.synthetic_source('2016a', 1); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
