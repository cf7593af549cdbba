"""`pool`, and PyTorch's six functions, in this process and as methods of either client."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypedDict, overload

from adaptpool import _local
from adaptpool._arrays import is_dask
from adaptpool._errors import InvalidArgumentError
from adaptpool._request import ArrayT, Result
from adaptpool._spec import Size, Spec, entries

if TYPE_CHECKING:
    from typing_extensions import Unpack

_DOC = """As `torch.nn.functional.{name}`, for a CPU array of any library and dtype.

A Dask array gives a lazy one, except on an `AsyncClient`.

Args:
    output_size: One size for each of the {axes} pooled axes, or one for all. None keeps an axis.
    name: A label for a server's log.
    axis: The first pooled axis. By default the last axes are pooled.
    channels_last: Pool the axes before the last one.
    lengths: For each item of a padded batch, the valid length of the first pooled axis.
    mask: Booleans or integers, where 0 leaves a cell out. Its shape is that of the pooled axes, of
        axis 0 and then those, or of the whole input.
    ignore: A number, or NaN: cells equal to it are left out.
    timeout: Seconds allowed for the call, in place of a client's own setting.
"""


class Options(TypedDict, total=False):
    """What the six functions take by name. All but the last two are fields of `Spec`."""

    axis: int | None
    channels_last: bool
    lengths: Any
    mask: Any
    ignore: float | None
    name: str | None
    timeout: float | None


class AvgPool(Protocol):
    def __call__(self, input: ArrayT, output_size: Size, **options: Unpack[Options]) -> ArrayT: ...


class MaxPool(Protocol):
    @overload
    def __call__(
        self,
        input: ArrayT,
        output_size: Size,
        return_indices: Literal[False] = False,
        **options: Unpack[Options],
    ) -> ArrayT: ...
    @overload
    def __call__(
        self,
        input: ArrayT,
        output_size: Size,
        return_indices: Literal[True],
        **options: Unpack[Options],
    ) -> tuple[ArrayT, ArrayT]: ...
    @overload
    def __call__(
        self, input: ArrayT, output_size: Size, return_indices: bool, **options: Unpack[Options]
    ) -> ArrayT | tuple[ArrayT, ArrayT]: ...


class AsyncAvgPool(Protocol):
    async def __call__(
        self, input: ArrayT, output_size: Size, **options: Unpack[Options]
    ) -> ArrayT: ...


class AsyncMaxPool(Protocol):
    async def __call__(
        self,
        input: Any,
        output_size: Size,
        return_indices: bool = False,
        **options: Unpack[Options],
    ) -> Any: ...


def sizes_for(output_size: Size, axes: int) -> list[int | None]:
    sizes = entries(output_size, "output_size", axes)
    if len(sizes) != axes:
        raise InvalidArgumentError(
            f"output_size is {output_size!r}, but a {axes}d pool takes an int or "
            f"a sequence of length {axes}"
        )
    return sizes


def _spec_for(reduction: Any, axes: int, size: Any, indices: Any, options: dict[str, Any]) -> Spec:
    for unknown in options.keys() - Options.__annotations__.keys():
        raise TypeError(f"adaptive_{reduction}_pool{axes}d() has no argument {unknown!r}")
    return Spec(reduction, sizes_for(size, axes), return_indices=indices, **options)


def pool(
    input: ArrayT,
    specs: Spec | Sequence[Spec],
    *,
    name: str | None = None,
    timeout: float | None = None,
) -> list[Result[ArrayT]]:
    """Returns one result per spec, and reads the input once. `name` is for a server's log alone."""
    if timeout is None and (usual := _local.engine.recall(_local.usual_job, input, (specs,))):
        return usual  # type: ignore[no-any-return]
    if is_dask(input):
        from adaptpool import _dask

        return _dask.pool(functools.partial(_local.pool, timeout=timeout), input, specs)
    return _local.pool(input, specs, timeout=timeout)


def _arrays(results: list[Result[Any]]) -> Any:
    """What PyTorch's function gives."""
    (result,) = results
    return result.output if result.indices is None else (result.output, result.indices)


def make(reduction: str, axes: int, is_method: bool = False) -> Any:
    """Makes `adaptive_{reduction}_pool{axes}d`, for the package or for a client."""

    def prepare(input: Any, *arguments: Any) -> Any:
        return _local.usual_job(input, _spec_for(reduction, axes, *arguments), result_type=None)

    def function(
        input: Any,
        output_size: Size,
        return_indices: bool = False,
        *,
        name: str | None = None,
        timeout: float | None = None,
        **options: Any,
    ) -> Any:
        arguments = output_size, return_indices, options
        usual = _local.engine.recall(prepare, input, arguments) if timeout is None else None
        if usual is not None:
            return usual
        return _arrays(pool(input, _spec_for(reduction, axes, *arguments), timeout=timeout))

    def method(
        self: Any, input: Any, output_size: Size, return_indices: bool = False, **options: Any
    ) -> Any:
        own = {key: options.pop(key, None) for key in ("name", "timeout")}
        spec = _spec_for(reduction, axes, output_size, return_indices, options)

        async def later() -> Any:
            return _arrays(await self.pool(input, spec, **own))

        is_async = inspect.iscoroutinefunction(self.pool)
        return later() if is_async else _arrays(self.pool(input, spec, **own))

    made = method if is_method else function
    # A function or a bound method is pickled by its name.
    made.__module__ = "adaptpool"
    made.__name__ = made.__qualname__ = f"adaptive_{reduction}_pool{axes}d"
    made.__doc__ = _DOC.format(name=made.__name__, axes=axes)
    return made


FUNCTIONS = {(kind, axes): make(kind, axes) for kind in ("max", "avg") for axes in (1, 2, 3)}
