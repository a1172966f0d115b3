"""AvgNet: convolutions map I, and Q, to a graph with a node for each sample, which SAGE and DiffPool classify."""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from amc.models.base import Config, Network
from amc.models.layers.common import dense
from amc.models.layers.graph import GraphBlock, neighbour_sum

_BLOCK_ROWS = 32


class AvgNetConfig(Config):
    reach: int = Field(11, ge=1)
    """A sample is joined to those up to this far from it."""
    sage_layers: int = Field(6, ge=1)
    width: int = Field(64, ge=1)
    clusters: int = Field(32, ge=8)
    """After the first pool. The second leaves a quarter of them."""

    def check(self, length: int) -> None:
        if self.reach >= length:
            raise ValueError(f"reach={self.reach} is not below the frame's {length} samples")


class VisibilityGraph(nn.Module):
    """(graphs, length) to a banded adjacency, whose diagonal k - 1 is the output of a convolution of kernel k."""

    def __init__(self, length: int, reach: int) -> None:
        super().__init__()
        self.convs = nn.ModuleList(nn.Linear(kernel, 1) for kernel in range(2, reach + 2))
        for conv in self.convs:  # With a negative bias, ReLU leaves a diagonal of weak frames empty for good.
            conv.bias.data.abs_()  # type: ignore[operator]
        row = torch.arange(-(-length // _BLOCK_ROWS) * _BLOCK_ROWS).view(-1, _BLOCK_ROWS, 1)
        column = row[:, :1] + torch.arange(-reach, _BLOCK_ROWS + reach)
        first, distance = torch.minimum(row, column), (row - column).abs()
        joined = (distance >= 1) & (distance <= reach) & (first >= 0) & (first + distance < length)
        self.places: Tensor
        """Of each entry's edge in `forward`'s list, where the first place holds zero."""
        self.register_buffer("places", joined * (first * reach + distance), persistent=False)

    def forward(self, signal: Tensor) -> Tensor:
        reach = len(self.convs)
        weights, biases = zip(*(conv.parameters() for conv in self.convs), strict=True)
        weight = torch.cat([F.pad(w, (0, reach + 1 - w.shape[1])) for w in weights])
        edges = F.linear(F.pad(signal, (0, reach)).unfold(1, reach + 1, 1), weight, torch.cat(biases)).relu()
        return F.pad(edges.flatten(1), (1, 0)).index_select(1, self.places.flatten()).unflatten(1, self.places.shape)


class DiffPool(nn.Module):
    """Differentiable pooling (Ying et al., 2018), without its auxiliary losses."""

    def __init__(self, channels: int, width: int, layers: int, clusters: int) -> None:
        super().__init__()
        self.embed = GraphBlock(channels, width, layers)
        self.assign = GraphBlock(channels, width, layers, last=clusters)
        self.linear = nn.Linear(self.assign.outputs, clusters)

    def forward(self, x: Tensor, adjacency: Tensor) -> tuple[Tensor, Tensor]:
        assignment = self.linear(self.assign(x, adjacency)).softmax(-1)
        return assignment.mT @ self.embed(x, adjacency), assignment.mT @ neighbour_sum(adjacency, assignment)


class AvgNet(Network):
    Config = AvgNetConfig

    def __init__(self, config: AvgNetConfig, length: int, classes: int) -> None:
        super().__init__(config, length, classes)
        width, layers = config.width, config.sage_layers
        joined = width * layers
        self.graph = VisibilityGraph(length, config.reach)
        self.pools = nn.ModuleList(
            [DiffPool(2, width, layers, config.clusters), DiffPool(joined, width, layers, config.clusters // 4)]
        )
        self.block = GraphBlock(joined, width, layers)
        self.readout = nn.Sequential(*dense(joined, max(joined // 2, width), width), nn.ReLU())
        self.head = nn.Sequential(*dense(2 * width, width, classes))

    def forward(self, iq: Tensor) -> Tensor:
        adjacency = self.graph(iq.flatten(0, 1))
        x = iq.mT.unsqueeze(1).expand(-1, 2, -1, -1).flatten(0, 1)  # I and Q are the features of both graphs
        for pool in self.pools:
            x, adjacency = pool(x, adjacency)
        graphs = self.readout(self.block(x, adjacency).mean(1))
        return self.head(graphs.unflatten(0, (-1, 2)).flatten(1))
