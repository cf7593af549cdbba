"""How adaptpool and each peer do a workload, and the checks of their results.

A contender takes a workload and a number of threads. It gives None if it has no pool with the same
windows, and otherwise a function that turns an input into the call to time.
"""

import os
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch.nn import functional

import adaptpool
from tests.bench.torch_pooling import pooling_call, to_torch
from tests.bench.workloads import Workload

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

Call = Callable[[], object]
Bind = Callable[[torch.Tensor], Call]


def random_input(work: Workload) -> torch.Tensor:
    """In PyTorch's own memory, as a user of it would have the tensor."""
    return to_torch(work.random_input()).clone()


def channels_first(work: Workload, x: torch.Tensor) -> torch.Tensor:
    return x.movedim(-1, 1) if work.channels_last else x


def ours(work: Workload, x: torch.Tensor) -> Call:
    """The call that a user of PyTorch would make: channels come first, whatever the strides."""
    function = getattr(adaptpool, f"adaptive_{work.op}_pool{len(work.size)}d")
    return partial(function, channels_first(work, x), work.output_size, work.indices)


def pytorch(work: Workload, x: torch.Tensor, **options: object) -> Callable[[], torch.Tensor]:
    return pooling_call(x, work.op, work.output_size, work.indices, work.channels_last, **options)


def pytorch_reduction(work: Workload, _threads: int) -> Bind | None:
    """`mean`, `amax` or `max`, where each axis is pooled to 1 or kept."""
    sizes = work.output_size
    if any(size not in (1, length) for size, length in zip(sizes, work.lengths, strict=True)):
        return None
    axes = [work.axis + i for i, size in enumerate(sizes) if size == 1]
    if work.indices:
        return (lambda x: partial(x.max, axes[0])) if len(sizes) == 1 else None
    return lambda x: partial(x.mean if work.op == "avg" else x.amax, axes)


def _fixed_pool(lengths: tuple[int, ...], sizes: tuple[int, ...]) -> list[tuple[int, ...]] | None:
    """The kernel, stride and padding that give the same windows, if there are such."""
    pools = [axis.fixed for axis in adaptpool.explain(lengths, sizes)]
    if None in pools:
        return None
    return list(zip(*((pool.kernel, pool.stride, pool.padding) for pool in pools), strict=True))


def _fixed_operator(op: str, sizes: tuple[int, ...], lengths: tuple[int, ...]) -> Callable:
    kernel, stride, padding = _fixed_pool(lengths, sizes)
    options = {"count_include_pad": False} if op == "avg" and any(padding) else {}
    operator = getattr(functional, f"{op}_pool{len(sizes)}d")
    return partial(operator, kernel_size=kernel, stride=stride, padding=padding, **options)


def pytorch_fixed(work: Workload, _threads: int) -> Bind | None:
    no_operator = work.op == "avg" and len(work.size) == 3 and "float16" in work.dtype
    if no_operator or not _fixed_pool(work.lengths, work.output_size):
        return None
    return partial(pytorch, work, make_operator=_fixed_operator)


def onednn(work: Workload, _threads: int) -> Bind | None:
    """The input is converted before the clock starts, and the output stays in oneDNN's form."""
    has_dtype = {"float32": True, "bfloat16": torch.ops.mkldnn._is_mkldnn_bf16_supported()}
    if work.indices or not has_dtype.get(work.dtype):
        return None
    if not _fixed_pool(work.lengths, work.output_size):
        return None
    plane = (1,) * (len(work.size) == 1)
    operator = _fixed_operator(work.op, plane + work.output_size, plane + work.lengths)

    def bind(x: torch.Tensor) -> Call:
        view = channels_first(work, x)
        return partial(operator, (view.unsqueeze(2) if plane else view).to_mkldnn())

    return bind


def onnx_runtime(work: Workload, threads: int) -> Bind | None:
    """A global or fixed pool, where it is implemented."""
    import onnxruntime
    from onnx import helper

    fixed = _fixed_pool(work.lengths, work.output_size)
    if not fixed or not work.dtype.startswith("float"):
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
        kernel, stride, padding = fixed
        window = {"kernel_shape": kernel, "strides": stride, "pads": padding * 2}
        nodes = [helper.make_node(f"{kind}Pool", ["t" if work.channels_last else "x"], outputs)]
        nodes[0].attribute.extend(helper.make_attribute(*item) for item in window.items())
        if work.channels_last:
            nodes.insert(0, helper.make_node("Transpose", ["x"], ["t"], perm=_first_order(work)))

    element = helper.np_dtype_to_tensor_dtype(np.dtype(work.dtype))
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
    return lambda x: partial(session.run, None, {"x": x.numpy()})


def _first_order(work: Workload) -> list[int]:
    """The axes of a channels-last input, with the channels put first."""
    last = len(work.shape) - 1
    return [0, last, *range(1, last)]


def openvino(work: Workload, threads: int) -> Bind | None:
    """Its adaptive pools, in place. They compute in float32, which does not serve float64."""
    import openvino as ov
    from openvino import opset8

    if work.dtype == "float64":
        return None
    element = ov.Type.bf16 if work.dtype == "bfloat16" else ov.Type(np.dtype(work.dtype))
    node = parameter = opset8.parameter(work.shape, element)
    if "int" in work.dtype:
        node = opset8.convert(node, ov.Type.f32)
    if work.channels_last:
        node = opset8.transpose(node, _first_order(work))
    size = np.array(work.output_size)
    if work.op == "avg":
        pool = opset8.adaptive_avg_pool(node, size)
    else:
        pool = opset8.adaptive_max_pool(node, size, "i32")  # Its CPU plugin has no int64.
    outputs = pool.outputs()[: 1 + work.indices]
    if work.channels_last:
        outputs = [opset8.transpose(y, np.argsort(_first_order(work))).output(0) for y in outputs]
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "bf16" if work.dtype == "bfloat16" else "f32",
        "ENABLE_CPU_PINNING": False,
    }
    model = ov.Core().compile_model(ov.Model(outputs, [parameter]), "CPU", settings)
    request = model.create_infer_request()

    def infer(tensor: ov.Tensor) -> object:
        y = request.infer(tensor, share_outputs=True)[0]
        y = y.view("bfloat16") if work.dtype == "bfloat16" else y
        return np.moveaxis(y, -1, 1) if work.channels_last else y

    return lambda x: partial(infer, ov.Tensor(x.view(torch.uint8).numpy(), work.shape, element))


PEERS: dict[str, Callable[[Workload, int], Bind | None]] = {
    "PyTorch": lambda work, _threads: partial(pytorch, work),
    "PyTorch reduction": pytorch_reduction,
    "PyTorch fixed": pytorch_fixed,
    "oneDNN": onednn,
    "ONNX Runtime": onnx_runtime,
    "OpenVINO": openvino,
}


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


def as_list(results: object) -> list:
    return list(results) if isinstance(results, tuple | list) else [results]


def check(work: Workload, x: torch.Tensor) -> list[torch.Tensor]:
    """Returns adaptpool's results, having compared them with PyTorch's in float64."""
    wide = x.double()
    results, exact = as_list(ours(work, x)()), as_list(pytorch(work, wide)())
    for actual, expected in zip(results, exact, strict=True):
        if work.op == "max":
            check_equal(actual, expected.view_as(actual), work.name)
        else:
            magnitude = pytorch(work, wide.abs_())().view_as(actual)
            check_mean(actual, expected.view_as(actual), magnitude, work.name)
    return results


def check_peer(call: Call, output: torch.Tensor, name: str) -> None:
    """Holds a peer's values to adaptpool's, give or take its rounding."""
    values = as_list(call())[0]
    values = to_torch(values) if isinstance(values, np.ndarray) else values.to_dense()
    tolerance = 2e-2 if output.element_size() == 2 and output.is_floating_point() else 1e-3
    if not torch.allclose(values.double().flatten(), output.double().flatten(), rtol=tolerance):
        raise AssertionError(f"{name}: the windows differ")
