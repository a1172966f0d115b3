"""PyTorch Geometric's dense layers, in the places of those in graph.py. Importing it takes two seconds."""

import warnings

import torch
from torch import Tensor, nn

from amc.models.layers.common import dense

with warnings.catch_warnings(action="ignore", category=FutureWarning):  # of TorchScript, in layers that are not used
    from torch_geometric import nn as geometric


class GraphLayer(nn.Module):
    """A GCN, GIN or GAT convolution, BatchNorm over channels, ReLU."""

    def __init__(self, kind: str, channels: int, width: int) -> None:
        super().__init__()
        if kind == "gin":
            self.conv = geometric.DenseGINConv(nn.Sequential(*dense(channels, width, width)))
        else:
            self.conv = {"gcn": geometric.DenseGCNConv, "gat": geometric.DenseGATConv}[kind](channels, width)
        self.norm = nn.BatchNorm1d(width)

    def forward(self, x: Tensor, weights: Tensor) -> Tensor:
        # PyG's own way of adding the loops copies from the host, which a CUDA graph cannot capture.
        x = self.conv(x, weights + torch.eye(x.shape[1], dtype=weights.dtype, device=x.device), add_loop=False)
        return self.norm(x.flatten(0, 1)).relu().view_as(x)


class GraphPool(nn.Module):
    """MinCut pooling (Bianchi et al., 2020) or DiffPool (Ying et al., 2018), assigned by one linear layer."""

    def __init__(self, kind: str, channels: int, clusters: int) -> None:
        super().__init__()
        self.assign = nn.Linear(channels, clusters)
        self._pool = {"mincut": geometric.dense_mincut_pool, "diff": geometric.dense_diff_pool}[kind]

    def forward(self, x: Tensor, adjacency: Tensor, with_loss: bool) -> tuple[Tensor, Tensor, Tensor | float]:
        """The pooled features and adjacency, and the auxiliary losses' mean over the graphs."""
        pooled, adjacency, first, second = self._pool(x, adjacency, self.assign(x))
        return pooled, adjacency, (first + second).repeat(len(x)) if with_loss else 0
