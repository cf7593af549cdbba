"""NumPy arrays and PyTorch tensors as the wire's dtypes and bytes.

Neither PyTorch nor ml_dtypes is imported here: a caller who has one's arrays has imported it.
"""

import sys
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adaptpool._errors import InvalidArgumentError
from adaptpool.v1 import pooling_pb2 as pb

# How each dtype's bits are held. bfloat16 is not a NumPy type.
_STORAGE: dict[pb.Dtype, np.dtype[Any]] = {
    pb.DTYPE_FLOAT32: np.dtype("<f4"),
    pb.DTYPE_FLOAT64: np.dtype("<f8"),
    pb.DTYPE_FLOAT16: np.dtype("<f2"),
    pb.DTYPE_INT8: np.dtype("i1"),
    pb.DTYPE_INT16: np.dtype("<i2"),
    pb.DTYPE_INT32: np.dtype("<i4"),
    pb.DTYPE_INT64: np.dtype("<i8"),
    pb.DTYPE_UINT8: np.dtype("u1"),
    pb.DTYPE_UINT16: np.dtype("<u2"),
    pb.DTYPE_UINT32: np.dtype("<u4"),
    pb.DTYPE_UINT64: np.dtype("<u8"),
}
_DTYPES = {storage.str[1:]: dtype for dtype, storage in _STORAGE.items()} | {"b1": pb.DTYPE_UINT8}
_STORAGE[pb.DTYPE_BFLOAT16] = np.dtype("<i2")


def _is_tensor(source: Any) -> bool:
    return "torch" in sys.modules and isinstance(source, sys.modules["torch"].Tensor)


def _check_tensor(tensor: Any, field: str) -> None:
    """Refuses a tensor that PyTorch is following, since it would lose sight of it here."""
    torch = sys.modules["torch"]
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    if torch.jit.is_tracing() or (proxies and proxies.get_innermost_proxy_mode()):
        raise InvalidArgumentError(
            f"{field} is being traced, and the trace would hold this result as a constant: "
            "use PyTorch's own layer there"
        )
    if tensor.requires_grad or torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        raise InvalidArgumentError(
            f"{field} requires gradients, which cannot flow through this call: pass tensor.detach()"
        )
    if tensor.device.type != "cpu":
        raise InvalidArgumentError(f"{field} is on {tensor.device}: pass tensor.cpu()")


def _as_ndarray(source: Any, field: str) -> NDArray[Any]:
    """`np.asarray`, but for what that would silently strip from `source` or from its items."""
    if _is_tensor(source):
        _check_tensor(source, field)
    elif isinstance(source, list | tuple | deque) and not set(map(type, source)) <= {int, float}:
        source = [_as_ndarray(item, f"{field}[{i}]") for i, item in enumerate(source)]
    array = np.asanyarray(source)
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
        raise InvalidArgumentError(
            f"{field} is a masked array, and its masked cells would be pooled too: "
            "pass array.filled(value) if they should count as that value"
        )
    return np.asarray(array)


class Array:
    """A view of a caller's array, which also makes results of the same kind."""

    def __init__(self, source: Any, field: str) -> None:
        self._is_torch = _is_tensor(source)
        self._bfloat16: Any = None
        if self._is_torch:
            self._bits = self._from_torch(source, field)
        else:
            self._bits = self._from_numpy(source, field)
        dtype = _DTYPES.get(self._bits.dtype.str[1:])
        if dtype is None:
            raise InvalidArgumentError(
                f"{field} has dtype {self._bits.dtype}, but must hold booleans, integers, "
                "float16, bfloat16, float32 or float64"
            )
        self.dtype: pb.Dtype = dtype if self._bfloat16 is None else pb.DTYPE_BFLOAT16
        self.shape: tuple[int, ...] = self._bits.shape
        self.nbytes: int = self._bits.nbytes

    def _from_torch(self, tensor: Any, field: str) -> NDArray[Any]:
        torch = sys.modules["torch"]
        _check_tensor(tensor, field)
        if tensor.dtype == torch.bfloat16:
            self._bfloat16 = tensor.dtype
            tensor = tensor.view(torch.int16)
        return np.asarray(tensor.resolve_neg().numpy())

    def _from_numpy(self, source: Any, field: str) -> NDArray[Any]:
        array = _as_ndarray(source, field)
        if array.dtype.type.__name__ == "bfloat16":
            self._bfloat16 = array.dtype.newbyteorder("=")
            return array.view(np.dtype("i2" if array.dtype.isnative else ">i2"))
        return array

    def snapshot(self) -> None:
        """Copies the elements, so that the caller may overwrite its own."""
        self._bits = self._bits.copy()

    def data(self) -> memoryview:
        """The elements, row-major and little-endian. They are copied only if they are not so."""
        dense = np.ascontiguousarray(self._bits, _STORAGE[self.dtype])
        return dense.reshape(-1).view(np.uint8).data

    def chunks(self, size: int) -> Iterator[memoryview]:
        """`data()` in parts of at most `size` bytes, each valid until the next is taken."""
        for part in np.nditer(  # type: ignore[call-overload]  # NumPy's stubs lack "contig".
            self._bits,
            flags=["external_loop", "buffered", "zerosize_ok"],
            op_flags=[["readonly", "contig"]],
            op_dtypes=[_STORAGE[self.dtype]],
            order="C",
            buffersize=max(1, size // self._bits.itemsize),
        ):
            yield np.asarray(part).view(np.uint8).data

    def allocate_like(self, tensor: pb.Tensor) -> tuple[Any, memoryview]:
        """An unfilled array of this kind with `tensor`'s dtype and shape, and its bytes."""
        bits = np.empty(tuple(tensor.shape), _STORAGE[tensor.dtype])
        result = sys.modules["torch"].from_numpy(bits) if self._is_torch else bits
        if tensor.dtype == pb.DTYPE_BFLOAT16:
            result = result.view(self._bfloat16)
        return result, bits.reshape(-1).view(np.uint8).data
