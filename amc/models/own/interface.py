"""How a user's module takes frames and gives its answers, found by trying it."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, is_dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from amc.errors import UserError
from amc.models.own.arguments import OwnConfig
from amc.models.own.importing import failing_line
from amc.system.console import one_line
from amc.system.hangs import beat
from amc.system.torch_private import tree_leaves

LAYOUTS: dict[str, Callable[[Tensor], Tensor]] = {
    "2xL": lambda iq: iq,
    "1x2xL": lambda iq: iq[:, None],
    "Lx2": lambda iq: iq.transpose(1, 2).contiguous(),
    "2x1xL": lambda iq: iq[:, :, None],
    "1xLx2": lambda iq: iq.transpose(1, 2)[:, None].contiguous(),
    "complex": lambda iq: torch.complex(iq[:, 0], iq[:, 1]),
}
"""From (batch, 2, length), in the order in which they are tried."""
_FRAMES = 5
"""Not 1 or 2, which a module could take for its channels."""
_TINY = 1e-30


def _parts(output: Any) -> list[Any]:
    """Whatever is named `logits` comes first."""
    named = vars(output) if is_dataclass(output) else output._asdict() if hasattr(output, "_asdict") else output
    if isinstance(named, Mapping):
        named = [named[key] for key in sorted(named, key=lambda key: key != "logits")]
    return list(tree_leaves(named))


@dataclass(frozen=True)
class Output:
    """The places of the answers and of the losses, among the parts of what `forward` returns."""

    answers: int
    probabilities: bool
    losses: tuple[int, ...]
    unused: tuple[tuple[int, ...], ...]
    """The shapes of the other tensors."""

    def read(self, output: Any, classes: int) -> tuple[Tensor, list[Tensor]]:
        parts = _parts(output)
        answers = parts[self.answers].reshape(-1, classes)  # `squeeze()` takes the axis of a batch of one too.
        logits = answers.float().clamp_min(_TINY).log() if self.probabilities else answers
        return logits, [parts[place].float().sum() for place in self.losses]


@dataclass(frozen=True)
class Interface:
    layout: str
    training: Output
    evaluation: Output

    def notes(self, length: int) -> list[str]:
        """What it does, where that is not plain frames to plain logits. Each follows the model's name."""
        fed = LAYOUTS[self.layout](torch.zeros(1, 2, length))
        shape = f"{'complex ' * fed.is_complex()}frames of shape ({', '.join(map(str, ['batch', *fed.shape[1:]]))})"
        count, unused = len(self.training.losses), ", ".join(map(str, self.training.unused))
        lines = {
            f"takes {shape}.": self.layout != "2xL",
            "returns probabilities, not logits, so their logarithm is used.": self.training.probabilities
            or self.evaluation.probabilities,
            f"returns {count} auxiliary loss{'es' * (count > 1)}, added to the cross-entropy.": count,
            f"also returns {unused} for {_FRAMES} frames, which is not used. Only a scalar is a loss.": unused,
        }
        return [line for line, applies in lines.items() if applies]


def frames_of(fed: Tensor) -> str:
    return f"{'complex ' * fed.is_complex()}frames of shape {tuple(fed.shape)}"


def failure(error: BaseException, fed: Tensor) -> str:
    return f"fails for {frames_of(fed)}{failing_line(error)}"


class _Calls(TorchFunctionMode):
    count = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.count += 1
        return func(*args, **kwargs or {})


def find_interface(
    name: str, build: Callable[[], nn.Module], config: OwnConfig, length: int, classes: int
) -> Interface:
    """The first layout that works. If none does, the error is that of the one with which `forward` got furthest."""
    frames = torch.randn(2, _FRAMES, 2, length, generator=torch.Generator().manual_seed(0))
    problems: list[tuple[float, str]] = []
    for layout in LAYOUTS if config.input_layout == "auto" else [config.input_layout]:
        with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad():
            module, fed, calls = build(), LAYOUTS[layout](frames[0].clone()), _Calls()  # A lazy layer keeps its shape.
            try:
                with calls:
                    outputs = [module.train(mode)(fed.clone()) for mode in (False, True)]
                evaluation, training = (_understand(each, fed, classes, config.output_kind) for each in outputs)
                if config.input_layout == "auto" and layout == "2xL" and _reads_two_samples(module, evaluation, frames):
                    transposed = config.model_copy(update={"input_layout": "Lx2"})
                    return find_interface(name, build, transposed, length, classes)
                return Interface(layout, training, evaluation)
            except UserError as error:
                problems.append((float("inf"), f"{name} {error}"))
            except (Exception, SystemExit) as error:
                problems.append((calls.count, f"{name} {failure(error, fed)}: {one_line(error)}"))
            finally:
                beat()
    others = " No other layout of the frames works either." * (len(problems) > 1)
    raise UserError(f"{max(problems, key=lambda problem: problem[0])[1].rstrip('.')}.{others}")


def _understand(output: Any, fed: Tensor, classes: int, kind: str) -> Output:
    tensors = {place: part for place, part in enumerate(_parts(output)) if isinstance(part, Tensor)}
    wanted = (_FRAMES, classes)
    fitting = [place for place, part in tensors.items() if part.shape == wanted and part.is_floating_point()]
    if not fitting:
        gives = " and ".join(str(tuple(part.shape)) for part in tensors.values()) or f"a {type(output).__name__}"
        raise UserError(
            f"must return logits of shape {wanted} for {frames_of(fed)}, not {gives}. An argument "
            f"named num_classes receives the number of classes, and one of another name takes --set NAME={classes}"
        )
    answers = tensors.pop(fitting[0])
    losses = tuple(place for place, part in tensors.items() if part.numel() == 1 and part.is_floating_point())
    unused = tuple(tuple(part.shape) for place, part in tensors.items() if place not in losses)
    return Output(fitting[0], _are_probabilities(answers) if kind == "auto" else kind != "logits", losses, unused)


def _are_probabilities(answers: Tensor) -> bool:
    """Those of a softmax add up to one. A sigmoid's look like small logits, so it is known by its gradient."""
    if answers.grad_fn and answers.grad_fn.name().startswith("Sigmoid"):
        return True
    return bool((answers >= 0).all() and (answers.float().sum(1) - 1).abs().max() < 1e-4)


def _reads_two_samples(module: nn.Module, output: Output, frames: Tensor) -> bool:
    """A module that takes `x[..., 0]` for I and `x[..., 1]` for Q runs on either layout, and would learn nothing."""
    first, second = frames
    with suppress(Exception), torch.no_grad():
        mixed = torch.cat([first[..., :2], second[..., 2:]], 2)
        base, same_start, other = (_parts(module.eval()(x.clone()))[output.answers] for x in (first, mixed, second))
        return first.shape[2] > 2 and torch.equal(base, same_start) and not torch.equal(base, other)
    return False
