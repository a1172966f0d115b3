"""Finding, measuring and tuning the signals of a capture."""

from fractions import Fraction

import numpy as np
import pytest
from helpers import quick
from hypothesis import given
from hypothesis import strategies as st

from amc.dsp.front_end import finding
from amc.dsp.front_end.feeding import STEPS, Feeding
from amc.dsp.front_end.measuring import occupied
from amc.dsp.front_end.signal import wrapped
from amc.dsp.front_end.tuning import Tuned
from bench.scenes import NOISES, Placed, noise, placed, scene

SAMPLES = 2**16
TIME = np.arange(SAMPLES)


def reader(capture):
    return lambda start, count: capture[start : start + count]


def found_in(capture):
    return list(finding.find_signals(reader(capture.astype(np.complex64)), range(len(capture))))


def with_signals(*signals, seed=0, samples=SAMPLES):
    rng = np.random.default_rng(seed)
    capture = noise(rng, samples)
    for signal in signals:
        placed(rng, capture, signal)
    return capture


@pytest.mark.parametrize("seed", range(12))
def test_a_signal_is_measured_anywhere_in_the_band_at_any_gain_and_with_or_without_silence(seed):
    centre, width = np.random.default_rng(seed).uniform([-0.5, 0.03], [0.5, 0.4])
    ends, gain = seed % 2, (1e-12, 1, 1e9)[seed % 3]
    truth = Placed("QPSK", 20_000, 30_000, centre, width, 20) if ends else Placed("QPSK", 0, SAMPLES, centre, width, 20)
    (signal,) = found_in(gain * with_signals(truth))
    sent = abs(with_signals(truth) - with_signals())  # The synthesizer starts some signals late.
    assert truth.matches(signal) and signal.start == pytest.approx(np.argmax(sent > 0.3 * sent.max()), abs=1100)
    assert abs(wrapped(signal.centre - centre)) < 0.08 * width and 0.4 * width < signal.bandwidth < 1.6 * width
    assert signal.snr == pytest.approx(20, abs=4)


@pytest.mark.parametrize("kind", NOISES)
def test_noise_and_zeros_hold_no_signal(kind):
    rng = np.random.default_rng(1)
    assert [found_in(noise(rng, 2**power, kind)) for power in range(12, 20)] == [[]] * 8
    assert found_in(np.concatenate([np.zeros(SAMPLES), noise(rng, SAMPLES, kind)])) == found_in(0 * TIME) == []


@pytest.mark.parametrize("symbol", [40, 300])
def test_the_tones_of_a_wide_fsk_are_one_signal(symbol):
    rng = np.random.default_rng(0)
    frequency = 0.1 + rng.choice([-0.12, 0.12], SAMPLES // symbol + 1).repeat(symbol)[:SAMPLES]
    (signal,) = found_in(
        noise(rng, SAMPLES) + 4 * np.exp(2j * np.pi * frequency.cumsum()) * (abs(TIME - 30_000) < 9000)
    )
    assert signal.centre == pytest.approx(0.1, abs=0.01) and signal.bandwidth == pytest.approx(0.26, abs=0.04)


def test_the_pulses_of_a_message_that_clips_are_one_signal():
    rng = np.random.default_rng(0)
    pulses = (TIME % 3000 < 500) * (abs(TIME - 30_000) < 20_000) * np.exp(2j * np.pi * 0.07 * TIME)
    capture = noise(rng, SAMPLES) + 60 * pulses + 2
    (signal,) = found_in(capture.real.clip(-25, 25) + 1j * capture.imag.clip(-25, 25))
    assert signal.centre == pytest.approx(0.07, abs=0.002) and len(signal.bursts) == 13


def test_nearly_all_signals_of_crowded_scenes_are_found():
    hits, extra = [], 0
    for capture, truths in map(scene, range(1000, 1025)):
        found = found_in(capture)
        hits += [any(map(truth.matches, found)) for truth in truths]
        extra += sum(not any(truth.matches(each) for truth in truths) for each in found)
    assert np.mean(hits) > 0.9 and extra < 0.15 * len(hits)


def test_a_signal_stays_one_across_blocks(monkeypatch):
    capture = with_signals(Placed("BPSK", 9000, 50_000, 0.2, 0.1, 15))
    monkeypatch.setattr(finding, "_BLOCK_ROWS", 16)
    (signal,) = found_in(capture)
    assert (signal.start, signal.stop) == pytest.approx((9000, 59_000), abs=600)


@quick
@given(st.integers(1, 9), st.integers(1, 30), st.floats(-0.5, 0.5), st.sampled_from([0.5, 0.02]), st.integers(1, 90))
def test_tuning_moves_a_tone_to_the_centre_and_gives_the_same_samples_from_anywhere(up, down, centre, cutoff, start):
    tone = np.exp(2j * np.pi * centre * np.arange(9000)).astype(np.complex64)
    tuned = Tuned(reader(tone), range(9000), Fraction(up, down), centre, cutoff)
    whole = tuned(0, len(tuned))
    np.testing.assert_allclose(whole[len(whole) // 3 : len(whole) // 2], 1, atol=0.01)
    np.testing.assert_allclose(tuned(start, 100), whole[start : start + 100], atol=1e-4)


def test_a_stronger_neighbour_is_filtered_out():
    capture = with_signals(Placed("BPSK", 0, SAMPLES, 0.1, 0.05, 15), Placed("QPSK", 9000, 40_000, 0.18, 0.05, 30))
    found = sorted(found_in(capture), key=lambda signal: signal.centre)
    tuned = Feeding().tuned(reader(capture), range(SAMPLES), found[0], STEPS)
    samples = tuned(0, len(tuned))
    assert np.mean(abs(samples) ** 2) == pytest.approx(found[0].power, rel=0.3)
    centre, width = occupied(np.fft.fftshift(abs(np.fft.fft(samples)) ** 2))
    assert (centre / len(samples), width / len(samples)) == pytest.approx((0.5, Feeding().bandwidth), abs=0.03)


def test_a_neighbour_that_ends_blocks_later_is_known_at_once(monkeypatch):
    monkeypatch.setattr(finding, "_BLOCK_ROWS", 32)
    capture = with_signals(Placed("QPSK", 4000, 12_000, 0.1, 0.05, 20), Placed("BPSK", 0, SAMPLES, 0.2, 0.05, 25))
    burst = next(finding.find_signals(reader(capture), range(SAMPLES)))
    assert burst.stop < 20_000 and burst.edges == pytest.approx((0.17, 0.17), abs=0.01)


def test_a_weaker_burst_that_mostly_coincides_with_another_is_no_artefact_of_it():
    truths = Placed("QPSK", 10_000, 40_000, 0.1, 0.05, 26), Placed("BPSK", 14_000, 34_000, 0.33, 0.04, 16)
    assert [truth.matches(each) for truth, each in zip(truths, found_in(with_signals(*truths)), strict=True)] == [
        True
    ] * 2


def test_a_narrow_signal_that_is_as_random_as_noise_and_never_pauses_is_found():
    truth = Placed("AM-LSB", 0, SAMPLES, 0.25, 0.03, 20)
    assert [truth.matches(each) for each in found_in(with_signals(truth))] == [True]
