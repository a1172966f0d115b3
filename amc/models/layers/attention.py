"""Self-attention layers."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amc.models.layers.fusion import fused


def check_heads(width: int, heads: int) -> None:
    if width % heads:
        raise ValueError(f"width={width} is not a multiple of heads={heads}")


def _projection(width: int, parts: int) -> nn.Linear:
    """Query, key and perhaps value in one product, initialised as `nn.MultiheadAttention` does."""
    linear = nn.Linear(width, parts * width)
    bound = (6 / (4 * width)) ** 0.5
    nn.init.uniform_(linear.weight, -bound, bound)
    nn.init.zeros_(linear.bias)
    return linear


def split_heads(x: Tensor, parts: int, heads: int) -> tuple[Tensor, ...]:
    """(batch, tokens, parts * width) to `parts` tensors of (batch, heads, tokens, width / heads)."""
    return tuple(part.transpose(1, 2) for part in x.unflatten(2, (parts, heads, -1)).unbind(2))


class EncoderLayer(nn.Module):
    """`nn.TransformerEncoderLayer` on (batch, tokens, width), without its changes of layout."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.qkv = _projection(width, 3)
        self.out = nn.Linear(width, width)
        self.expand = nn.Linear(width, 4 * width)
        self.shrink = nn.Linear(4 * width, width)
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        rate = self.dropout if self.training else 0.0
        query, key, value = split_heads(self.qkv(x), 3, self.heads)
        attended = F.scaled_dot_product_attention(query, key, value, dropout_p=rate)
        x = _add_and_norm(x, F.dropout(self.out(attended.transpose(1, 2).flatten(2)), rate), *self.norm1.parameters())
        hidden = F.dropout(self.expand(x.flatten(0, 1)).relu_(), rate)
        return _add_and_norm(x, F.dropout(self.shrink(hidden), rate).view_as(x), *self.norm2.parameters())


@fused
def _add_and_norm(x: Tensor, update: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    # Spelled out where it is compiled, since `layer_norm` would fix the width.
    if torch.compiler.is_compiling():
        variance, mean = torch.var_mean(x := (x + update).float(), -1, correction=0, keepdim=True)
        return (x - mean) * (variance + 1e-5).rsqrt() * scale + shift
    return F.layer_norm(x + update, scale.shape, scale, shift)


class AttentionMap(nn.Module):
    """Attention weights averaged over the heads: (batch, tokens, width) to (batch, tokens, tokens)."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qk = _projection(width, 2)

    def forward(self, x: Tensor) -> Tensor:
        query, key = split_heads(self.qk(x), 2, self.heads)
        return torch.softmax((query * query.shape[-1] ** -0.5) @ key.mT, dim=-1).mean(1)
