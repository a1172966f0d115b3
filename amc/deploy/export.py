"""`amc export`: a model as one ONNX file, from raw frames to probabilities."""

import contextlib
import io
import json
import logging
import os
import re
import traceback
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from amc.data.prepare import Location
from amc.errors import UserError
from amc.models import short_name
from amc.models.classifier import Classifier
from amc.models.own.importing import last_line
from amc.models.own.interface import frames_of
from amc.models.own.network import OwnNetwork
from amc.storage import FORMAT_VERSION, Folder

TOLERANCE = 1e-3
"""The most by which a probability may differ from torch's."""
_OPSET = 20


class _Probabilities(nn.Module):
    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, iq: Tensor) -> Tensor:
        return self.classifier(iq).softmax(1)


def export(model_dir: Location, out: Location, *, code: Location | None = None) -> float:
    """Write the file once onnxruntime agrees with torch on it. Returns their largest difference in a probability."""
    target = Folder.at(out)
    parent, _, name = target.location.rpartition("/")
    if not name.lower().endswith(".onnx") or Path(target.location).is_dir():
        raise UserError(f"--out must be a file whose name ends in .onnx, not {out}.")
    classifier = Classifier.load(model_dir, code)
    content = to_onnx(classifier)
    difference = _largest_difference(classifier, content)
    if not difference <= TOLERANCE:
        raise UserError(
            f"In onnxruntime the model's probabilities differ from torch's by {difference:.2g}, so nothing was "
            "written. Its forward may draw random numbers, or depend on the size of the batch."
        )
    Folder.at(parent or "/").write(name, content)
    return difference


def to_onnx(classifier: Classifier) -> bytes:
    example = torch.ones(3, 2, classifier.length)
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            program = torch.onnx.export(
                _Probabilities(classifier).eval(),
                (example,),
                input_names=["iq"],
                output_names=["probabilities"],
                dynamic_shapes=({0: "batch"},),
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise UserError(_refusal(error, classifier, example)) from None
    finally:
        logging.disable(logging.NOTSET)
    assert program is not None
    model = program.model_proto
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del part.metadata_props[:]  # They hold stack traces, with this machine's paths.
    described = {
        "format_version": str(FORMAT_VERSION),
        "model": short_name(classifier.model),
        "classes": json.dumps(classifier.classes),
        "preprocessing": classifier.preprocessing,
        "level": repr(classifier.level),
        **({"init": init} if (init := classifier.trained_on.get("init")) else {}),
    }
    for key, value in described.items():
        model.metadata_props.add(key=key, value=value)
    return bytes(model.SerializeToString())


def _refusal(error: BaseException, classifier: Classifier, example: Tensor) -> str:
    """With the first cause, and the user's line. That is in a traceback, or in the node that has no translation."""
    lines = list(traceback.extract_tb(error.__traceback__))
    while error.__cause__:
        error = error.__cause__
        lines += traceback.extract_tb(error.__traceback__)
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if isinstance(node := frame.f_locals.get("node"), torch.fx.Node):
                places = re.findall(r'File "(.+?)", line (\d+)', node.stack_trace or "")
                lines += [traceback.FrameSummary(file, int(number), "") for file, number in places]
    network, cause = classifier.network, str(error).strip().partition("\n")[0]
    fed = network.fed(example) if isinstance(network, OwnNetwork) else example
    return (
        f"torch cannot export {short_name(classifier.model)} to ONNX. It fails for {frames_of(fed)}"
        f"{last_line(lines)}: {cause}"
    )


def onnx_session(content: bytes, threads: int = 0) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Otherwise onnxruntime reports its use to its maker.
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def _largest_difference(classifier: Classifier, content: bytes) -> float:
    """Over batches of other sizes than the traced one: noise, tones in noise, and silence."""
    rng, length = np.random.default_rng(0), classifier.length
    angles = 2 * np.pi * (rng.uniform(-0.2, 0.2, (16, 1)) * np.arange(length) + rng.random((16, 1)))
    frames = rng.normal(size=(16, 2, length)) * np.geomspace(3, 0.03, 16)[:, None, None]
    frames = ((frames + np.stack([np.cos(angles), np.sin(angles)], 1)) * classifier.level).astype(np.float32)
    frames[-1] = 0
    differences = []
    try:
        session = onnx_session(content)
        for batch in (frames[:1], frames):
            with torch.no_grad():
                expected = classifier(torch.from_numpy(batch)).softmax(1).numpy()
            differences.append(abs(session.run(None, {"iq": batch})[0] - expected).max())
    except Exception as error:  # onnxruntime's errors share no base class.
        raise UserError(f"onnxruntime cannot run the exported model, so nothing was written: {error}") from None
    return float(np.max(differences))
