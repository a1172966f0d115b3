"""Users' models as they are really written: in several files, with any arguments, layout and output."""

import json
import os
import shutil
import subprocess
import sys
import textwrap

import pytest
import torch
from helpers import user_environment
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F
from torch.testing import assert_close

import amc
from amc.errors import UserError
from amc.models import own, parse_settings
from amc.models.own import code, importing
from amc.storage import Folder
from amc.training.failures import classify
from tune import search
from tune.spaces.parser import read_spaces
from tune.spaces.space import Space

NET = """\
import torch
from torch import nn
{imports}

class Net(nn.Module):
    def __init__(self, num_classes{arguments}):
        super().__init__()
        self.given = dict(locals(), self=None)
        self.layer, self.head = {layer}, nn.LazyLinear(num_classes)

    def logits(self, x):
        return self.head(self.layer(x).flatten(1))

    def forward(self, x):
        return {output}
"""
IQ, LABELS = torch.randn(4, 2, 32, generator=torch.Generator().manual_seed(0)), torch.tensor([0, 1, 2, 0])


def write(folder, files=None, main="net.py", **parts):
    parts = {"imports": "", "arguments": "", "layer": "nn.Conv1d(2, 3, 5)", "output": "self.logits(x)"} | parts
    for name, text in {main: NET.format(**parts), **(files or {})}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))
    return f"{folder / main}:Net"


def build(model, **settings):
    return amc.Classifier(own.adopt(model), settings, 32, "abc").network


def block(width):
    return f"from torch import nn\ndef block():\n    return nn.Conv1d(2, {width}, 5)\n"


@pytest.mark.parametrize(
    ("main", "imports", "files"),
    [
        ("net.py", "from layers import block", {"layers.py": block(7)}),
        ("my-net.v2.py", "import parts.conv; block = parts.conv.block", {"parts/conv.py": block(7)}),
        ("net.py", "from parts import block", {"parts/__init__.py": "from .conv import *", "parts/conv.py": block(7)}),
        ("net.py", "def block():\n    import layers as L\n    return L.block()", {"layers.py": block(7)}),
        ("models/net.py", "from models.layers import block", {"models/layers.py": block(7)}),
        ("models/net.py", "from . import layers; block = layers.block", {"models/layers.py": block(7)}),
        ("a/b/net.py", "from ..layers import block", {"a/layers.py": block(7)}),
        ("m/net.py", "from m.a import block", {"m/__init__.py": "from .net import Net", "m/a.py": block(7)}),
        ("torch/net.py", "from utils import block", {"utils.py": block(7)}),
        ("net.py", "from yaml import block", {"yaml.py": block(7)}),
    ],
)
def test_neighbours_are_found_and_then_need_not_be_on_disk(main, imports, files, tmp_path):
    unrelated = {"train.py": "raise SystemExit", "torch/other.py": "raise SystemExit"}
    model = own.adopt(write(tmp_path / "a", files | unrelated, main, imports=imports, layer="block()"))
    shutil.rmtree(tmp_path / "a")
    assert len(own.source_of(model)) == len(files) + 1
    assert build(model).module.layer.out_channels == 7
    assert not {"layers", "parts", "models", "utils"} & set(sys.modules)


def test_two_models_may_each_have_a_neighbour_of_one_name(tmp_path):
    parts = {"imports": "from layers import block", "layer": "block()"}
    models = [own.adopt(write(tmp_path / str(n), {"layers.py": block(n)}, **parts)) for n in (4, 6)]
    assert [build(model).module.layer.out_channels for model in models] == [4, 6]


def test_the_error_of_a_neighbour_has_its_line_and_the_layout_that_got_furthest(tmp_path):
    files = {"layers.py": "def pool(x):\n    return x.mean(7)\n"}
    parts = {"imports": "from layers import pool", "layer": "nn.Conv2d(1, 4, 2)", "output": "pool(self.layer(x))"}
    with pytest.raises(UserError, match=r"shape \(5, 1, 2, 32\) in layers.py, line 2, `return x.mean\(7\)`: Index"):
        build(write(tmp_path, files, **parts))


def test_an_error_in_the_midst_of_training_has_its_shape_and_line(tmp_path):
    network = build(write(tmp_path, output="self.logits(x if len(x) != 4 else x[:, :1])"))
    with pytest.raises(RuntimeError) as caught:
        network.loss(IQ, LABELS, LABELS)
    assert "shape (4, 2, 32) in net.py, line 12, `return self.head(" in classify(caught.value)[1]


@pytest.mark.parametrize(
    ("layer", "fed", "layout"),
    [
        ("nn.Identity()", "x", "2xL"),
        ("nn.Conv2d(1, 3, (2, 5))", "x", "1x2xL"),
        ("nn.GRU(2, 3, batch_first=True)", None, "Lx2"),
        ("nn.Identity()", "torch.atan2(x[:, :, 1], x[:, :, 0])", "Lx2"),
        ("nn.Conv2d(2, 3, (1, 5))", "x", "2x1xL"),
        ("nn.Conv2d(1, 3, (5, 2))", "x", "1xLx2"),
        ("nn.Identity()", "x.imag", "complex"),
    ],
)
def test_the_layout_is_found_and_every_sample_counts(layer, fed, layout, tmp_path):
    output = f"self.logits({fed})" if fed else "self.head(self.layer(x)[0].flatten(1))"
    network, iq = build(write(tmp_path, layer=layer, output=output)), IQ.clone().requires_grad_()
    network(iq).sum().backward()
    assert network.interface.layout == layout and iq.grad[:, 1].all()


def test_a_layout_can_be_named(tmp_path):
    assert build(write(tmp_path, layer="nn.Identity()"), input_layout="Lx2").fed(IQ).equal(IQ.mT)


@pytest.mark.parametrize(
    ("output", "added"),
    [
        ("(self.logits(x), self.layer.weight.square().sum()) if self.training else self.logits(x)", 1),
        ("x.flatten(1), self.logits(x), [self.layer.weight.square().sum()] * 2, None", 2),
        ("{'early': x[:, 0, :3], 'logits': self.logits(x), 'loss': self.layer.weight.square().sum()}", 1),
        ("self.logits(x).softmax(1)", 0),
        ("self.logits(x).log_softmax(1)", 0),
        ("self.logits(x) if self.training else self.logits(x).softmax(1)", 0),
        ("self.logits(x).squeeze()", 0),
    ],
)
def test_any_output_gives_the_loss_and_probabilities_of_its_logits(output, added, tmp_path):
    network = build(write(tmp_path, output=output))
    logits, penalty = network.module.logits(IQ), network.module.layer.weight.square().sum()
    expected = F.cross_entropy(logits, LABELS, reduction="none") + added * penalty
    assert_close(network.loss(IQ, LABELS, LABELS), expected)
    assert_close(network.eval()(IQ[:1]).softmax(1), logits[:1].softmax(1))
    assert network.capture_obstacle is None


def test_what_was_noticed_is_said(tmp_path, capsys):
    parts = {"layer": "nn.Conv2d(1, 3, 2)", "output": "self.logits(x).sigmoid(), x.sum(), x[:, 0, 0, 0]"}
    own.rehearse(own.adopt(write(tmp_path, **parts)), {}, 32, 3)
    said = capsys.readouterr().err
    assert all(part in said for part in ("(batch, 1, 2, 32)", "probabilities", "1 auxiliary loss,", "(5,) for 5"))


ARGUMENTS = ", width, seq_len, sizes: list[int], kernels=((1, 3), (2, 3)), dropout=0, shift=2, norm=None, act=nn.ReLU"


def test_arguments_arrive_as_python_would_give_them(tmp_path):
    model = write(tmp_path, arguments=ARGUMENTS)
    with pytest.raises(UserError, match="no default for width, sizes"):
        build(model)
    with pytest.raises(UserError, match="sizes=8 is not valid: it takes a list"):
        build(model, width=1, sizes=8)
    words = {"width": "16", "sizes": "8,16", "kernels": "[[2,5]]", "dropout": "0.25", "net_shift": "3", "norm": "batch"}
    network = build(model, **words)
    expected = {"width": 16, "seq_len": 32, "sizes": [8, 16], "kernels": ((2, 5),), "dropout": 0.25, "shift": 3}
    assert network.module.given.items() >= (expected | {"norm": "batch", "act": torch.nn.ReLU}).items()
    stored = json.loads(json.dumps(network.config.model_dump()))
    assert build(model, **stored).module.given == network.module.given and network.config.shift == 0


def test_an_argument_may_be_named_as_a_column_of_the_trials_is(toy, tmp_path):
    run = amc.train(write(tmp_path, arguments=", seed=7"), toy, tmp_path / "run", epochs=1)
    assert (run.trials.seed[0], run.trials.net_seed[0], run.best.network.module.given["seed"]) == (0, 7, 7)


def test_a_list_is_one_value_however_it_is_written(tmp_path):
    model = own.adopt(write(tmp_path, arguments=", sizes=(1, 2)"))

    @settings(max_examples=25, derandomize=True, deadline=None, database=None)
    @given(st.lists(st.integers() | st.floats(-9, 9) | st.booleans(), min_size=2, max_size=4))
    def check(items):
        forms = items, tuple(items), str(items), str(tuple(items)), ",".join(map(str, items)), json.dumps(items)
        (text,) = {parse_settings(model, {"sizes": form})["sizes"] for form in forms}
        assert json.loads(text) == items

    check()


def test_a_function_may_build_the_model(tmp_path):
    write(tmp_path, imports="def small(classes, depth=2):\n    return Net(classes, [depth])", arguments=", options")
    assert build(f"{tmp_path}/net.py:small", depth="5").module.given["options"] == [5]


def test_a_model_of_the_first_release_keeps_its_meaning(tmp_path):
    """It had its text alone in the cache, took any output for logits, and left the name `echo` to the model."""
    write(tmp_path, arguments=", echo=1", output="self.logits(x).softmax(1)")
    text = (tmp_path / "net.py").read_text()
    Folder.at(f"{os.environ['AMC_CACHE']}/models").write(f"{(digest := code.remember({'': text}))}.py", text.encode())
    del code._known[digest]
    config = {"recipe": "tuned", "lr": 1e-3, "batch_size": 128, "schedule": "cosine", "weight_decay": 0.05, "echo": 7}
    config |= {"label_smoothing": 0, "normalize": True, "augment": True, "rotate": "any", "flip": True, "shift": 0}
    network = build(f"net.py:Net@{digest}", **config, averaging=0, min_train_snr=None, patience=0)
    assert network.module.given["echo"] == 7 and network(IQ).equal(network.module(IQ))


def test_too_many_files_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(importing, "_MOST_FILES", 2)
    with pytest.raises(UserError, match="over 2 files"):
        own.adopt(write(tmp_path, {"a.py": "import b", "b.py": ""}, imports="import a"))


def test_export_names_the_shape_and_the_line(tmp_path):
    spectra = "torch.stft(torch.complex(x[:, 0], x[:, 1]), 8, window=torch.ones(8), return_complex=True).abs()"
    model = own.adopt(write(tmp_path, layer="nn.Identity()", output=f"self.logits({spectra})"))
    amc.Classifier(model, {}, 32, "abc").save(Folder.at(tmp_path / "model"))
    with pytest.raises(UserError, match=r"shape \(3, 2, 32\) in net.py, line 15, `return self.logits\(torch.stft"):
        amc.export(tmp_path / "model", tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("text", "searched"),
    [("width = [8, 16]", True), ("lr = 0.01", True), ("search_recipe = false\nwidth = [8]", False)],
)
def test_a_space_file_keeps_the_search_of_the_recipe(text, searched, tmp_path):
    (tmp_path / "space.toml").write_text(text)
    entries, built_in = (read_spaces("lagnet", file, {})["lagnet"] for file in (tmp_path / "space.toml", None))
    assert "filters" not in entries and (entries.get("rotate") == built_in["rotate"]) == searched
    assert (entries.get("lr") == built_in["lr"]) == (searched and "lr" not in text)


def test_the_start_of_the_recipe_stays_within_the_file(toy, tmp_path):
    (tmp_path / "space.toml").write_text("width = [4, 8]\nlr = { low = 1e-6, high = 1e-5 }")
    entries = read_spaces("gru", tmp_path / "space.toml", {})["gru"]
    space = Space.fit("gru", entries, {}, toy, toy.ids)
    assert space.config(space.starts[0]).items() >= {"width": 8, "lr": 1e-5, "optimizer": "muon"}.items()


@pytest.mark.slow
def test_auto_includes_a_model_of_several_files_which_then_loads_on_another_machine(toy, tmp_path):
    parts = {"imports": "from layers import block", "arguments": ", width, taps=(1, 2)", "layer": "block()"}
    model = write(tmp_path / "mine", {"layers.py": block(4)}, **parts, output="self.logits(x).softmax(1)")
    (tmp_path / "space.toml").write_text("[Net]\nlr = 0.03\nwidth = [3, 4]\ntaps = [[1], [2, 3]]")
    assert list(read_spaces("auto", tmp_path / "space.toml", {}, [name := own.adopt(model)]))[:2] == ["lagnet", name]
    (tmp_path / "space.toml").write_text(
        f"[lagnet]\nlr = 1e-9\nblocks = 1\nwidth = 16\n{(tmp_path / 'space.toml').read_text()}"
    )
    options = {"space": tmp_path / "space.toml", "settings": {"batch_size": 16}, "epochs": 16, "parallel": 1}
    run = search("auto", toy, tmp_path / "run", include=model, trials=5, **options)
    assert set(run.trials.model) == {"lagnet", name} and run.summary["best_model"] == name
    assert {"width", "taps", "lr"} <= set(run.summary["searched"][name])

    shutil.rmtree(tmp_path / "mine")
    script = """
        import amc, sys
        try:
            amc.Classifier.load(sys.argv[1])
        except amc.UserError as error:
            print(amc.evaluate(*sys.argv[1:], code=str(error).split("--code ")[1])["accuracy"])
    """
    command = [sys.executable, "-c", textwrap.dedent(script), tmp_path / "run", toy.path]
    printed = subprocess.check_output(command, env=user_environment() | {"AMC_CACHE": str(tmp_path / "elsewhere")})
    assert float(printed) == run.summary["test_accuracy"]
