"""How each peer does a workload, and the check of the engine's result."""

import functools
from collections.abc import Callable

import torch

from tests.bench.engine_calls import Engine, Spec
from tests.bench.torch_pooling import pooling_call, to_torch
from tests.bench.workloads import Workload

Call = Callable[[], object]


def random_input(work: Workload) -> torch.Tensor:
    """In PyTorch's own memory, as a user of it would have the tensor."""
    return to_torch(work.random_input()).clone()


def engine_for(work: Workload, x: torch.Tensor, threads: int) -> Engine:
    return Engine(x, [Spec(work.op, work.output_size, work.axis, work.indices)], threads)


def pytorch(work: Workload, x: torch.Tensor) -> Callable[[], torch.Tensor]:
    return pooling_call(x, work.op, work.output_size, work.indices, work.channels_last)


def pytorch_reduction(work: Workload, x: torch.Tensor) -> Call | None:
    """`mean`, `amax` or `max`, where each axis is pooled to 1 or kept."""
    if any(
        size not in (1, length) for size, length in zip(work.output_size, work.lengths, strict=True)
    ):
        return None
    axes = [work.axis + i for i, size in enumerate(work.output_size) if size == 1]
    if work.indices:
        return functools.partial(x.max, axes[0]) if len(work.output_size) == 1 else None
    return functools.partial(x.mean if work.op == "avg" else x.amax, axes)


def _fixed_pool(length: int, size: int) -> tuple[int, int, int] | None:
    whole, rest = divmod(length, size)
    if whole > 0 and rest <= 1:
        return whole + rest, whole, 0
    return (whole + 2, whole + 1, 1) if rest == size - 1 else None


def onnx_runtime(work: Workload, x: torch.Tensor, threads: int) -> Call | None:
    """A global or fixed pool with the same windows, where there is one and it is implemented."""
    import onnxruntime
    from onnx import helper

    pools = [pool for pool in map(_fixed_pool, work.lengths, work.output_size) if pool]
    if len(pools) < len(work.output_size) or x.dtype not in (
        torch.float32,
        torch.float64,
        torch.float16,
    ):
        return None
    outputs = ["y", "i"] if work.indices else ["y"]
    kind = "Average" if work.op == "avg" else "Max"
    is_global = set(work.output_size) == {1} and not work.indices
    if is_global and work.channels_last:
        axes = list(range(work.axis, work.axis + len(work.output_size)))
        reduce = "ReduceMean" if work.op == "avg" else "ReduceMax"
        nodes = [helper.make_node(reduce, ["x"], outputs, axes=axes)]
    elif is_global:
        nodes = [helper.make_node(f"Global{kind}Pool", ["x"], outputs)]
    else:
        kernel, stride, padding = zip(*pools, strict=True)
        order = [0, x.dim() - 1, *range(1, x.dim() - 1)] if work.channels_last else range(x.dim())
        window = {"kernel_shape": kernel, "strides": stride, "pads": padding * 2}
        nodes = [helper.make_node(f"{kind}Pool", ["t" if work.channels_last else "x"], outputs)]
        nodes[0].attribute.extend(helper.make_attribute(*item) for item in window.items())
        if work.channels_last:
            nodes.insert(0, helper.make_node("Transpose", ["x"], ["t"], perm=list(order)))

    feed = {"x": x.numpy()}
    element = helper.np_dtype_to_tensor_dtype(feed["x"].dtype)
    graph = helper.make_graph(
        nodes,
        work.name,
        [helper.make_tensor_value_info("x", element, work.shape)],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Its threads would otherwise go on spinning through the next contender's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented:
        return None
    return functools.partial(session.run, None, feed)


def check_mean(
    actual: torch.Tensor, exact: torch.Tensor, magnitude: torch.Tensor, name: str
) -> None:
    """Holds means to the bound of docs/results.md. `magnitude` is the mean of absolute values."""
    limits = torch.finfo(actual.dtype)
    bound = 32 * min(limits.eps, 2.0**-23) * magnitude + limits.smallest_normal * limits.eps
    if actual.element_size() == 2:
        bound += exact.abs() * limits.eps / 2
    if not ((actual.double() - exact).abs() <= bound).all():
        raise AssertionError(f"{name}: a mean is outside the bound")


def check_equal(actual: torch.Tensor, exact: torch.Tensor, name: str) -> None:
    if not torch.equal(actual.to(exact.dtype), exact):
        raise AssertionError(f"{name}: the result differs from float64's")


def check(work: Workload, x: torch.Tensor, engine: Engine) -> None:
    """Compares the engine's result with PyTorch's in float64."""
    shape = list(work.shape)
    shape[work.axis : work.axis + len(work.output_size)] = work.output_size

    def stored(y: torch.Tensor) -> torch.Tensor:
        return (y.movedim(1, -1) if work.channels_last else y).reshape(shape)

    wide = x.double()
    exact = pytorch(work, wide)()
    if work.op == "avg":
        actual = engine.result(shape, x.dtype if x.is_floating_point() else torch.float32)
        check_mean(actual, stored(exact), stored(pytorch(work, wide.abs_())()), work.name)
        return
    check_equal(
        engine.result(shape, x.dtype), stored(exact[0] if work.indices else exact), work.name
    )
    if work.indices:
        check_equal(engine.result(shape, torch.int64, indices=True), stored(exact[1]), work.name)
