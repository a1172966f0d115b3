"""The Plain form of each baseline: stock layers in torch's default layout, as the field's repositories write them.

The tests use these networks as the reference for the product's own, and so they list parameters in the same order.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch_geometric.nn import dense_diff_pool

from amc.models.layers.bands import BandStatistics
from amc.models.networks.conscnn import EXTENT
from bench.plain import PlainBlock, PlainCTGNet, PlainFCT, PlainLTransformer, PlainStack, plain_lcnn


def _selu_head(features: int, classes: int, dropout: nn.Module) -> list[nn.Module]:
    return [
        nn.Linear(features, 128),
        nn.SELU(),
        dropout,
        nn.Linear(128, 128),
        nn.SELU(),
        dropout,
        nn.Linear(128, classes),
    ]


def _normed(channels: int, width: int, kernel: Any, stride: int = 1) -> list[nn.Module]:
    padding = "same" if stride == 1 else kernel // 2
    return [nn.Conv2d(channels, width, kernel, stride, padding, bias=False), nn.BatchNorm2d(width)]


def resnet1d(c: Any, length: int, classes: int) -> nn.Module:
    stacks = (PlainStack(c.cnn_width if i else 2, c.cnn_width) for i in range(c.cnn_stacks))
    head = _selu_head(c.cnn_width * (length >> c.cnn_stacks), classes, nn.AlphaDropout(c.dropout))
    return nn.Sequential(*stacks, nn.Flatten(), *head)


def vgg(c: Any, length: int, classes: int) -> nn.Module:
    layers: list[nn.Module] = []
    for i in range(c.cnn_stacks):
        conv = nn.Conv1d(c.cnn_width if i else 2, c.cnn_width, 3, padding=1)
        layers += [conv, nn.BatchNorm1d(c.cnn_width), nn.ReLU(), nn.MaxPool1d(2)]
    head = _selu_head(c.cnn_width * (length >> c.cnn_stacks), classes, nn.AlphaDropout(c.dropout))
    return nn.Sequential(*layers, nn.Flatten(), *head)


def ticnn(c: Any, length: int, classes: int) -> nn.Module:
    layers: list[nn.Module] = [nn.Unflatten(1, (1, 2))]
    channels = 1
    for i in range(c.cnn_stacks):
        width, kernel = c.cnn_width << min(i, 2), (1 if i else 3, 3)
        layers += [*_normed(channels, width, kernel), nn.ReLU(), *_normed(width, width, kernel), nn.ReLU()]
        layers.append(nn.MaxPool2d((1 if i else 2, 2)))
        channels = width
    return nn.Sequential(
        *(*layers, nn.Flatten(), nn.Linear(channels * (length >> c.cnn_stacks), 128), nn.ReLU(), nn.Dropout(c.dropout)),
        *(nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, classes)),
    )


class CNN2D(nn.Module):
    def __init__(self, c: Any, length: int, classes: int) -> None:
        super().__init__()
        first, second = c.cnn_width, max(1, c.cnn_width * 80 // 256)
        self.convs = nn.Sequential(
            *(nn.Conv2d(1, first, (1, 3), padding=(0, 2)), nn.ReLU(), nn.Dropout(c.dropout)),
            *(nn.Conv2d(first, second, (2, 3), padding=(0, 2)), nn.ReLU(), nn.Dropout(c.dropout)),
        )
        self.head = nn.Sequential(
            nn.Linear(second * (length + 4), c.width), nn.ReLU(), nn.Dropout(c.dropout), nn.Linear(c.width, classes)
        )

    def forward(self, iq: Tensor) -> Tensor:
        return self.head(self.convs(iq.unsqueeze(1)).permute(0, 2, 3, 1).flatten(1))


class Recurrent(nn.Module):
    def __init__(self, kind: type[nn.LSTM | nn.GRU], c: Any, classes: int) -> None:
        super().__init__()
        self.patch = c.patch
        self.rnn = kind(2 * c.patch, c.width, c.rnn_layers, batch_first=True)
        self.head = nn.Linear(c.width, classes)

    def forward(self, iq: Tensor) -> Tensor:
        if isinstance(self.rnn, nn.LSTM):
            signal = torch.complex(*iq.unbind(1))
            iq = torch.stack([signal.abs(), signal.angle() / torch.pi], 1)
        return self.head(self.rnn(torch.cat(iq.unfold(2, self.patch, self.patch).unbind(1), 2))[0][:, -1])


class MCLDNN(nn.Module):
    def __init__(self, c: Any, length: int, classes: int) -> None:
        super().__init__()
        self.both = nn.Conv2d(1, c.cnn_width, (2, 8), padding="same")
        self.i, self.q = (nn.Conv1d(1, c.cnn_width, 8) for _ in "IQ")
        self.stacked = nn.Conv2d(c.cnn_width, c.cnn_width, (1, 8), padding="same")
        self.joined = nn.Conv2d(2 * c.cnn_width, 2 * c.cnn_width, (2, 5), (1, c.patch))
        self.rnn = nn.LSTM(2 * c.cnn_width, c.width, c.rnn_layers, batch_first=True)
        self.head = nn.Sequential(*_selu_head(c.width, classes, nn.Dropout(c.dropout)))

    def forward(self, iq: Tensor) -> Tensor:
        i, q = F.pad(iq, (7, 0)).split(1, 1)
        stacked = self.stacked(torch.stack([self.i(i).relu(), self.q(q).relu()], 2)).relu()
        joined = self.joined(torch.cat([self.both(iq.unsqueeze(1)).relu(), stacked], 1)).relu()
        return self.head(self.rnn(joined.squeeze(2).mT)[0][:, -1])


class AvgNet(nn.Module):
    """Called once for I and once for Q, on a dense adjacency."""

    def __init__(self, c: Any, length: int, classes: int) -> None:
        super().__init__()
        joined = c.width * c.sage_layers
        hidden = max(joined // 2, c.width)
        self.convs = nn.ModuleList(nn.Conv1d(1, 1, kernel) for kernel in range(2, c.reach + 2))
        self.pools = nn.ModuleList(
            nn.ModuleList(
                [
                    PlainBlock(channels, c.width, c.sage_layers),
                    PlainBlock(channels, c.width, c.sage_layers, clusters),
                    nn.Linear(joined - c.width + clusters, clusters),
                ]
            )
            for channels, clusters in ((2, c.clusters), (joined, c.clusters // 4))
        )
        self.block = PlainBlock(joined, c.width, c.sage_layers)
        self.readout = nn.Sequential(nn.Linear(joined, hidden), nn.ReLU(), nn.Linear(hidden, c.width), nn.ReLU())
        self.head = nn.Sequential(nn.Linear(2 * c.width, c.width), nn.ReLU(), nn.Linear(c.width, classes))

    def forward(self, iq: Tensor) -> Tensor:
        return self.head(torch.cat([self._branch(signal, iq.mT) for signal in iq.split(1, 1)], 1))

    def _branch(self, signal: Tensor, x: Tensor) -> Tensor:
        upper = signal.new_zeros(len(x), x.shape[1], x.shape[1])
        for distance, conv in enumerate(self.convs, 1):
            upper.diagonal(distance, 1, 2).copy_(conv(signal).relu()[:, 0])
        adjacency = upper + upper.mT
        for pool in self.pools:
            embed, assign, linear = pool.children()
            x, adjacency, *_ = dense_diff_pool(embed(x, adjacency), adjacency, linear(assign(x, adjacency)))
        return self.readout(self.block(x, adjacency).mean(1))


class GAF(nn.Module):
    def __init__(self, c: Any, length: int, classes: int) -> None:
        super().__init__()
        self.c = c
        self.stem = nn.Sequential(*_normed(2, c.cnn_width, 3, 2), nn.ReLU())
        self.blocks = nn.ModuleList(
            nn.ModuleList(
                [
                    nn.Sequential(*_normed(n, 2 * n, 3, 2), nn.ReLU(), *_normed(2 * n, 2 * n, 3)),
                    nn.Sequential(*_normed(n, 2 * n, 1, 2)),
                ]
            )
            for n in (c.cnn_width << i for i in range(c.cnn_stacks))
        )
        self.head = nn.Linear(c.cnn_width << c.cnn_stacks, classes)

    def forward(self, iq: Tensor) -> Tensor:
        series = F.avg_pool1d(iq.unfold(2, self.c.window, self.c.window).transpose(1, 2).flatten(0, 1), self.c.pool)
        low, high = series.aminmax(dim=2, keepdim=True)
        angle = (2 * (series - low) / (high - low) - 1).clamp(-1, 1).arccos()
        x = self.stem((angle.unsqueeze(2) + angle.unsqueeze(3)).cos())
        for block in self.blocks:
            path, shortcut = block.children()
            x = F.relu(path(x) + shortcut(x))
        return self.head(x.mean((2, 3)).unflatten(0, (len(iq), -1)).mean(1))


class ConsCNN(nn.Module):
    """For frames of unit power."""

    def __init__(self, c: Any, length: int, classes: int) -> None:
        super().__init__()
        self.bins, channels = c.bins, 1
        self.layers = nn.Sequential()
        for width in (c.cnn_width << i for i in range(c.cnn_stacks)):
            self.layers += nn.Sequential(*_normed(channels, width, 3), nn.ReLU(), nn.MaxPool2d(2))
            channels = width
        self.layers += nn.Sequential(
            *(nn.Flatten(), nn.Linear(channels * (c.bins >> c.cnn_stacks) ** 2, 128)),
            *(nn.ReLU(), nn.Dropout(c.dropout), nn.Linear(128, classes)),
        )

    def forward(self, iq: Tensor) -> Tensor:
        bins = self.bins
        place = (iq.clamp(-EXTENT, EXTENT) + EXTENT) / (2 * EXTENT) * (bins - 1)
        below = place.floor().clamp(max=bins - 2)
        image = iq.new_zeros(len(iq), bins * bins)
        for row in below[:, 0], below[:, 0] + 1:
            for column in below[:, 1], below[:, 1] + 1:
                share = (1 - (place[:, 0] - row).abs()) * (1 - (place[:, 1] - column).abs())
                image.scatter_add_(1, (row * bins + column).long(), share)
        return self.layers((image * bins**2 / iq.shape[2]).log1p().view(-1, 1, bins, bins))


class ComplexConv(nn.Module):
    """As four real convolutions."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.1 * torch.randn(2, width, channels, 5))

    def forward(self, x: Tensor) -> Tensor:
        (a, b), (c, d) = ([F.conv1d(part, w, stride=2, padding=2) for w in self.weight] for part in x.chunk(2, 1))
        return torch.cat([a - d, b + c], 1)


class CCNNAtten(nn.Module):
    def __init__(self, c: Any, length: int, classes: int) -> None:
        super().__init__()
        n, self.heads = c.cnn_width, c.heads
        self.convs = nn.Sequential(
            *(
                nn.Sequential(ComplexConv(n if i else 1, n), nn.BatchNorm1d(2 * n), nn.ReLU())
                for i in range(c.cnn_stacks)
            )
        )
        self.calibration = nn.Sequential(nn.Linear(2 * n, n), nn.ReLU(), nn.Linear(n, 2 * n), nn.Sigmoid())
        self.qkv, self.out, self.norm = nn.Conv1d(2 * n, 3 * c.width, 3), nn.Linear(c.width, 2 * n), nn.LayerNorm(2 * n)
        self.head = nn.Sequential(nn.Linear(2 * n, 128), nn.ReLU(), nn.Dropout(c.dropout), nn.Linear(128, classes))

    def forward(self, iq: Tensor) -> Tensor:
        x = self.convs(iq)
        x = x * self.calibration(x.mean(2)).unsqueeze(2)
        query, key, value = self.qkv(F.pad(x, (2, 0))).unflatten(1, (3, self.heads, -1)).mT.unbind(1)
        attended = (query @ key.mT / query.shape[3] ** 0.5).softmax(3) @ value
        return self.head(self.norm(x.mT + self.out(attended.transpose(1, 2).flatten(2))).mean(1))


class LagNet(nn.Module):
    """With complex convolutions and the FFT. The band statistics, which no library has, are the product's own."""

    def __init__(self, c: Any, length: int, classes: int) -> None:
        super().__init__()
        self.step, self.segment = c.step_at(length), max(2, min(length, 128) // c.step_at(length))
        self.bands, hidden = BandStatistics(length, c.span) if c.span else None, c.hidden or 2 * c.width
        self.banks = nn.ParameterList(0.2 * torch.randn(2, n, c.taps) for n in (c.filters, c.filters, 4))
        self.stem = nn.Sequential(nn.Conv1d(4 * c.filters, c.width, 3, 2, 1, bias=False), nn.BatchNorm1d(c.width))
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv1d(c.width, c.width, 3, 1, 2**n, 2**n, bias=False), nn.BatchNorm1d(c.width))
            for n in range(c.blocks)
        )
        features = 2 * c.width + 44 + (BandStatistics.FEATURES if c.span else 0)
        self.head = nn.Sequential(
            *(nn.BatchNorm1d(features), nn.Linear(features, hidden, bias=False), nn.BatchNorm1d(hidden)),
            *(nn.ReLU(), nn.Dropout(c.dropout), nn.Linear(hidden, classes)),
        )

    def forward(self, iq: Tensor) -> Tensor:
        taps = self.banks[0].shape[2]
        signal = torch.complex(*F.pad(iq, (taps // 2, (taps - 1) // 2)).split(1, 1))
        early, late, z = (F.conv1d(signal, torch.complex(*bank).unsqueeze(1), None, self.step) for bank in self.banks)
        product = early * late.conj()
        size, angle = product.abs().sqrt(), product.angle()
        waves = angle.cos(), angle.sin(), (2 * angle).cos(), (4 * angle).cos()
        x = self.stem(torch.cat([size * wave for wave in waves], 1)).relu()
        for block in self.blocks:
            x = x + block(x).relu()
        z = z.unfold(2, self.segment, self.segment)
        power = z.abs().square().mean((2, 3), keepdim=True)
        z = z / power.sqrt()
        spectrum = torch.fft.fft(torch.cat([z, z**2, z**4], 1), norm="forward").abs()
        lines = torch.cat([spectrum.amax(3), spectrum[..., 0], spectrum.mean(3)], 1).mean(2)
        pooled = x.mean(2), x.std(2, correction=0), lines, (z.abs() ** 4).mean((2, 3)), power.flatten(1).log()
        return self.head(torch.cat([*pooled, *([self.bands(iq)] if self.bands else [])], 1))


PLAIN: dict[str, Any] = {
    "lagnet": LagNet,
    "ctgnet": PlainCTGNet,
    "fct": PlainFCT,
    "avgnet": AvgNet,
    "mcldnn": MCLDNN,
    "resnet1d": resnet1d,
    "vgg": vgg,
    "cnn2d": CNN2D,
    "gru": lambda c, length, classes: Recurrent(nn.GRU, c, classes),
    "lstm": lambda c, length, classes: Recurrent(nn.LSTM, c, classes),
    "gaf": GAF,
    "conscnn": ConsCNN,
    "ticnn": ticnn,
    "ccnn-atten": CCNNAtten,
    "lcnn": plain_lcnn,
    "ltransformer": PlainLTransformer,
}
