"""What the native module needs of PyTorch. It is imported only once a tensor has been met."""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

# While one of these is true, PyTorch is tracing, transforming or profiling, or has a mode.
WATCHERS = (
    torch._C._is_tracing,
    torch._C._len_torch_dispatch_stack,
    torch._C._is_torch_function_mode_enabled,
    torch._C._are_functorch_transforms_active,
    torch.autograd._profiler_enabled,
)

_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", 0)
GOMP_PARALLEL = ctypes.cast(_parallel, ctypes.c_void_p).value or 0


def maker(
    dtype: str, shape: list[int], strides: list[int], allocate: Callable[[], Any] | None
) -> Callable[[], torch.Tensor]:
    """What makes uninitialized tensors, in the arrays that `allocate` gives if there is one."""
    like = torch.empty((), dtype=getattr(torch, dtype), device="cpu")
    if allocate is None:
        return partial(like.new_empty_strided, tuple(shape), tuple(strides))
    return lambda: like.new_empty(0).set_(
        torch.from_numpy(allocate()).untyped_storage(), 0, shape, strides
    )
