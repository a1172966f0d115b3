"""Classifying the pieces of many recordings with Ray Data."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from amc import cluster
from amc.deploy.framing import PIECE_SAMPLES, Piece
from amc.deploy.predictor import Predictor
from amc.errors import UserError
from amc.models import own
from amc.models.classifier import Classifier

_TASKS_PER_CORE = 4


def classify_on_ray(classifier: Classifier, pieces: list[Piece], device: torch.device) -> Iterator[np.ndarray]:
    """The probabilities of each piece, in order. The tasks run beside the files, and read them themselves."""
    with cluster.connect():
        import ray

        cores = torch.get_num_threads()
        groups = _grouped(pieces, _TASKS_PER_CORE * cores)
        tasks = [ray.put(group) for group in groups]
        described = classifier.model, classifier.config.model_dump(), classifier.length, classifier.classes
        stored = ray.put((described, classifier.state_dict(), classifier.temperature, classifier.level))
        code = own.source_of(classifier.model)

        def classify(number: int) -> dict[str, Any]:
            described, weights, *calibration = ray.get(stored)
            if code:
                own.remember(code)
            copy = Classifier(*described)  # A user's own class cannot be pickled.
            copy.load_state_dict(weights)
            copy.temperature, copy.level = calibration
            try:
                frames = np.concatenate([piece.frames() for piece in ray.get(tasks[number])])
            except (UserError, OSError) as error:
                return {"answers": b"", "problem": str(error)}
            answers = Predictor(copy, torch.device(device.type), 1).probabilities(frames)
            return {"answers": answers.tobytes(), "problem": ""}

        rows = cluster.map_numbers(classify, len(tasks), cluster.on_this_node(gpu=device.type == "cuda"), ordered=True)
        for group, row in zip(groups, rows, strict=True):
            if row["problem"]:
                raise UserError(row["problem"])
            answers = np.frombuffer(row["answers"], np.float32).reshape(-1, len(classifier.classes))
            counts = [piece.frame_numbers().max() + 1 for piece in group[:-1]]
            yield from np.split(answers, np.cumsum(counts, dtype=int))


def _grouped(pieces: list[Piece], fewest: int) -> list[list[Piece]]:
    """Short recordings share a task, which costs more to start than they do to classify."""
    sizes = [len(piece.places) * piece.length for piece in pieces]
    most = held = min(PIECE_SAMPLES, sum(sizes) // fewest)
    groups: list[list[Piece]] = []
    for piece, size in zip(pieces, sizes, strict=True):
        if held + size > most:
            groups.append([])
            held = 0
        groups[-1].append(piece)
        held += size
    return groups
