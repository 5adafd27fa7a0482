"""A stand-in for a GPU, so that the CUDA branches run on any machine.

Values stay on the CPU. Memory that would lie on the GPU is marked, its tensors give their device as cuda:0,
and an operation that mixes them with others fails as it would there. CUDA's own kernels are not tested.
"""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from raincast import devices
from raincast.forecasting import pixels
from raincast.motion import fields

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
MAY_MIX = {"copy_", "to", "__set__", "_has_compatible_shallow_copy_type"}
INDEXING = {"__getitem__", "__setitem__"}  # a tensor on the GPU takes indices from the CPU, not the reverse


def on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def tensors_in(values):
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


class PretendGpu(TorchFunctionMode):
    calls = 0  # of functions on the GPU

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        given = tensors_in((args, kwargs))
        from_gpu = any(map(on_gpu, given))
        if function == torch.Tensor.device.__get__ and from_gpu:
            return GPU
        if name in ("device", "_parse_to"):
            return function(*args, **kwargs)
        if from_gpu and name == "numpy" and not kwargs.get("force"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        mixed = from_gpu and any(tensor.ndim and not on_gpu(tensor) for tensor in given)
        if mixed and name not in MAY_MIX and not (name in INDEXING and on_gpu(args[0])):
            raise RuntimeError(f"{name} was given tensors on cuda:0 and on the CPU")

        named = [value for value in (*args, *kwargs.values()) if isinstance(value, torch.device)]
        to_gpu = named[0].type == "cuda" if named else from_gpu and name != "cpu"
        if name in ("copy_", "to") and not named:
            to_gpu = on_gpu(given[0 if name == "copy_" else -1])
        args, kwargs = tree_map_only(
            torch.device, lambda to: CPU if to.type == "cuda" else to, (args, kwargs)
        )
        result = function(*args, **kwargs)
        if to_gpu != from_gpu and name != "copy_":
            result = result.clone()  # a move is a copy
        for tensor in tensors_in(result) if to_gpu else ():
            tensor.untyped_storage().on_gpu = True
        self.calls += to_gpu
        return result


@contextmanager
def pretend_gpu(mode=PretendGpu):
    with (
        patch.multiple(torch.cuda, is_available=lambda: True, device_count=lambda: 1),
        patch.object(
            torch.accelerator, "current_accelerator", lambda **_: None
        ),  # optimisers ask for its stream
        mode() as gpu,
    ):
        try:
            yield gpu
        finally:  # or a test on a real GPU would be given these
            for cached in (fields._gaussian, fields._centres, pixels._blend, devices.constant):
                cached.cache_clear()
