"""What every model must do."""

import pytest
import torch
from helpers import SMALL, build, small_spec
from torch.testing import assert_close

import amc
from amc.data.batches import Batch
from amc.deploy.export import onnx_session
from amc.models import MODELS, settings_for
from amc.models.classifier import Classifier
from amc.models.layers.common import unit_power
from amc.storage import Folder
from amc.training.peers import ALONE
from amc.training.step import Step
from bench.plain import PlainBlock
from bench.plain_baselines import PLAIN
from tune.spaces.cost import Shape, latency_ms, parameters

every_model = pytest.mark.parametrize("model", MODELS)


def in_our_order(module):
    if isinstance(module, PlainBlock):
        layers = zip(module.convs, module.norms, strict=True)
        parts = [part for conv, norm in layers for part in (conv.lin_root, conv.lin_rel, norm)]
    else:
        parts = module.children()
    return [*module.parameters(recurse=False), *(p for part in parts for p in in_our_order(part))]


def small(model, **changes):
    return build(model, 32, 4, **settings_for(model, SMALL | changes))


@pytest.mark.parametrize("length", [16, 100, 128, 1024])
@every_model
def test_shapes_gradients_independence_and_storage(model, length, tmp_path):
    classifier = build(model, length, 5)
    iq, label = torch.randn(3, 2, length), torch.tensor([0, 4, 2])
    iq[0] = 0
    losses = classifier.network.loss(classifier.preprocess(iq), label, torch.zeros(3))
    assert losses.shape == (3,)
    losses.sum().backward()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in classifier.parameters())

    with torch.no_grad():
        logits = classifier.eval()(iq)
        assert logits.shape == (3, 5)
        assert_close(classifier(iq[1:2] * 1e-20), logits[1:2], atol=1e-4, rtol=1e-4)
        classifier.save(Folder.at(tmp_path))
        assert_close(Classifier.load(tmp_path)(iq), logits, atol=0, rtol=0)


@every_model
def test_a_small_batch_is_overfitted(model, precision):
    classifier = small(model, augment=False, dropout=0)
    batch = Batch(torch.randn(8, 2, 32), torch.arange(8) % 4, torch.zeros(8), torch.full((8,), 1 / 8))
    step = Step(classifier, torch.device("cpu"), ALONE, small_spec(model))
    step.lr.fill_(5e-3)
    for _ in range(20):
        for _ in range(10):
            step.compute(batch)
        if (classifier(batch.iq).argmax(1) == batch.label).all():
            return
    pytest.fail("200 steps did not learn 8 frames")


@every_model
def test_it_can_be_costed(model):
    network = small(model).network
    shape = Shape.of(model, network.config.model_dump(), 32, 4)
    assert parameters(shape) == sum(p.numel() for p in network.parameters()) and latency_ms(shape) > 0


@pytest.mark.parametrize("model", [model for model in PLAIN if model != "ctgnet"])  # That has a test of its own.
def test_it_computes_what_its_plain_form_does(model):
    ours = build(model).network.eval()
    theirs = PLAIN[model](ours.config, 128, 11).eval()
    for mine, plain in zip(ours.parameters(), in_our_order(theirs), strict=True):
        plain.data = mine.data.reshape(plain.shape)
    iq = unit_power(torch.randn(3, 2, 128))
    with torch.no_grad():
        assert_close(ours(iq), theirs(iq), atol=2e-4, rtol=1e-3)


@every_model
def test_it_exports_with_a_free_batch_size(model, tmp_path):
    classifier = small(model).eval()
    classifier.temperature = 0.05
    classifier.save(Folder.at(tmp_path))
    amc.export(tmp_path, tmp_path / "model.onnx")
    session, iq = onnx_session((tmp_path / "model.onnx").read_bytes()), 1e-3 * torch.randn(7, 2, 32)
    with torch.no_grad():
        assert_close(
            torch.from_numpy(*session.run(None, {"iq": iq.numpy()})), classifier(iq).softmax(1), atol=1e-4, rtol=0
        )


@pytest.mark.parametrize(
    ("model", "length", "classes", "published", "explained"),
    [
        ("ctgnet", 128, 11, 988_738, 0),
        ("iqformer", 128, 11, 355_049, 0),
        ("avgnet", 128, 11, 456_259, 0),
        ("cnn2d", 128, 11, 2_830_427, 0),
        ("gru", 128, 11, 151_179, 0),
        ("mcldnn", 128, 11, 406_199, 0),
        ("lstm", 128, 11, 201_099, 0),
        ("resnet1d", 1024, 24, 165_144, 0),
        ("vgg", 1024, 24, 159_832, 7 * 2 * 64),  # BatchNorm's scales and shifts
    ],
)
def test_known_parameter_counts(model, length, classes, published, explained):
    assert build(model, length, classes).parameter_count == published + explained


def test_lagnet_is_small_and_ignores_the_carriers_phase():
    assert all(build("lagnet", length, 24).parameter_count < 300_000 for length in (128, 1024))
    classifier, iq = build("lagnet").eval(), torch.randn(3, 2, 128)
    turned = torch.view_as_real(torch.complex(*iq.unbind(1)) * torch.tensor(0.7j).exp()).mT
    assert_close(classifier(turned), classifier(iq), atol=1e-4, rtol=0)
