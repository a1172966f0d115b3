"""Classifying raw frames as fast as this machine allows."""

import copy
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from amc.data.source import spans
from amc.evaluation.scoring import scoring_batch
from amc.models.classifier import Classifier
from amc.models.layers.common import unit_power
from amc.system.device import one_thread
from amc.system.memory import keep_freed_memory


class Predictor:
    """On a CPU each core takes batches of its own, which is quicker than sharing each small operation."""

    def __init__(self, classifier: Classifier, device: torch.device, cores: int) -> None:
        keep_freed_memory()
        threads = cores if device.type == "cpu" else 1
        # With larger batches, threads wait less for the interpreter.
        self._device, self._size = device, scoring_batch(classifier, device) * min(threads, 2)
        # A copy for each thread, since a user's module may keep intermediate results in itself.
        self._copies = [copy.deepcopy(classifier).to(device).eval() for _ in range(threads)]

    def probabilities(self, frames: np.ndarray) -> np.ndarray:
        """(frames, classes). A frame's gain does not matter."""
        chances = np.empty((len(frames), len(self._copies[0].classes)), np.float32)
        if not len(frames):
            return chances
        threads = len(self._copies)
        count = threads * math.ceil(len(frames) / (threads * self._size))  # so that the threads end together
        batches = iter(list(spans(len(frames), math.ceil(len(frames) / count))))

        @torch.inference_mode()
        def work(classifier: Classifier) -> None:
            for span in batches:
                iq = torch.from_numpy(frames[span]).to(self._device)
                if not classifier.config.normalize:
                    iq = unit_power(iq) * classifier.level
                chances[span] = classifier(iq).softmax(1).cpu()

        with one_thread(), ThreadPoolExecutor(threads) as pool:
            try:
                list(pool.map(work, self._copies))
            finally:
                list(batches)  # An interruption leaves the threads nothing more to take.
        return chances
