"""CTGNet, the CNN-transformer graph neural network.

A transformer turns the sliding windows of I, and of Q, into the adjacency of a graph whose nodes are the
windows. GraphSAGE blocks and DMoN pools classify the two graphs.
"""

from typing import Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from amc.models.attention import AttentionMap, EncoderLayer, check_heads
from amc.models.base import Config, Network, count_windows
from amc.models.graph import DMoNPool, SageBlock, dmon_loss


class CTGNetConfig(Config):
    PAPER_RECIPE: ClassVar[dict[str, Any]] = {"schedule": "step", "dropout": 0.1}

    window: int = Field(16, ge=1)
    stride: int = Field(8, ge=1)
    encoder_layers: int = Field(3, ge=1)
    """Counts the last layer, of which only the attention is built."""
    sage_layers: int = Field(6, ge=1)
    """In each of the three blocks."""
    width: int = Field(96, ge=1)
    heads: int = Field(8, ge=1)
    dropout: float = Field(0.0, ge=0, lt=1)
    """In the encoder."""
    pool_loss: float = Field(0.0, ge=0)
    """The weight of DMoN's auxiliary losses."""
    adjacency: Literal["learned", "uniform"] = "learned"
    """`uniform` joins all windows equally, and builds no transformer."""

    @classmethod
    def defaults(cls, length: int) -> dict[str, Any]:
        return {} if length >= 32 else {"window": length // 2, "stride": length // 4}

    def check(self, length: int) -> None:
        check_heads(self.width, self.heads)
        if count_windows(length, self.window, self.stride) < 3:
            raise ValueError(f"window={self.window} and stride={self.stride} leave fewer than two clusters")


class CTGNet(Network):
    Config = CTGNetConfig

    def __init__(self, config: CTGNetConfig, length: int, classes: int) -> None:
        super().__init__(config, length, classes)
        width, layers = config.width, config.sage_layers
        nodes = count_windows(length, config.window, config.stride)
        joined = width * layers
        hidden = max(joined // 2, width)

        if config.adjacency == "learned":
            self.embed = nn.Conv1d(config.window, width, kernel_size=5, padding=2)
            self.position = nn.Parameter(0.02 * torch.randn(2, nodes, width))
            self.encoder = nn.Sequential(
                *(EncoderLayer(width, config.heads, config.dropout) for _ in range(config.encoder_layers - 1)),
                AttentionMap(width, config.heads),
            )
        self.blocks = nn.ModuleList(SageBlock(c, width, layers) for c in (2 * config.window, joined, joined))
        self.pools = nn.ModuleList(DMoNPool(joined, clusters) for clusters in (nodes, (nodes + 1) // 2))
        self.readout = nn.Sequential(nn.Linear(joined, hidden), nn.ReLU(), nn.Linear(hidden, width), nn.ReLU())
        self.head = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, classes))

    def forward(self, iq: Tensor) -> Tensor:
        return self._classify(iq)[0]

    def loss(self, iq: Tensor, label: Tensor, snr: Tensor) -> Tensor:
        logits, poolings = self._classify(iq)
        loss = self.cross_entropy(logits, label)
        if self.config.pool_loss:
            for assignment, adjacency in poolings:
                loss = loss + self.config.pool_loss * dmon_loss(assignment, adjacency).view(-1, 2).mean(1)
        return loss

    def _classify(self, iq: Tensor) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
        """The logits, and each pool's assignment with the adjacency that it pooled.

        The I and Q graphs pass through as one batch of twice the size, so BatchNorm's statistics span
        both, in training as in evaluation.
        """
        windows = iq.unfold(2, self.config.window, self.config.stride)  # (batch, 2, nodes, window)
        adjacency = self._adjacency(windows)
        features = windows.transpose(1, 2).flatten(2)  # (batch, nodes, 2 * window), for both graphs
        x = features.unsqueeze(1).expand(-1, 2, -1, -1).flatten(0, 1)
        poolings = []
        for block, pool in zip(self.blocks, self.pools, strict=False):
            x, pooled, assignment = pool(block(x, adjacency), adjacency)
            poolings.append((assignment, adjacency))
            adjacency = pooled
        graphs = self.readout(self.blocks[-1](x, adjacency).mean(1))
        return self.head(graphs.unflatten(0, (-1, 2)).flatten(1)), poolings

    def _adjacency(self, windows: Tensor) -> Tensor:
        batch, _, nodes, _ = windows.shape
        if self.config.adjacency == "uniform":
            return windows.new_full((2 * batch, nodes, nodes), 1 / nodes)
        tokens = self.embed(windows.flatten(0, 1).mT).mT.contiguous()
        return self.encoder((tokens.unflatten(0, (-1, 2)) + self.position).flatten(0, 1))
