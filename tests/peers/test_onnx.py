"""ONNX's node tests of its pools, read from the installed package."""

import importlib
import math

import numpy as np
import onnxruntime
import pytest
from onnx.backend.test.case import node
from onnx.helper import get_node_attr_value

import adaptpool
from adaptpool import InvalidArgumentError, Spec

REDUCTIONS = {
    "AveragePool": "avg",
    "GlobalAveragePool": "avg",
    "GlobalMaxPool": "max",
    "MaxPool": "max",
}

UNEVEN, TOO_WIDE = "uneven padding", "padding of more than half the kernel"
INEXPRESSIBLE = {
    "test_averagepool_1d_dilations_same_lower": UNEVEN,
    "test_averagepool_1d_dilations_same_upper": UNEVEN,
    "test_averagepool_2d_same_lower": UNEVEN,
    "test_averagepool_2d_same_upper": UNEVEN,
    "test_maxpool_2d_same_lower": UNEVEN,
    "test_maxpool_2d_same_upper": UNEVEN,
    "test_averagepool_2d_pads": TOO_WIDE,
    "test_averagepool_2d_pads_count_include_pad": TOO_WIDE,
    "test_maxpool_2d_pads": TOO_WIDE,
}

# This one's divisor also counts the cells that ceil_mode adds past the padding. PyTorch's and ONNX
# Runtime's do not, so it is held to ONNX Runtime's result.
COUNTS_OVERHANG = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


@pytest.fixture(scope="module")
def cases():
    """Importing an operator's module computes its cases. The public loader imports them all."""
    for operator in REDUCTIONS:
        importlib.import_module(f"{node.__name__}.{operator.lower()}")
    return {case.name: case for case in node._NodeTestCases}


def padding_of(attributes, lengths):
    """The cells before each axis, and those after."""
    if not attributes.get("auto_pad", b"").startswith(b"SAME"):
        return np.split(np.array(attributes.get("pads", [0, 0] * len(lengths))), 2)
    stride = np.array(attributes.get("strides", 1))
    span = (np.array(attributes["kernel_shape"]) - 1) * attributes.get("dilations", 1) + 1
    total = np.maximum((np.array(lengths) - 1) // stride * stride + span - lengths, 0)
    halves = [total // 2, total - total // 2]
    return halves if attributes["auto_pad"] == b"SAME_UPPER" else halves[::-1]


def run(operator, x):
    """The node's outputs, or why no spec gives them."""
    reduction, lengths = REDUCTIONS[operator.op_type], x.shape[2:]
    if operator.op_type.startswith("Global"):
        return [adaptpool.pool(x, Spec(reduction, [1] * len(lengths)))[0].output]

    attributes = {a.name: get_node_attr_value(operator, a.name) for a in operator.attribute}
    before, after = padding_of(attributes, lengths)
    if any(before != after):
        return UNEVEN
    spec = Spec(
        reduction,
        kernel=attributes["kernel_shape"],
        stride=attributes.get("strides", 1),
        padding=before,
        dilation=attributes.get("dilations", 1),
        ceil_mode=attributes.get("ceil_mode", False),
        count_padding=attributes.get("count_include_pad", False),
        return_indices=len(operator.output) == 2,
    )
    try:
        (result,) = adaptpool.pool(x, spec)
    except InvalidArgumentError as error:
        if "half of the kernel" in str(error):
            return TOO_WIDE
        raise
    if result.indices is None:
        return [result.output]

    # ONNX counts from the start of the tensor, and on request in column-major order.
    order = "F" if attributes.get("storage_order") else "C"
    in_plane = np.ravel_multi_index(np.unravel_index(result.indices, lengths), lengths, order=order)
    planes = np.arange(math.prod(x.shape[:2])).reshape(*x.shape[:2], *[1] * len(lengths))
    return [result.output, planes * math.prod(lengths) + in_plane]


@pytest.mark.parametrize("op_type", REDUCTIONS)
def test_the_node_tests_pass_but_for_those_listed(cases, op_type):
    names = [name for name, case in cases.items() if case.model.graph.node[0].op_type == op_type]
    assert set(names) - INEXPRESSIBLE.keys()
    for name in names:
        case = cases[name]
        for (x,), expected in case.data_sets:
            actual = run(case.model.graph.node[0], x)
            assert (actual if isinstance(actual, str) else None) == INEXPRESSIBLE.get(name), name
            if name in INEXPRESSIBLE or name == COUNTS_OVERHANG:
                continue
            tolerance = (case.rtol, case.atol) if REDUCTIONS[op_type] == "avg" else (0, 0)
            for ours, theirs in zip(actual, expected, strict=True):
                np.testing.assert_allclose(ours, theirs, *tolerance, err_msg=name, strict=True)


def test_the_case_that_counts_the_overhang_differs_from_onnx_runtime_too(cases):
    case = cases[COUNTS_OVERHANG]
    (((x,), (expected,)),) = case.data_sets
    (runtime,) = onnxruntime.InferenceSession(case.model.SerializeToString()).run(None, {"x": x})
    (ours,) = run(case.model.graph.node[0], x)
    np.testing.assert_allclose(ours, runtime, rtol=0, atol=1e-6, strict=True)
    assert not np.allclose(ours, expected, case.rtol, case.atol)


def test_each_listed_case_exists(cases):
    assert INEXPRESSIBLE.keys() <= cases.keys()
