"""What every model has in common: its hyperparameters and its interface."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn
from torch.nn import functional as F

from amc.errors import UserError

IMPAIRMENTS = ("carrier_offset", "clock_offset", "phase_noise", "echo", "added_noise")
"""The augmentations that do what a channel or a receiver does."""
AUGMENTATIONS: dict[str, Any] = {"flip": False, "rotate": "none", "shift": 0.0} | dict.fromkeys(IMPAIRMENTS, 0.0)
"""The hyperparameter of each, with the value that leaves it out."""
FIELD_CONDITIONS: dict[str, Any] = {"carrier_offset": 0.02, "clock_offset": 0.1, "phase_noise": 0.01, "echo": 0.3}
"""What `--impair` does to training and validation frames."""
STRONG_RECIPE: dict[str, Any] = {"rotate": "any", "shift": 0.5, "label_smoothing": 0.1, "averaging": 0.1}


class Config(BaseModel):
    """The hyperparameters of training. Each model extends them with those of its network.

    A new field's own default changes nothing, since stored configurations that lack the field take it.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    TUNED_RECIPE: ClassVar[dict[str, Any]] = {}
    """Where ablation found better defaults for this model than those below."""
    PAPER_RECIPE: ClassVar[dict[str, Any]] = {"schedule": "step"}
    """Where the paper that proposes or compares the model departs from plain Adam at a constant rate on raw frames."""
    PAPER_EPOCHS: ClassVar[int] = 50
    REQUIRED: ClassVar[tuple[str, ...]] = ()
    """The fields that have no default."""

    recipe: Literal["tuned", "paper"] = "tuned"
    """Which defaults the other fields take."""
    optimizer: Literal["adamw", "muon"] = "adamw"
    """Muon takes the hidden matrices, and leaves the other weights to AdamW."""
    lr: float = Field(1e-3, gt=0)
    """The peak learning rate."""
    batch_size: int = Field(128, ge=2)
    """Frames in one step, over all workers."""
    schedule: Literal["cosine", "step", "constant", "plateau"] = "cosine"
    weight_decay: float = Field(0.05, ge=0)
    label_smoothing: float = Field(0.0, ge=0, lt=1)
    normalize: bool = True
    """Scale each frame to unit power."""
    augment: bool = True
    """Without it, the fields from here to `added_noise` do nothing."""
    rotate: Literal["none", "quarter", "any"] = "quarter"
    """The angles by which the phase of training frames is turned."""
    flip: bool = True
    """Reverse and conjugate half of the training frames."""
    shift: float = Field(0.0, ge=0, le=0.5)
    """Roll training frames in time, either way, by up to this share of their length."""
    carrier_offset: float = Field(0.0, ge=0, le=0.5)
    """Shift training frames in frequency, either way, by up to this many cycles per sample."""
    clock_offset: float = Field(0.0, ge=0, le=0.5)
    """Play training frames faster or slower, by up to this share of their rate."""
    phase_noise: float = Field(0.0, ge=0, le=1)
    """Give half of the training frames a random walk in phase, of up to this many radians a sample."""
    echo: float = Field(0.0, ge=0, le=1)
    """Give half of the training frames two echoes, of up to this share of their amplitude."""
    added_noise: float = Field(0.0, ge=0, le=10)
    """Add white noise to half of the training frames, of a tenth of this share of their amplitude up to all of it."""
    impair_validation: bool = False
    """Validate under `FIELD_CONDITIONS`, with the same draws in every training."""
    averaging: float = Field(0.0, ge=0, le=1)
    """Validate and keep an average of the weights over about this share of the steps so far."""
    min_train_snr: float | None = None
    """Train only on frames at this SNR or above. Validation and test keep every frame."""
    patience: int = Field(0, ge=0)
    """Stop after this many epochs without a better validation accuracy; 0 never stops."""

    @classmethod
    def defaults(cls, length: int) -> dict[str, Any]:
        """The defaults that depend on the frame length."""
        return {}

    @classmethod
    def as_stored(cls, config: Mapping[str, Any]) -> dict[str, Any]:
        """A configuration that any release stored, in today's terms."""
        return dict(config)

    @classmethod
    def check_given(cls, settings: Mapping[str, Any]) -> None:
        if missing := [name for name in cls.REQUIRED if name not in settings]:
            raise UserError(
                f"The model has no default for {', '.join(missing)}. Give --set {missing[0]}=VALUE, or its choices in "
                "a search's --space. For an argument that is an object, name a function that builds the model."
            )

    def check(self, length: int) -> None:
        """Raise ValueError if the network cannot be built for frames of `length` samples."""

    @property
    def default_epochs(self) -> int:
        return self.PAPER_EPOCHS if self.recipe == "paper" else 30


class FCTPaperConfig(Config):
    """For FCT, and the models that its paper compares it with."""

    PAPER_RECIPE: ClassVar[dict[str, Any]] = {"batch_size": 1024, "patience": 10}
    PAPER_EPOCHS: ClassVar[int] = 1000


class Network(nn.Module):
    """Maps frames (batch, 2, length) to class logits (batch, classes)."""

    Config: ClassVar[type[Config]]
    DEMO: ClassVar[str] = "2016a"
    """The synthetic dataset that has the shape of the paper's."""
    capture_obstacle: str | None = None
    """Why replaying one step's kernels, as a CUDA graph does, would not give the next step."""
    takes_bfloat16 = True

    def __init__(self, config: Any, length: int, classes: int) -> None:
        super().__init__()
        self.config = config

    def loss(self, iq: Tensor, label: Tensor, snr: Tensor) -> Tensor:
        """The training loss of each frame, (batch,). `snr` is a target, never an input; NaN if unknown."""
        return self.cross_entropy(self(iq), label)

    def cross_entropy(self, logits: Tensor, label: Tensor) -> Tensor:
        smoothing = self.config.label_smoothing
        return F.cross_entropy(logits.float(), label, reduction="none", label_smoothing=smoothing)


def count_windows(length: int, window: int, stride: int) -> int:
    """How many sliding windows a frame gives. A tail that fills no window is dropped."""
    if window > length:
        raise ValueError(f"window={window} is longer than a frame of {length} samples")
    if stride > window:
        raise ValueError(f"stride={stride} is above window={window}, which would skip samples")
    return (length - window) // stride + 1
