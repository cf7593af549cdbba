"""`pool`, and PyTorch's six functions, which are also the methods of both clients."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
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
    client: A `Client`, to pool on its server as its own method does.
    timeout: Seconds allowed for the call, in place of a client's own setting.
"""


class Options(TypedDict, total=False):
    """What the six functions take by name. All but the last three are fields of `Spec`."""

    axis: int | None
    channels_last: bool
    lengths: Any
    mask: Any
    ignore: float | None
    client: Any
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


def sizes_for(output_size: Size, axes: int) -> list[int | None]:
    sizes = entries(output_size, "output_size", axes)
    if len(sizes) != axes:
        raise InvalidArgumentError(
            f"output_size is {output_size!r}, but a {axes}d pool takes an int or "
            f"a sequence of length {axes}"
        )
    return sizes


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
        return pool_lazily(_local.pool, input, specs, timeout=timeout)
    return _local.pool(input, specs, timeout=timeout)


def pool_lazily(pooler: Any, input: Any, specs: Any, **options: Any) -> list[Result[Any]]:
    from adaptpool import _dask

    return _dask.pool(functools.partial(pooler, **options), input, specs)


def _arrays(results: list[Result[Any]]) -> Any:
    """What PyTorch's function gives."""
    (result,) = results
    return result.output if result.indices is None else (result.output, result.indices)


async def _awaited(call: Callable[[], Any]) -> Any:
    return _arrays(await call())


def _make(reduction: Any, axes: int) -> Any:
    """Makes `adaptive_{reduction}_pool{axes}d`."""

    def spec(size: Size, indices: bool, options: dict[str, Any]) -> Spec:
        for unknown in options.keys() - Options.__annotations__.keys():
            raise TypeError(f"{function.__name__}() has no argument {unknown!r}")
        return Spec(reduction, sizes_for(size, axes), return_indices=indices, **options)

    def prepare(input: Any, *arguments: Any) -> Any:
        return _local.usual_job(input, spec(*arguments), result_type=None)

    def function(
        input: Any,
        output_size: Size,
        return_indices: bool = False,
        *,
        client: Any = None,
        name: str | None = None,
        timeout: float | None = None,
        **options: Any,
    ) -> Any:
        arguments, is_usual = (output_size, return_indices, options), client is timeout is None
        if is_usual and (usual := _local.engine.recall(prepare, input, arguments)) is not None:
            return usual
        pooler = client.pool if client else pool
        call = functools.partial(pooler, input, spec(*arguments), name=name, timeout=timeout)
        return _awaited(call) if inspect.iscoroutinefunction(pooler) else _arrays(call())

    function.__module__ = "adaptpool"  # It is pickled by its name.
    function.__name__ = function.__qualname__ = f"adaptive_{reduction}_pool{axes}d"
    function.__doc__ = _DOC.format(name=function.__name__, axes=axes)
    return function


FUNCTIONS = {(kind, axes): _make(kind, axes) for kind in ("max", "avg") for axes in (1, 2, 3)}
