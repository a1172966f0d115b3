"""One file for each model: its hyperparameters, and the one `Network` that it defines."""

from importlib import import_module

from amc.models.base import Network

_NAMES = ("lagnet", "ctgnet", "fct", "iqformer")
_NAMES_OF_CTGNETS_PAPER = ("avgnet", "mcldnn", "resnet1d", "vgg", "cnn2d", "gru", "lstm", "gaf", "conscnn")
_NAMES_OF_FCTS_PAPER = ("ticnn", "ccnn-atten", "lcnn", "ltransformer")


def _network(name: str) -> type[Network]:
    module = import_module(f"{__name__}.{name.replace('-', '_')}").__name__
    return next(network for network in Network.__subclasses__() if network.__module__ == module)


MODELS = {name: _network(name) for name in (*_NAMES, *_NAMES_OF_CTGNETS_PAPER, *_NAMES_OF_FCTS_PAPER)}
"""In the order in which a search across them first tries them."""
