"""Home-made datasets, as researchers write them."""

import numpy as np

import amc

ORDERS = {"QPSK": 4, "16QAM": 16}


def qam(rng, order, samples=128):
    """Square QAM, or BPSK for order 2, at 8 samples per symbol and any phase."""
    count, levels = samples // 8 + 10, round(order**0.5)
    parts = rng.integers(max(2, levels), size=(2, count)) - (max(2, levels) - 1) / 2
    impulses = np.zeros(8 * count, complex)
    impulses[::8] = parts[0] + 1j * parts[1] * (order > 2)
    start = 48 + rng.integers(8)
    x = np.convolve(impulses, np.sinc(np.arange(-24, 25) / 8) * np.hamming(49))[start : start + samples]
    return x * np.exp(2j * np.pi * rng.random()) / np.sqrt(np.mean(abs(x) ** 2))


def noisy(rng, x, snr):
    noise = rng.standard_normal(len(x)) + 1j * rng.standard_normal(len(x))
    return (x + noise * (10 ** (-snr / 10) / 2) ** 0.5).astype(np.complex64)


def dataset_of(folder, rows, **columns):
    """`rows` of (samples, class, SNR). A frame's id is its place among them."""
    x, labels, snrs = map(np.array, zip(*rows, strict=True))
    reading = amc.Reading(group=columns.pop("group", None), split_key=columns.pop("split_key", None))
    np.savez(folder / "set.npz", X=x, label=labels, snr=snrs, **columns)
    return amc.open_dataset(amc.Data(folder / "set.npz", reading))


def sides_of(dataset, split):
    """By id: 0, 1 or 2, or -1 for a frame that is set aside."""
    sides = np.full(len(dataset), -1)
    for side, ids in enumerate(split.ids(dataset).values()):
        sides[ids] = side
    return sides
