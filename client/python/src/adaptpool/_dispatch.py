"""Where a call runs: natively, afresh in this process, lazily on Dask, or on a client's server."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

from adaptpool import _local
from adaptpool._arrays import is_dask
from adaptpool._errors import InvalidArgumentError
from adaptpool._request import ArrayT, Metadata, Result
from adaptpool._spec import Spec, dtype_name

_P = ParamSpec("_P")

_SHARED_DOC = """{}

The input is a CPU array of any library and dtype. A Dask array gives a lazy one, except on an
`AsyncClient`. `client` pools on a server, which may read a `File` as the input. `name` is a label
for its log, `metadata` has headers for it, and `timeout` is the seconds allowed for the call.
`Spec` describes the other arguments.
"""


def pool(
    input: ArrayT,
    specs: Spec | Sequence[Spec],
    *,
    name: str | None = None,
    timeout: float | None = None,
    metadata: Metadata | None = None,
) -> list[Result[ArrayT]]:
    """Returns a list with one `Result` for each `Spec`, and reads the input once.

    The input is a CPU array of any library and dtype. A Dask array gives lazy results. `timeout` is
    the seconds allowed for the call. `name` and `metadata` have an effect only in `Client.pool`.
    """
    if timeout is None and (usual := _local.engine.recall(_local.usual_job, input, (specs,))):
        return usual  # type: ignore[no-any-return]
    if is_dask(input):
        return pool_lazily(_local.pool, input, specs, timeout=timeout)
    return _local.pool(input, specs, timeout=timeout)


def pool_lazily(pooler: Any, input: Any, specs: Any, **options: Any) -> list[Result[Any]]:
    from adaptpool import _dask

    return _dask.pool(functools.partial(pooler, **options), input, specs)


def pool_of(client: Any) -> Any:
    """The client's `pool`, or without a client the package's."""
    if client is not None and not hasattr(client, "pool"):
        raise InvalidArgumentError(f"client is {client!r}, but must be an adaptpool.Client")
    return pool if client is None else client.pool


def pool_in_turn(
    input: Any, turns: list[list[Spec]], finish: Callable[..., Any], client: Any, **options: Any
) -> Any:
    """Pools the input by the first specs, their last output by the next, and so on.

    Returns what `finish` makes of all the results, or for an `AsyncClient` a coroutine of that.
    """
    pooler, results = pool_of(client), list[Result[Any]]()

    def call(specs: list[Spec]) -> Any:
        return pooler(results[-1].output if results else input, specs, **options)

    async def later() -> Any:
        for specs in turns:
            results.extend(await call(specs))
        return finish(*results)

    if client and inspect.iscoroutinefunction(pooler):
        return later()
    for specs in turns:
        results.extend(call(specs))
    return finish(*results)


def _arrays(result: Result[Any]) -> Any:
    """What PyTorch's function gives: the output, or a tuple if more was asked for."""
    arrays = tuple(a for a in (result.output, result.indices, result.counts) if a is not None)
    return arrays if len(arrays) > 1 else result.output


def as_function(
    make_spec: Callable[_P, Spec], own_name: str, options: Any, doc: str | None
) -> Callable[_P, Any]:
    """The package's function that pools its first argument by the spec made of all of them.

    `options` is the TypedDict of what `make_spec` takes as its last parameter.
    """
    *own, _ = inspect.signature(make_spec).parameters.values()
    keyword = functools.partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
    shared = [keyword(key, default=getattr(Spec, key, None)) for key in options.__annotations__]
    signature = inspect.Signature([*own, *shared])

    def spec(input: Any, given: Any, named: Any) -> Spec:
        for unknown in named.keys() - signature.parameters.keys():
            raise TypeError(f"{own_name}() has no argument {unknown!r}")
        if named.get("output_dtype") is not None:  # A job is kept only for plain values.
            named = named | {"output_dtype": dtype_name(named["output_dtype"], "output_dtype")}
        return make_spec(input, *given, **named)

    def prepare(input: Any, given: Any, named: Any) -> Any:
        return _local.usual_job(input, spec(input, given, named), result_type=None)

    def function(
        input: Any,
        *given: Any,
        client: Any = None,
        name: str | None = None,
        timeout: float | None = None,
        metadata: Metadata | None = None,
        **named: Any,
    ) -> Any:
        is_usual = client is None and timeout is None
        if is_usual and (usual := _local.engine.recall(prepare, input, (given, named))) is not None:
            return usual
        turns = [[spec(input, given, named)]]
        return pool_in_turn(
            input, turns, _arrays, client, name=name, timeout=timeout, metadata=metadata
        )

    function.__module__ = "adaptpool"  # It is pickled by its name.
    function.__name__ = function.__qualname__ = own_name
    function.__doc__, vars(function)["__signature__"] = _SHARED_DOC.format(doc), signature
    return function  # type: ignore[return-value]
