"""What each experiment trains, and what its paper published. It imports nothing heavy."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple


class Published(NamedTuple):
    """The papers' macro recall equals their accuracy, since RadioML is balanced."""

    accuracy: float
    f1: float | None = None
    megabytes: float | None = None
    seconds_per_step: float | None = None


@dataclass(frozen=True)
class Arm:
    model: str
    settings: dict[str, Any] = field(default_factory=dict)
    published: dict[str, Published] = field(default_factory=dict)
    """By RadioML dataset."""
    leaky: bool = False


@dataclass(frozen=True)
class Experiment:
    paper: Literal["ctgnet", "fct"]
    shows: str
    arms: dict[str, Arm]
    quick: tuple[int, int]
    """The samples in the dataset, and the epochs, under `--quick`."""


def _both(a: tuple[float, ...], b: tuple[float, ...]) -> dict[str, Published]:
    return {"2016a": Published(*a), "2016b": Published(*b)}


_CTGNET = Arm("ctgnet", {}, _both((0.6207, 0.6439, 4.62, 0.0440), (0.6433, 0.6463, 4.62, 0.0444)))
_BASELINES = {
    "avgnet": _both((0.6112, 0.6309, 3.63, 0.0897), (0.6363, 0.6406, 3.63, 0.0858)),
    "mcldnn": _both((0.6107, 0.6370, 1.94, 0.0219), (0.6394, 0.6412, 1.94, 0.0219)),
    "resnet1d": _both((0.5891, 0.6037, 0.91, 0.0072), (0.6315, 0.6298, 0.91, 0.0078)),
    "vgg": _both((0.5732, 0.5867, 47.32, 0.0730), (0.6365, 0.6350, 47.32, 0.0709)),
    "cnn2d": _both((0.5286, 0.5344, 10.91, 0.0082), (0.5564, 0.5638, 10.91, 0.0080)),
    "gru": _both((0.5720, 0.5870, 2.52, 0.0085), (0.6307, 0.6298, 2.52, 0.0088)),
    "lstm": _both((0.5614, 0.5773, 0.97, 0.0111), (0.6329, 0.6332, 0.94, 0.0114)),
    "gaf": _both((0.5309, 0.5571, 63.15, 0.1547), (0.5598, 0.5766, 63.15, 0.1685)),
    "conscnn": _both((0.5437, 0.5449, 69.22, 0.3006), (0.5629, 0.5641, 69.22, 0.2998)),
}
_WITHOUT_WINDOWS = _both((0.6168, 0.6378, 9.55, 0.2446), (0.6418, 0.6393, 9.55, 0.2436))
_WINDOWS = ((8, 4), (8, 6), (8, 8), (16, 8), (16, 12), (16, 16))
_FCT = Arm("fct", {}, {"2018": Published(0.8404)})
_TICNN = Arm("ticnn", {}, {"2018": Published(0.6511)})
_WIDE = {"window": 512, "stride": 512, "width": 512, "encoder_layers": 1}
"""Two wide tokens, as in a public project with FCT's two networks. They have the room to memorise frames."""

EXPERIMENTS = {
    "ctgnet-ablation": Experiment(
        "ctgnet",
        "Table 3: with and without windows; also a uniform adjacency in place of the learned one",
        {
            "with windows": _CTGNET,
            "without windows": Arm("ctgnet", {"window": 1, "stride": 1}, _WITHOUT_WINDOWS),
            "uniform adjacency": Arm("ctgnet", {"adjacency": "uniform"}),
        },
        quick=(1320 * 128, 2),
    ),
    "ctgnet-windows": Experiment(
        "ctgnet",
        "Figure 5: windows and strides",
        {
            f"window {window}, stride {stride}": Arm(
                "ctgnet", {"window": window, "stride": stride}, _CTGNET.published if (window, stride) == (16, 8) else {}
            )
            for window, stride in _WINDOWS
        },
        quick=(2200 * 128, 2),
    ),
    "ctgnet-baselines": Experiment(
        "ctgnet",
        "Tables 4 and 5, Figures 6 to 8: CTGNet beside nine baselines",
        {model: Arm(model, {}, published) for model, published in _BASELINES.items()} | {"ctgnet": _CTGNET},
        quick=(2200 * 128, 2),
    ),
    "fct-crossover": Experiment(
        "fct",
        "Figure 7: the two experts and Ti-CNN by SNR, and the gate's value by SNR",
        {"lcnn": Arm("lcnn"), "ltransformer": Arm("ltransformer"), "ticnn": _TICNN, "fct": _FCT},
        quick=(3744 * 1024, 3),
    ),
    "fct-baselines": Experiment(
        "fct",
        "Table 1, Figures 8 to 10: FCT beside Ti-CNN and CCNN-Atten",
        {"ticnn": _TICNN, "ccnn-atten": Arm("ccnn-atten", {}, {"2018": Published(0.5792)}), "fct": _FCT},
        quick=(3744 * 1024, 3),
    ),
    "fct-leak": Experiment(
        "fct",
        "Whether frames drawn with replacement before the split explain FCT's published 84%",
        {
            "fct, clean": _FCT,
            "fct, leaky": Arm("fct", {}, _FCT.published, leaky=True),
            "wide fct, clean": Arm("fct", _WIDE),
            "wide fct, leaky": Arm("fct", _WIDE, leaky=True),
        },
        quick=(1248 * 1024, 6),
    ),
}
