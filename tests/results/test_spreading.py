"""Predicting a folder where Ray has a GPU. The GPU is only declared, and the CPU computes."""

import subprocess
import sys

import numpy as np
from helpers import user_environment

SCRIPT = """
import os, sys
from types import SimpleNamespace
import numpy as np, torch
from amc.models.classifier import Classifier
from amc.deploy import framing, spreading
from amc.dsp.front_end.tuning import Tuned

def predictor(classifier, device, cores):
    import ray

    assert device.type == "cuda" and len(ray.get_gpu_ids()) == 1
    return SimpleNamespace(probabilities=lambda frames: np.float32([[x[0, 0], os.getpid()] for x in frames]))

def piece(number):
    read = lambda start, count: np.full(count, number, np.complex64)
    return framing.Piece(recording=str(number), bare=Tuned(read, range(64)), places=range(0, 64, 32), length=32)

spreading.Predictor = predictor
classifier = Classifier("lagnet", {}, 32, ["a", "b"])
results = spreading.classify_on_ray(classifier, list(map(piece, range(6))), torch.device("cuda"))
np.save(sys.argv[1], list(results))
"""


def test_tasks_hold_the_gpu_share_processes_and_keep_their_order(tmp_path):
    env = user_environment(RAY_OVERRIDE_RESOURCES='{"GPU": 1}')
    subprocess.run([sys.executable, "-c", SCRIPT, tmp_path / "answers.npy"], env=env, check=True, timeout=240)
    predicted, processes = np.load(tmp_path / "answers.npy").transpose(2, 0, 1)
    assert predicted.tolist() == [[number] * 2 for number in range(6)] and len(np.unique(processes)) <= 2
