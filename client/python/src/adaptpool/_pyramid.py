"""Ever coarser copies of an image or a volume."""

from collections.abc import Sequence
from typing import Any

from adaptpool._arrays import Array, is_dask
from adaptpool._dispatch import pool_in_turn
from adaptpool._errors import InvalidArgumentError
from adaptpool._request import ArrayT, File, Metadata, Result
from adaptpool._spec import Reduction, Spec, choice, dtype_name, entries

# Stands for the lengths of a `File`, which only the server knows.
_LONGEST_AXIS = 2**40


def pyramid(
    input: ArrayT,
    reduction: Reduction,
    factors: Sequence[int],
    levels: int,
    *,
    ignore: float | None = None,
    output_dtype: Any = None,
    client: Any = None,
    name: str | None = None,
    timeout: float | None = None,
    metadata: Metadata | None = None,
) -> list[ArrayT]:
    """Returns `levels` arrays, each `factors` times smaller than the last. `input` is read once.

    Level n of an avg, sum, max or min is one pool of the input in blocks of `factors**n`, so a mean
    is rounded once. A level of a mode or median is made from the level before. A block at an edge
    may be short. A Dask array gives lazy levels, with even chunks as large as its own.

    Args:
        factors: One for each axis. Those above 1 lie within three neighbouring axes.
        ignore: A number, or NaN: cells equal to it are left out.
        output_dtype: For avg and sum, as in `Spec`. By default only a sum changes the dtype.
            An avg of a `File` must name one.
        client: A `Client`, to pool on its server.
        name: A label for a server's log.
        timeout: Seconds allowed for each pool.
        metadata: Headers for a server.
    """
    sizes: list[Any] = entries(factors, "factors")
    source: Any = input if is_dask(input) or isinstance(input, File) else Array(input, "input")
    shape = [_LONGEST_AXIS] * len(sizes) if isinstance(input, File) else source.shape
    axes = [axis for axis, size in enumerate(sizes) if size != 1]

    def check_factors(rank: int) -> None:
        if len(sizes) != rank or not all(sizes) or not axes or axes[-1] - axes[0] > 2:
            raise InvalidArgumentError(
                f"factors is {factors!r}, but the input needs one of at least 1 for each of its "
                f"{rank} axes, of which 1 to 3 neighbours are above 1"
            )

    check_factors(len(shape))
    if not (hasattr(levels, "__index__") and 1 <= levels <= 64):
        raise InvalidArgumentError(f"levels is {levels!r}, but must be an int from 1 to 64")
    if choice(Reduction, reduction, "reduction") == "avg" and output_dtype is None:
        if isinstance(input, File):
            raise InvalidArgumentError(
                "output_dtype is not set, but a File's own is not known here"
            )
        output_dtype = dtype_name(source.dtype, "input's dtype")
    pooled = list(zip(sizes, shape, strict=True))[axes[0] : axes[-1] + 1]

    def spec(level: int) -> Spec:
        kernel = [min(size**level, max(length, 1)) for size, length in pooled]
        fields = {"ignore": ignore, "output_dtype": output_dtype}
        return Spec(reduction, kernel=kernel, axis=axes[0] - len(sizes), ceil_mode=True, **fields)

    def finish(*results: Result[Any]) -> list[Any]:
        outputs = [result.output for result in results]
        check_factors(len(outputs[0].shape))  # Only now is a `File`'s rank known.
        return [own.rechunk(source.chunksize) if is_dask(own) else own for own in outputs]

    is_chained = reduction in ("mode", "median")
    turns = [[spec(1)]] * levels if is_chained else [[spec(n + 1) for n in range(levels)]]
    return pool_in_turn(input, turns, finish, client, name=name, timeout=timeout, metadata=metadata)  # type: ignore[no-any-return]
