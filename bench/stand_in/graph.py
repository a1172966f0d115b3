"""`torch.cuda.CUDAGraph` for a CPU, as strict as the real one.

A capture leaves no effect, a replay repeats the recorded operations on the recorded memory with the recorded
scalars, and a read of a value by the host breaks the capture.
"""

from collections import Counter
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

_WAITS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_freed: Counter[object] = Counter()
"""By stream, the graphs that have been freed. Each takes with it the workspace that the others still use."""


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[tuple[Any, Any, Any, bool, list[tuple[int, Tensor]]]] = []
        self.before: dict[int, tuple[torch.UntypedStorage, torch.UntypedStorage]] = {}
        self.made: dict[int, Tensor] = {}
        self.broken = False

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if _WAITS.intersection(func.tags) and not _is_gather(func, args):
            if torch.cuda.get_sync_debug_mode():
                raise RuntimeError("called a synchronizing CUDA operation")
            self.broken = True
            raise torch.AcceleratorError("CUDA error: operation not permitted when stream is capturing")
        inputs = {_address(leaf): leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)}
        for address in inputs.keys() - self.made.keys() - self.before.keys():
            storage = inputs[address].untyped_storage()
            self.before[address] = storage, storage.clone()
        # Aliases, since the tensors' own shapes may yet change in place.
        kept_args, kept_kwargs = tree_map_only(Tensor, Tensor.detach, (args, kwargs or {}))
        result = func(*args, **kwargs or {})
        outputs = [
            (place, leaf.detach())
            for place, leaf in enumerate(tree_leaves(result))
            if isinstance(leaf, Tensor) and _address(leaf) not in inputs
        ]
        self.made |= {_address(output): output for _, output in outputs}
        if outputs or (func._schema.is_mutable and torch.Tag.inplace_view not in func.tags):
            self.calls.append((func, kept_args, kept_kwargs, torch.is_grad_enabled(), outputs))
        return result


def _is_gather(func: Any, args: Any) -> bool:
    """Indexing waits for the device only if it is by a mask."""
    return func is torch.ops.aten.index.Tensor and all(i is None or i.dtype != torch.bool for i in args[1])


class Graph:
    def __init__(self) -> None:
        self._stream: object = None

    def capture_begin(self, pool: object = None, capture_error_mode: str = "global") -> None:
        self._stream = torch.cuda.current_stream()
        assert self._stream, "CUDA graphs must be captured on a non-default stream"
        self._workspace = _freed[self._stream]
        self._recorder = _Recorder().__enter__()

    def capture_end(self) -> None:
        recorder = self._recorder
        recorder.__exit__(None, None, None)
        for storage, content in recorder.before.values():
            storage.copy_(content)
        for tensor in recorder.made.values():
            tensor.untyped_storage().fill_(255)  # NaN, since nothing has been computed
        recorder.before.clear()
        if recorder.broken:
            raise torch.AcceleratorError("CUDA error: operation failed due to a previous error during capture")

    def replay(self) -> None:
        if self._workspace != _freed[self._stream]:
            raise torch.AcceleratorError("CUDA error: an illegal memory access was encountered")
        for func, args, kwargs, with_grad, outputs in self._recorder.calls:
            with torch.set_grad_enabled(with_grad):  # oneDNN's LSTM keeps its workspace only then.
                result = func(*args, **kwargs)
            leaves = result if isinstance(result, tuple | list) else [result]
            for place, output in outputs:
                output.untyped_storage().copy_(leaves[place].untyped_storage())

    def pool(self) -> object:
        return id(self)

    def __del__(self) -> None:
        _freed[self._stream] += 1
