"""Layers on dense graphs: node features (graphs, nodes, channels), adjacency (graphs, nodes, nodes).

They compute what PyTorch Geometric's `DenseSAGEConv` and `DMoNPooling` do, in fewer kernels and without
copies from the host, so that a CUDA graph can capture them.

A banded adjacency may be given as (graphs, blocks, rows, rows + 2 * reach): for each block of consecutive
nodes, the columns from `reach` before its first node to `reach` after its last.
"""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amc.models.layers.fusion import fused

Layer = Callable[[int, int], nn.Module]


def neighbour_weights(adjacency: Tensor) -> Tensor:
    """The adjacency scaled for GraphSAGE's mean, once for all the layers that share it."""
    return adjacency / adjacency.sum(-1, keepdim=True).clamp(min=1)


def neighbour_sum(adjacency: Tensor, x: Tensor) -> Tensor:
    """`adjacency @ x`."""
    if adjacency.ndim == 3:
        return adjacency @ x
    nodes, (blocks, rows, columns) = x.shape[1], adjacency.shape[1:]
    reach = (columns - rows) // 2
    near = F.pad(x, (0, 0, reach, reach + blocks * rows - nodes)).unfold(1, columns, rows).mT
    summed = (adjacency @ near).flatten(1, 2)
    return summed if blocks * rows == nodes else summed[:, :nodes]


def sage(x: Tensor, weights: Tensor, root: Tensor, bias: Tensor, neighbours: Tensor) -> Tensor:
    """GraphSAGE (Hamilton et al., 2017) with the weighted mean of the neighbours."""
    # Projecting first lets the neighbours be summed at the output's width, often the smaller one.
    if weights.ndim == 4:
        return F.linear(x, root, bias) + neighbour_sum(weights, F.linear(x, neighbours))
    return torch.baddbmm(F.linear(x, root, bias), weights, F.linear(x, neighbours))


@fused
def _train_sage_layer(
    x: Tensor, weights: Tensor, root: Tensor, bias: Tensor, neighbours: Tensor, *norm: Tensor
) -> Tensor:
    x = sage(x, weights, root, bias, neighbours)
    mean, variance, scale, shift = norm
    return F.batch_norm(x.flatten(0, 1), mean, variance, scale, shift, training=True).relu_().view_as(x)


class SageLayer(nn.Module):
    """GraphSAGE, BatchNorm over channels, ReLU."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.root = nn.Linear(channels, width)
        self.neighbours = nn.Linear(channels, width, bias=False)
        self.norm = nn.BatchNorm1d(width)

    def forward(self, x: Tensor, weights: Tensor) -> Tensor:
        linear, norm = (self.root.weight, self.root.bias, self.neighbours.weight), self.norm
        if self.training:
            assert norm.running_mean is not None and norm.running_var is not None
            return _train_sage_layer(x, weights, *linear, norm.running_mean, norm.running_var, norm.weight, norm.bias)
        x = sage(x, weights, *linear)
        return norm(x.flatten(0, 1)).relu_().view_as(x)


class GraphBlock(nn.Module):
    """A chain of layers whose outputs are concatenated. Each is `width` wide, unless it is the `last`."""

    def __init__(
        self, channels: int, width: int, layers: int, last: int | None = None, kind: Layer = SageLayer
    ) -> None:
        super().__init__()
        widths = [*[width] * (layers - 1), last or width]
        self.layers = nn.ModuleList(kind(*pair) for pair in pairwise([channels, *widths]))
        self.outputs = sum(widths)

    def forward(self, x: Tensor, adjacency: Tensor) -> Tensor:
        # Cast here once, not by autocast in each layer.
        kind = x.device.type
        dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else x.dtype
        x, weights = x.to(dtype), neighbour_weights(adjacency).to(dtype)
        outputs = []
        for layer in self.layers:
            x = layer(x, weights)
            outputs.append(x)
        return torch.cat(outputs, dim=-1)


class DMoNPool(nn.Module):
    """Deep modularity pooling (Tsitsulin et al., 2023) to `clusters` nodes."""

    def __init__(self, channels: int, clusters: int) -> None:
        super().__init__()
        self.assign = nn.Linear(channels, clusters)
        self.off_diagonal: Tensor
        self.register_buffer("off_diagonal", 1 - torch.eye(clusters), persistent=False)

    def forward(self, x: Tensor, adjacency: Tensor, with_loss: bool) -> tuple[Tensor, Tensor, Tensor | float]:
        """The pooled features and adjacency, and each graph's auxiliary loss."""
        x, pooled, assignment = _pool(x, adjacency, self.assign.weight, self.assign.bias, self.off_diagonal)
        return x, pooled, _dmon_loss(assignment, adjacency) if with_loss else 0


@fused
def _pool(x: Tensor, adjacency: Tensor, weight: Tensor, bias: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    assignment = F.linear(x, weight, bias).softmax(-1)
    pooled = (assignment.mT @ adjacency @ assignment) * mask
    # An empty cluster has degree zero, where the root has no finite gradient.
    scale = pooled.sum(-1, keepdim=True).clamp(min=1e-12).rsqrt()
    return F.selu(assignment.mT @ x), pooled * scale * scale.mT, assignment


def _dmon_loss(assignment: Tensor, adjacency: Tensor) -> Tensor:
    """The sum of DMoN's spectral, orthogonality and cluster losses for each graph, (graphs,)."""
    nodes, clusters = assignment.shape[1:]
    degree = adjacency.sum(-1, keepdim=True)
    volume = degree.sum((1, 2)).clamp(min=1e-12)
    within = (assignment * (adjacency @ assignment)).sum((1, 2))
    expected = (assignment * degree).sum(1).square().sum(1) / volume
    overlap = assignment.mT @ assignment
    identity = torch.eye(clusters, device=assignment.device) / clusters**0.5
    orthogonality = (overlap / overlap.norm(dim=(1, 2), keepdim=True) - identity).norm(dim=(1, 2))
    collapse = assignment.sum(1).norm(dim=1) / nodes * clusters**0.5 - 1
    return (expected - within) / volume + orthogonality + collapse
