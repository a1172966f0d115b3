import numpy as np
import torch
from helpers import build
from scipy import signal

from amc.models import configure
from amc.training.report import Evaluation
from amc.training.step import learning_rate


def test_its_spectrogram_is_the_real_part_of_scipys():
    network, iq = build("iqformer").network, torch.randn(3, 2, 128)
    expected = signal.stft(iq[:, 0].numpy(), window="blackman", nperseg=31, noverlap=30, nfft=128)[2][:, :32].real
    np.testing.assert_allclose(network.spectrogram(iq)[:, :, 0], expected, atol=1e-5)


def test_its_papers_rate_halves_as_torchs_scheduler_does():
    config, history = configure("iqformer", {"recipe": "paper"}, 128), []
    optimizer = torch.optim.SGD([torch.zeros(1)], config.lr)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, "max", 0.5, patience=2, threshold=0, eps=0)
    for epoch, accuracy in enumerate(np.random.default_rng(0).random(40).round(1), 1):
        history.append(Evaluation(epoch, 1, accuracy, accuracy, 1, 1))
        scheduler.step(accuracy)
        assert learning_rate(config, epoch, 1, 60, history) == optimizer.param_groups[0]["lr"]
    assert optimizer.param_groups[0]["lr"] < config.lr / 4
