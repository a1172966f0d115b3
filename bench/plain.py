"""The Plain baseline: each model from stock torch and PyG layers, eager, float32, fed by a DataLoader.

The tests use these networks as the reference for the product's own.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset
from torch_geometric.nn import DenseSAGEConv, DMoNPooling

from amc.data.dataset import Dataset
from amc.data.source import Ids
from amc.models.base import count_windows


class PlainBlock(nn.Module):
    def __init__(self, channels: int, width: int, layers: int, last: int | None = None) -> None:
        super().__init__()
        widths = [*[width] * (layers - 1), last or width]
        self.convs = nn.ModuleList(DenseSAGEConv(width if i else channels, n) for i, n in enumerate(widths))
        self.norms = nn.ModuleList(map(nn.BatchNorm1d, widths))

    def forward(self, x: Tensor, adjacency: Tensor) -> Tensor:
        outputs = []
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = F.relu(norm(conv(x, adjacency).mT).mT)
            outputs.append(x)
        return torch.cat(outputs, -1)


class PlainCTGNet(nn.Module):
    """Called once for I and once for Q."""

    def __init__(self, c: Any, length: int, classes: int) -> None:
        super().__init__()
        self.c = c
        nodes, joined = count_windows(length, c.window, c.stride), c.width * c.sage_layers
        hidden = max(joined // 2, c.width)
        self.embed = nn.Conv1d(c.window, c.width, 5, padding=2)
        self.position = nn.Parameter(0.02 * torch.randn(2, nodes, c.width))
        self.encoder = nn.Sequential(*(_encoder(c, c.dropout) for _ in range(c.encoder_layers - 1)))
        self.attention = nn.MultiheadAttention(c.width, c.heads, batch_first=True)
        self.blocks = nn.ModuleList(PlainBlock(n, c.width, c.sage_layers) for n in (2 * c.window, joined, joined))
        self.pools = nn.ModuleList(DMoNPooling(joined, k) for k in (nodes, (nodes + 1) // 2))
        self.readout = nn.Sequential(nn.Linear(joined, hidden), nn.ReLU(), nn.Linear(hidden, c.width), nn.ReLU())
        self.head = nn.Sequential(nn.Linear(2 * c.width, c.width), nn.ReLU(), nn.Linear(c.width, classes))

    def forward(self, iq: Tensor) -> Tensor:
        i, q = iq.unfold(2, self.c.window, self.c.stride).unbind(1)
        features = torch.cat([i, q], -1)
        branches = [self._branch(w, p, features) for w, p in zip((i, q), self.position, strict=True)]
        return self.head(torch.cat(branches, 1))

    def _branch(self, windows: Tensor, position: Tensor, x: Tensor) -> Tensor:
        tokens = self.encoder(self.embed(windows.mT).mT + position)
        adjacency = self.attention(tokens, tokens, tokens)[1]
        for block, pool in zip(self.blocks, self.pools, strict=False):
            _, x, adjacency, *_ = pool(block(x, adjacency), adjacency)
        return self.readout(self.blocks[-1](x, adjacency).mean(1))


class PlainStack(nn.Module):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.mix = nn.Conv1d(channels, width, 1)
        self.units = nn.ModuleList(
            nn.Sequential(nn.Conv1d(width, width, 3, padding=1), nn.ReLU(), nn.Conv1d(width, width, 3, padding=1))
            for _ in range(2)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.mix(x)
        for unit in self.units:
            x = F.relu(x + unit(x))
        return F.max_pool1d(x, 2)


def plain_lcnn(c: Any, length: int, classes: int) -> nn.Module:
    return nn.Sequential(
        *(PlainStack(c.cnn_width if i else 2, c.cnn_width) for i in range(c.cnn_stacks)),
        *(nn.Flatten(), nn.Linear(c.cnn_width * (length >> c.cnn_stacks), 128), nn.SELU()),
        *(nn.Dropout(c.dropout), nn.Linear(128, classes)),
    )


class PlainLTransformer(nn.Module):
    def __init__(self, c: Any, length: int, classes: int) -> None:
        super().__init__()
        self.c = c
        self.position = nn.Parameter(0.02 * torch.randn(count_windows(length, c.window, c.stride), c.width))
        self.embed = nn.Linear(2 * c.window, c.width)
        self.encoder = nn.Sequential(*(_encoder(c, 0.0) for _ in range(c.encoder_layers)))
        self.head = nn.Sequential(
            *(nn.BatchNorm1d(c.width), nn.AlphaDropout(c.dropout), nn.Linear(c.width, 128), nn.SELU()),
            *(nn.Linear(128, 128), nn.SELU(), nn.Linear(128, classes)),
        )

    def forward(self, iq: Tensor) -> Tensor:
        patches = torch.cat(iq.unfold(2, self.c.window, self.c.stride).unbind(1), -1)
        return self.head(self.encoder(self.embed(patches) + self.position).mean(1))


class PlainFCT(nn.Module):
    def __init__(self, c: Any, length: int, classes: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            nn.Flatten(), nn.Linear(2 * length, 128), nn.ReLU(), nn.Linear(128, 32), nn.ReLU(), nn.Linear(32, 1)
        )
        self.cnn, self.transformer = plain_lcnn(c, length, classes), PlainLTransformer(c, length, classes)

    def forward(self, iq: Tensor) -> Tensor:
        gate = self.gate(iq).sigmoid()
        return (gate * self.cnn(iq).softmax(1) + (1 - gate) * self.transformer(iq).softmax(1)).clamp(min=1e-30).log()


def _encoder(c: Any, dropout: float) -> nn.Module:
    return nn.TransformerEncoderLayer(c.width, c.heads, 4 * c.width, dropout, batch_first=True)


def loader(dataset: Dataset, ids: Ids, batch_size: int, *, shuffle: bool) -> DataLoader:
    """The frames in memory, normalised beforehand."""
    iq = dataset.frames(ids)
    iq /= np.sqrt(2 * np.mean(iq**2, axis=(1, 2), keepdims=True))
    frames = TensorDataset(torch.from_numpy(iq), torch.from_numpy(dataset.labels[ids]))
    return DataLoader(frames, batch_size, shuffle=shuffle, drop_last=shuffle)


def train_steps(network: nn.Module, optimizer: Any, batches: DataLoader, bfloat16: bool = False) -> Iterator[int]:
    """An epoch. Yields the number of frames in each step."""
    device = next(network.parameters()).device
    network.train()
    for iq, label in batches:
        optimizer.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
            loss = F.cross_entropy(network(iq.to(device)), label.to(device))
        loss.backward()
        optimizer.step()
        yield len(iq)


@torch.no_grad()
def accuracy(network: nn.Module, batches: DataLoader, bfloat16: bool = False) -> float:
    device = next(network.parameters()).device
    network.eval()
    with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
        hits = [network(iq.to(device)).argmax(1) == label.to(device) for iq, label in batches]
    return torch.cat(hits).float().mean().item()
