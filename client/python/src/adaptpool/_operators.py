"""PyTorch's six adaptive pooling functions, as methods of either client."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, Protocol, TypedDict, overload

from adaptpool._errors import InvalidArgumentError
from adaptpool._request import ArrayT, Request
from adaptpool._spec import Size, Spec, entries

if TYPE_CHECKING:
    from typing_extensions import Unpack

_DOC = """As `torch.nn.functional.{name}`, for a NumPy array or a CPU tensor of any dtype.

Args:
    output_size: One size for each of the {axes} pooled axes, or one for all. None keeps an axis.
    name: A label for the server's log.
    axis: The first pooled axis. By default the last axes are pooled.
    channels_last: Pool the axes before the last one.
    lengths: For each item of a padded batch, the valid length of the first pooled axis.
    timeout: Seconds, in place of the client's.
"""


class Options(TypedDict, total=False):
    name: str | None
    axis: int | None
    channels_last: bool
    lengths: Any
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


def method(reduction: Literal["max", "avg"], axes: int) -> Any:
    """Makes a client's `adaptive_{reduction}_pool{axes}d`."""

    def pool(
        self: Any,
        input: Any,
        output_size: Size,
        return_indices: bool = False,
        *,
        name: str | None = None,
        axis: int | None = None,
        channels_last: bool = False,
        lengths: Any = None,
        timeout: float | None = None,
    ) -> Any:
        spec = Spec(
            reduction,
            sizes_for(output_size, axes),
            axis=axis,
            channels_last=channels_last,
            return_indices=return_indices,
            lengths=lengths,
        )

        def steps() -> Any:
            (result,) = yield from self._call(timeout).pool(Request(input, spec, name))
            return (result.output, result.indices) if return_indices else result.output

        return self._run(steps())

    # A bound method is pickled by its name.
    pool.__name__ = pool.__qualname__ = f"adaptive_{reduction}_pool{axes}d"
    pool.__doc__ = _DOC.format(name=pool.__name__, axes=axes)
    return pool
