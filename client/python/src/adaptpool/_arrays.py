"""Any library's arrays as a dtype's name and a NumPy view of the bits, and back.

No such library is imported here: a caller who has one's arrays has imported it.
"""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adaptpool._errors import InvalidArgumentError
from adaptpool._slabs import is_stored, slabs

_NUMPY_DTYPES = [
    np.dtype(f"<{kind}{size}") for kind in "fiu" for size in "1248" if kind + size != "f1"
]
# How each dtype's bits are held. bfloat16 is not a NumPy type.
STORAGE = {dtype.name: dtype for dtype in _NUMPY_DTYPES} | {"bfloat16": np.dtype("<i2")}
_NAMES = {order: dtype.name for dtype in _NUMPY_DTYPES for order in (dtype, dtype.newbyteorder())}
_NAMES[np.dtype(bool)] = "uint8"
_SCALARS = int | float | complex | str | bytes | np.generic


def is_tensor(source: Any) -> bool:
    return "torch" in sys.modules and isinstance(source, sys.modules["torch"].Tensor)


def is_dask(source: Any) -> bool:
    """Dask's arrays, its expression arrays and those of dask-array share no base class."""
    return hasattr(source, "numblocks") and hasattr(source, "__dask_graph__")


def _is_bfloat16(array: NDArray[Any]) -> bool:
    return array.dtype.type.__name__ == "bfloat16"


def _check_tensor(tensor: Any, field: str) -> None:
    """Refuses a tensor that PyTorch is following, since it would lose sight of it here."""
    torch = sys.modules["torch"]
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    if torch.jit.is_tracing() or (proxies and proxies.get_innermost_proxy_mode()):
        raise InvalidArgumentError(
            f"{field} is being traced, and the trace would hold this result as a constant: "
            "use adaptpool.torch there"
        )
    if tensor.requires_grad or torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        raise InvalidArgumentError(
            f"{field} requires gradients, which cannot flow through this call: "
            "use adaptpool.torch, or pass tensor.detach()"
        )
    if not tensor.is_cpu:
        raise InvalidArgumentError(f"{field} is on {tensor.device}: pass tensor.cpu()")


def _has_array_items(source: Any) -> bool:
    """Whether NumPy would read `source` item by item, and find more than scalars."""
    if hasattr(source, "__array__") or isinstance(source, _SCALARS | memoryview | dict):
        return False
    is_sequence = hasattr(source, "__len__") and hasattr(source, "__getitem__")
    return is_sequence and not all(issubclass(kind, _SCALARS) for kind in set(map(type, source)))


def _as_ndarray(source: Any, field: str, may_be_masked: bool = False) -> NDArray[Any]:
    """`np.asanyarray`, but for what that would silently strip from `source` or from its items."""
    if type(source) is np.ndarray:
        return source
    if is_tensor(source):
        _check_tensor(source, field)
    elif is_dask(source):
        source = source.compute()
    elif _has_array_items(source):
        source = [_as_ndarray(item, f"{field}[{i}]") for i, item in enumerate(source)]
    array = np.asanyarray(source)
    if type(array) is np.ndarray or not isinstance(array, np.ma.MaskedArray):
        return np.asarray(array)
    if not may_be_masked:
        raise InvalidArgumentError(
            f"{field} is a masked array, but only the input as a whole may be one, "
            "such as np.ma.stack gives"
        )
    return array


def _from_dlpack(source: Any, field: str) -> NDArray[Any]:
    try:
        return np.from_dlpack(source)
    except (BufferError, RuntimeError, TypeError) as error:
        # NumPy's DLPack has no bfloat16, but JAX and others also hand it over as ml_dtypes's.
        if hasattr(source, "__array__") and _is_bfloat16(array := np.asarray(source)):
            return array
        raise InvalidArgumentError(f"{field} cannot be read through DLPack: {error}") from None


def _importer_for(source: Any) -> Callable[[NDArray[Any]], Any]:
    """What turns a NumPy array into one of the library that made the DLPack producer `source`."""
    if hasattr(source, "__array_namespace__"):
        return source.__array_namespace__().asarray  # type: ignore[no-any-return]
    library = sys.modules.get(type(source).__module__.partition(".")[0])
    return getattr(library, "from_dlpack", np.asarray)


class Array:
    """A view of a caller's array, which also makes results of the same kind."""

    def __init__(self, source: Any, field: str) -> None:
        self.masked: Any = None  # The caller's own array, if it is a masked one.
        self._import: Callable[[NDArray[Any]], Any] = np.asarray
        self._bfloat16 = False
        # The caller's own array, if it is read in slabs. Then `bits` is empty: use `chunks`.
        self.stored: Any = None
        if field == "input" and is_stored(source):
            self.stored, source = source, np.empty([0] * len(source.shape), source.dtype)
        view = self._view_tensor if is_tensor(source) else self._view
        try:
            self.bits = view(source, field)
        except InvalidArgumentError:
            raise
        except (TypeError, ValueError) as error:
            raise InvalidArgumentError(f"{field} is malformed: {error}") from None
        dtype = "bfloat16" if self._bfloat16 else _NAMES.get(self.bits.dtype)
        if dtype is None:
            raise InvalidArgumentError(
                f"{field} has dtype {self.bits.dtype}, but must hold booleans, integers, "
                "float16, bfloat16, float32 or float64"
            )
        self.dtype: str = dtype

    def _view(self, source: Any, field: str) -> NDArray[Any]:
        if isinstance(source, np.ndarray) or not hasattr(source, "__dlpack__"):
            array = _as_ndarray(source, field, may_be_masked=field == "input")
            if type(array) is not np.ndarray:
                self.masked, array = array, np.asarray(array)
        else:
            array, self._import = _from_dlpack(source, field), _importer_for(source)
        if _is_bfloat16(array):
            self._bfloat16 = True
            return array.view(np.dtype("i2" if array.dtype.isnative else ">i2"))
        return array

    def _view_tensor(self, tensor: Any, field: str) -> NDArray[Any]:
        torch = sys.modules["torch"]
        _check_tensor(tensor, field)
        self._import = torch.from_numpy
        if tensor.is_neg():
            tensor = tensor.resolve_neg()
        if tensor.dtype == torch.bfloat16:
            self._bfloat16 = True
            tensor = tensor.view(torch.int16)
        return tensor.numpy()  # type: ignore[no-any-return]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.bits.shape if self.stored is None else tuple(self.stored.shape)

    def snapshot(self) -> None:
        """Copies the elements, so that the caller may overwrite its own."""
        self.bits = self.bits.copy() if self.stored is None else self._read(...).copy()
        self.stored = None

    def dense(self) -> NDArray[Any]:
        """The elements, row-major and little-endian. They are copied only if they are not so."""
        return np.ascontiguousarray(self.bits, STORAGE[self.dtype])

    def data(self) -> memoryview:
        return self.dense().reshape(-1).view(np.uint8).data

    def chunks(self, size: int) -> Iterator[memoryview]:
        """`data()` in parts of at most `size` bytes, each valid until the next is taken."""
        if self.stored is None:
            return self._parts(self.bits, size)
        return (part for i in slabs(self.stored) for part in self._parts(self._read(i), size))

    def _read(self, index: Any) -> NDArray[Any]:
        return self._view(self.stored[index], "a slab of the input")

    def _parts(self, bits: NDArray[Any], size: int) -> Iterator[memoryview]:
        for part in np.nditer(  # type: ignore[call-overload]  # NumPy's stubs lack "contig".
            bits,
            flags=["external_loop", "buffered", "zerosize_ok"],
            op_flags=[["readonly", "contig"]],
            op_dtypes=[STORAGE[self.dtype]],
            order="C",
            buffersize=max(1, size // bits.itemsize),
        ):
            yield np.asarray(part).view(np.uint8).data

    def make_result(self, bits: NDArray[Any], dtype: str) -> Any:
        """An array of the caller's kind for filled `bits`, which hold `dtype`."""
        if dtype != "bfloat16":
            return self._import(bits)
        if is_tensor(result := self._import(bits)):
            return result.view(sys.modules["torch"].bfloat16)
        if "ml_dtypes" not in sys.modules:
            raise InvalidArgumentError(
                "the output is bfloat16, which NumPy lacks: import ml_dtypes, or set output_dtype"
            )
        return self._import(bits.view(sys.modules["ml_dtypes"].bfloat16))
