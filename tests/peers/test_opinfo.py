"""The samples that PyTorch tests its own pools with, read from the installed package."""

import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db

import adaptpool
from adaptpool import Spec

NAMES = [
    f"{kind}{reduction}_pool{count}d"
    for kind in ("", "adaptive_")
    for reduction in ("max", "avg")
    for count in (1, 2, 3)
]
OPERATORS = {op.name.removeprefix("nn.functional."): op for op in op_db}

# A spec has no `divisor_override`. These samples, as (shape, kernel, divisor), are held to a sum
# that the caller divides.
INEXPRESSIBLE = {
    "avg_pool2d": [
        ((1, 3, 9, 9), 3, 2),
        ((1, 3, 9, 9), (4, 4), 2),
        ((1, 3, 9, 9), (6, 6), 2),
        ((2, 3, 9, 9), (3, 3), 2),
        ((1, 1, 4, 4), (2, 2), -2),
    ],
    "avg_pool3d": [
        ((1, 2, 4, 4, 4), 2, 2),
        ((1, 2, 5, 5, 5), (2, 3, 4), 2),
        ((1, 1, 7, 5, 7), (6, 3, 4), 2),
        ((1, 1, 4, 5, 4), (2, 2, 3), -2),
    ],
}
AVG_PARAMETERS = "kernel_size stride padding ceil_mode count_include_pad divisor_override"


def arguments_of(sample):
    """A fixed pool's, by name. Only avg's samples give any by position."""
    return dict(zip(AVG_PARAMETERS.split(), sample.args, strict=False)) | sample.kwargs


def pool(name, sample):
    if name.startswith("adaptive"):
        return getattr(adaptpool, name)(sample.input, *sample.args, **sample.kwargs)

    def per_axis(sizes):
        sizes = [sizes] if isinstance(sizes, int) else list(sizes or ())
        return sizes * int(name[-2]) if len(sizes) == 1 else sizes

    reduction, options = name[:3], arguments_of(sample)
    options["kernel"] = options.pop("kernel_size")
    for field in options.keys() & {"kernel", "stride", "padding", "dilation"}:
        options[field] = per_axis(options[field])
    counted, divisor = options.pop("count_include_pad", True), options.pop("divisor_override", None)
    if divisor:
        reduction = "sum"
    elif reduction == "avg":
        options["count_padding"] = counted
    (result,) = adaptpool.pool(sample.input, Spec(reduction, **options))
    output = result.output / divisor if divisor else result.output
    return output if result.indices is None else (output, result.indices)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        (name, dtype)
        for name in NAMES
        for dtype in sorted(OPERATORS[name].supported_dtypes("cpu"), key=str)
        # PyTorch truncates a mean of integers, where adaptpool gives a float.
        if "max" in name or dtype.is_floating_point
    ],
    ids=str,
)
def test_the_samples_give_pytorchs_results(name, dtype):
    operator = OPERATORS[name]
    samples = list(operator.sample_inputs("cpu", dtype))
    assert samples
    for sample in samples:
        if "max" in name:
            expected = operator(sample.input, *sample.args, **sample.kwargs)
            tolerance = {"rtol": 0, "atol": 0}
        else:
            # Some of PyTorch's 16-bit pools round after each addition.
            expected = operator(sample.input.double(), *sample.args, **sample.kwargs).to(dtype)
            tolerance = {}
        try:
            torch.testing.assert_close(pool(name, sample), expected, **tolerance)
        except AssertionError as error:
            raise AssertionError(sample.summary()) from error


@pytest.mark.parametrize("name", [name for name in NAMES if not name.startswith("adaptive")])
def test_only_the_listed_samples_cannot_be_expressed(name):
    found = []
    for sample in OPERATORS[name].sample_inputs("cpu", torch.float32):
        arguments = arguments_of(sample)
        if divisor := arguments.get("divisor_override"):
            found.append((sample.input.shape, arguments["kernel_size"], divisor))
    assert found == INEXPRESSIBLE.get(name, [])
