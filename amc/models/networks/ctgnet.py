"""CTGNet, the CNN-transformer graph neural network.

A transformer turns the sliding windows of I, and of Q, into the adjacency of a graph whose nodes are the
windows. GraphSAGE blocks and DMoN pools classify the two graphs.
"""

from functools import partial
from typing import Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from amc.models.base import Config, Network, count_windows
from amc.models.layers.attention import AttentionMap, EncoderLayer, check_heads
from amc.models.layers.common import dense
from amc.models.layers.graph import DMoNPool, GraphBlock, Layer, SageLayer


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
    """The weight of the pools' auxiliary losses."""
    adjacency: Literal["learned", "uniform"] = "learned"
    """`uniform` joins all windows equally, and builds no transformer."""
    graph_layer: Literal["sage", "gcn", "gin", "gat"] = "sage"
    """`gat` computes an attention of its own, and so builds no transformer either."""
    pooling: Literal["dmon", "mincut", "diff"] = "dmon"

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

        self.learns_adjacency = config.adjacency == "learned" and config.graph_layer != "gat"
        layer: Layer = SageLayer
        pool: Layer = DMoNPool
        if (config.graph_layer, config.pooling) != ("sage", "dmon"):
            from amc.models.layers.geometric import GraphLayer, GraphPool

            layer = layer if config.graph_layer == "sage" else partial(GraphLayer, config.graph_layer)
            pool = pool if config.pooling == "dmon" else partial(GraphPool, config.pooling)
        if config.pooling == "mincut":
            self.capture_obstacle = "PyTorch Geometric's MinCut pooling copies from the host."

        if self.learns_adjacency:
            self.embed = nn.Conv1d(config.window, width, kernel_size=5, padding=2)
            self.position = nn.Parameter(0.02 * torch.randn(2, nodes, width))
            self.encoder = nn.Sequential(
                *(EncoderLayer(width, config.heads, config.dropout) for _ in range(config.encoder_layers - 1)),
                AttentionMap(width, config.heads),
            )
        self.blocks = nn.ModuleList(
            GraphBlock(c, width, layers, kind=layer) for c in (2 * config.window, joined, joined)
        )
        self.pools = nn.ModuleList(pool(joined, clusters) for clusters in (nodes, (nodes + 1) // 2))
        self.readout = nn.Sequential(*dense(joined, max(joined // 2, width), width), nn.ReLU())
        self.head = nn.Sequential(*dense(2 * width, width, classes))

    def forward(self, iq: Tensor) -> Tensor:
        return self._classify(iq, False)[0]

    def loss(self, iq: Tensor, label: Tensor, snr: Tensor) -> Tensor:
        logits, pool_losses = self._classify(iq, self.config.pool_loss > 0)
        loss = self.cross_entropy(logits, label)
        for each in pool_losses if self.config.pool_loss else ():
            loss = loss + self.config.pool_loss * each.view(-1, 2).mean(1)
        return loss

    def _classify(self, iq: Tensor, with_losses: bool) -> tuple[Tensor, list[Tensor]]:
        """The logits, and each pool's auxiliary loss.

        The I and Q graphs pass through as one batch of twice the size, so BatchNorm's statistics span
        both, in training as in evaluation.
        """
        windows = iq.unfold(2, self.config.window, self.config.stride)  # (batch, 2, nodes, window)
        adjacency = self._adjacency(windows)
        features = windows.transpose(1, 2).flatten(2)  # (batch, nodes, 2 * window), for both graphs
        x = features.unsqueeze(1).expand(-1, 2, -1, -1).flatten(0, 1)
        losses = []
        for block, pool in zip(self.blocks, self.pools, strict=False):
            x, adjacency, loss = pool(block(x, adjacency), adjacency, with_losses)
            losses.append(loss)
        graphs = self.readout(self.blocks[-1](x, adjacency).mean(1))
        return self.head(graphs.unflatten(0, (-1, 2)).flatten(1)), losses

    def _adjacency(self, windows: Tensor) -> Tensor:
        batch, _, nodes, _ = windows.shape
        if not self.learns_adjacency:
            return windows.new_full((2 * batch, nodes, nodes), 1 / nodes)
        tokens = self.embed(windows.flatten(0, 1).mT).mT.contiguous()
        return self.encoder((tokens.unflatten(0, (-1, 2)) + self.position).flatten(0, 1))
