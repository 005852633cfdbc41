"""A stand-in for a GPU. It holds real values and, like CUDA, refuses `.numpy()` and mixing with CPU tensors.

Importing this registers the device for the rest of the process.
"""

import collections

import torch
from torch.utils import backend_registration
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

backend_registration._setup_privateuseone_for_python_backend("second")
torch.second.get_amp_supported_dtype = lambda: [torch.bfloat16]
DEVICE = torch.device("second:0")
operations = collections.Counter()
aten = torch.ops.aten
_TAKE_INDICES_FROM_THE_CPU = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class OnDevice(torch.Tensor):
    @staticmethod
    def __new__(cls, host):
        layout = {"strides": host.stride(), "storage_offset": host.storage_offset(), "dtype": host.dtype}
        tensor = cls._make_wrapper_subclass(cls, host.shape, device=DEVICE, **layout)
        tensor.host = host
        return tensor

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __repr__(self):
        return f"OnDevice({self.host})"

    def __reduce_ex__(self, protocol):
        return self.host.__reduce_ex__(protocol)

    def tolist(self):
        return self.host.tolist()

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), options=None):
        options = options or {}
        operations[operation.overloadpacket.__name__] += 1
        _refuse_mixing(operation, arguments, options)
        host_arguments, host_options = tree_map_only(OnDevice, lambda tensor: tensor.host, (arguments, options))
        to_the_cpu = options.get("device") == torch.device("cpu")
        if options.get("device"):
            host_options["device"] = torch.device("cpu")
        result = operation(*host_arguments, **host_options)
        if operation is aten.copy_.default:
            return arguments[0]
        if to_the_cpu:
            return result
        return return_and_correct_aliasing(operation, arguments, options, tree_map_only(torch.Tensor, OnDevice, result))


def _refuse_mixing(operation, arguments, options):
    if operation is aten.copy_.default:
        return
    if operation.overloadpacket in _TAKE_INDICES_FROM_THE_CPU:
        arguments = arguments[0], *arguments[2:]
    for value in tree_leaves((arguments, options)):
        if isinstance(value, torch.Tensor) and not isinstance(value, OnDevice) and value.ndim:
            raise RuntimeError(f"Expected all tensors to be on the same device, in {operation}")


def _made_on_the_cpu(operation):
    return lambda *arguments, **options: OnDevice(operation(*arguments, **options | {"device": "cpu"}))


def _copy_from(source, destination, non_blocking=False):
    getattr(destination, "host", destination).copy_(getattr(source, "host", source))
    return destination


_library = torch.library.Library("aten", "IMPL")
for _factory in (aten.empty.memory_format, aten.empty_strided.default, aten.arange.start_step, aten.eye.m):
    _library.impl(_factory, _made_on_the_cpu(_factory), "PrivateUse1")
_library.impl("_copy_from", _copy_from, "PrivateUse1")
