"""All that the product uses of torch's private interfaces. pyproject.toml bounds torch's version for their sake."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch.utils._python_dispatch import TorchDispatchMode as TorchDispatchMode
from torch.utils._pytree import tree_leaves as tree_leaves

# One kernel for a whole list of tensors.
foreach_copy_, foreach_div_, foreach_lerp_ = torch._foreach_copy_, torch._foreach_div_, torch._foreach_lerp_


@contextmanager
def all_sizes_symbolic() -> Iterator[None]:
    """By default torch.compile fixes the sizes of weights, and takes sizes that happen to be equal to be one."""
    from torch._dynamo import config
    from torch.fx.experimental import _config as shapes

    with config.patch(force_parameter_static_shapes=False), shapes.patch(use_duck_shape=False):  # type: ignore[attr-defined]
        yield
