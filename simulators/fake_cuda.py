"""A CUDA device whose tensors have a type and a shape but no values. Mixing devices raises."""

from contextlib import contextmanager
from unittest.mock import patch

import torch
import transformers
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._pytree import tree_leaves, tree_map_only


class _FakeDevice(FakeTensorMode):
    """Fakes every operation on CUDA. CPU tensors stay real, and a copy from CUDA gives zeros."""

    n_operations, is_nested = 0, False

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        given = arguments, keywords or {}
        if self.is_nested:
            return super().__torch_dispatch__(operation, types, *given)
        if not any(isinstance(part, FakeTensor) or _is_cuda(part) for part in tree_leaves(given)):
            return operation(*arguments, **given[1])
        if operation.namespace == "aten":
            self.n_operations += 1
        with patch.object(self, "is_nested", True):
            given = tree_map_only(torch.Tensor, self._fake, given)
            result = super().__torch_dispatch__(operation, types, *given)
        if isinstance(result, FakeTensor) and result.fake_device.type == "cpu":
            return torch.zeros(result.shape, dtype=result.dtype)
        return result

    def _fake(self, tensor):
        if isinstance(tensor, FakeTensor):
            return tensor
        return FakeTensor(self, tensor.detach().to("meta"), tensor.device)


def _is_cuda(part):
    return isinstance(part, torch.device) and part.type == "cuda"


def _convert(module, convert, recurse=True):
    """A replacement for `Module._apply`, whose own version cannot swap in fake tensors."""
    for part in module.modules():
        for tensors in (part._parameters, part._buffers):
            tensors.update({n: convert(t.detach()) for n, t in tensors.items() if t is not None})
    return module


@contextmanager
def fake_cuda():
    stock = transformers.PreTrainedModel.from_pretrained.__func__

    def from_pretrained(kind, *arguments, device_map, **options):
        model, report = stock(kind, *arguments, **options)
        return model.to(device_map), report

    with (
        patch.object(transformers.PreTrainedModel, "from_pretrained", classmethod(from_pretrained)),
        patch.object(torch.nn.Module, "_apply", _convert),
        patch.object(FakeTensor, "tolist", lambda tensor: tensor.cpu().tolist()),
        _FakeDevice(allow_non_fake_inputs=True) as device,
    ):
        yield device
