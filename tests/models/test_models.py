import pytest
import torch
from helpers import build, quick, tiny_spec, trained
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close
from torch_geometric.nn import DenseSAGEConv, DMoNPooling

import amc
from amc.errors import UserError
from amc.models import configure
from amc.models.layers.attention import AttentionMap, EncoderLayer
from amc.models.layers.graph import DMoNPool, SageLayer, neighbour_weights
from amc.storage import Folder
from bench.plain import PlainCTGNet


def assert_same_function(ours, theirs, inputs, pairs):
    """Equal outputs, and equal gradients for the inputs and for each pair of parameters."""
    results = []
    for side, function in enumerate((ours, theirs)):
        outputs = function(*inputs)
        torch.manual_seed(1)
        loss = sum((output * torch.randn(output.shape, dtype=output.dtype)).sum() for output in outputs)
        results.append((outputs, torch.autograd.grad(loss, [*inputs, *(pair[side] for pair in pairs)])))
    assert_close(*results, atol=1e-6, rtol=1e-6)


def tie(pairs):
    for ours, theirs in pairs:
        ours.data, theirs.data = theirs.data.double(), theirs.data.double()
    return pairs


def graphs(scale):
    torch.manual_seed(0)
    return [t.double().requires_grad_() for t in (torch.randn(3, 7, 5), scale * torch.rand(3, 7, 7))]


def sage_pairs(ours, theirs):
    return [
        (ours.root.weight, theirs.lin_root.weight),
        (ours.root.bias, theirs.lin_root.bias),
        (ours.neighbours.weight, theirs.lin_rel.weight),
    ]


def zipped(ours, theirs):
    return list(zip(ours.parameters(), theirs.parameters(), strict=True))


@pytest.mark.parametrize("scale", [0.1, 2.0])
def test_sage_matches_pyg(scale):
    ours, theirs, norm = SageLayer(5, 4).double(), DenseSAGEConv(5, 4), nn.BatchNorm1d(4).double()
    pairs = tie(sage_pairs(ours, theirs) + zipped(ours.norm, norm))
    assert_same_function(
        lambda x, a: [ours(x, neighbour_weights(a))],
        lambda x, a: [norm(theirs(x, a).mT).mT.relu()],
        graphs(scale),
        pairs,
    )
    assert_close(ours.norm.running_var, norm.running_var)


@pytest.mark.parametrize(
    ("graph_layer", "pooling"),
    [("gcn", "dmon"), ("gin", "diff"), ("gat", "diff"), ("sage", "mincut"), ("gat", "mincut")],
)
def test_pygs_layers_learn_in_ctgnet_and_export(graph_layer, pooling, precision, gpu, tmp_path):
    training = trained(tiny_spec(4, graph_layer=graph_layer, pooling=pooling, pool_loss=0.1), gpu)
    assert training.history[-1].val_accuracy > 0.5
    assert training.path.mode == ("eager" if pooling == "mincut" else "captured")
    assert all(parameter.grad is not None for parameter in training.classifier.parameters())
    if precision == "float32":
        training.classifier.save(Folder.at(tmp_path))
        assert amc.export(tmp_path, tmp_path / "model.onnx") < 1e-3


def test_dmon_matches_pyg_with_its_losses():
    ours, theirs = DMoNPool(5, 3), DMoNPooling(5, 3)

    def with_ours(x, adjacency):
        features, pooled, losses = ours(x, adjacency, True)
        return [features, pooled, losses.mean()]

    def with_theirs(x, adjacency):
        _, features, pooled, *losses = theirs(x, adjacency)
        return [features, pooled, sum(losses)]

    assert_same_function(with_ours, with_theirs, graphs(1.0), tie(zipped(ours, theirs)))


def test_dmon_has_finite_gradients_when_a_cluster_is_empty():
    pool = DMoNPool(5, 3)
    pool.assign.bias.data = torch.tensor([1e4, 0, 0])
    x = torch.randn(2, 7, 5, requires_grad=True)
    sum(output.sum() for output in pool(x, torch.rand(2, 7, 7), True)).backward()
    assert x.grad.isfinite().all()


def test_encoder_layer_matches_torch():
    ours, theirs = EncoderLayer(8, 2, 0.0), nn.TransformerEncoderLayer(8, 2, 32, 0.0, batch_first=True)
    x = torch.randn(3, 7, 8, dtype=torch.double, requires_grad=True)
    assert_same_function(lambda x: [ours(x)], lambda x: [theirs(x)], [x], tie(zipped(ours, theirs)))


def copy_attention(ours: AttentionMap, theirs):
    rows = ours.qk.out_features
    ours.qk.weight.data, ours.qk.bias.data = theirs.in_proj_weight.data[:rows], theirs.in_proj_bias.data[:rows]


def test_ctgnet_matches_the_one_built_from_stock_layers():
    ours = build("ctgnet", width=16, sage_layers=2, encoder_layers=2).network.double().eval()
    theirs = PlainCTGNet(ours.config, 128, 11).double().eval()
    copy_attention(ours.encoder[-1], theirs.attention)
    pairs = [(ours.position, theirs.position), *zipped(ours.encoder[0], theirs.encoder[0])]
    for name in ("embed", "pools", "readout", "head"):
        pairs += zipped(getattr(ours, name), getattr(theirs, name))
    for block, plain in zip(ours.blocks, theirs.blocks, strict=True):
        for layer, conv, norm in zip(block.layers, plain.convs, plain.norms, strict=True):
            pairs += sage_pairs(layer, conv) + zipped(layer.norm, norm)
    iq = torch.randn(4, 2, 128, dtype=torch.double, requires_grad=True)
    assert_same_function(lambda x: [ours(x)], lambda x: [theirs(x)], [iq], tie(pairs))


def test_fct_can_be_confident_and_its_gate_learns_the_snr():
    network = build("fct", 32, 24, gate_loss=1.0, gate_snr=4).network.eval()
    iq, label = torch.randn(2, 2, 32), torch.zeros(2, dtype=torch.long)

    def gate_gradient(snr):
        loss = network.loss(iq, label, torch.full((2,), snr)).sum()
        return torch.autograd.grad(loss, network.gate[-1].bias)[0].item()

    assert gate_gradient(4.0) < gate_gradient(float("nan")) < gate_gradient(2.0)
    for last in (network.cnn.layers[-1], network.transformer.head[-1]):
        last.bias.data[0] = 50
    assert_close(network(iq).exp()[:, 0], torch.ones(2))


@quick
@given(st.integers(16, 200), st.integers(1, 64), st.integers(1, 64), st.sampled_from(["ctgnet", "fct"]))
def test_a_window_is_either_refused_or_works(length, window, stride, model):
    settings = {"window": window, "stride": stride, "width": 8, "encoder_layers": 1}
    fewest = 3 if model == "ctgnet" else 1
    if stride <= window and window + (fewest - 1) * stride <= length:
        assert build(model, length, 2, **settings)(torch.randn(2, 2, length)).isfinite().all()
    else:
        with pytest.raises(UserError, match="window"):
            configure(model, settings, length)


def test_recipes_give_way_to_settings():
    paper = configure("fct", {"recipe": "paper", "patience": "3"}, 1024)
    assert (paper.batch_size, paper.schedule, paper.augment, paper.patience) == (1024, "constant", False, 3)
    assert configure("ctgnet", {"recipe": "paper"}, 128).schedule == "step"
