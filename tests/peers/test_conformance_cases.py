"""The conformance cases expect what PyTorch and torchvision compute in float64."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision  # noqa: F401  (It registers roi_pool.)

from tests.conformance import cases


def pool_last_axes(x, spec, axes):
    """Gives (output, indices or None) for `x` of shape [planes, 1, pooled...]."""
    if spec["reduction"] == "min":
        output, indices = pool_last_axes(-x, spec | {"reduction": "max"}, axes)
        return -output, indices
    if spec["reduction"] == "sum":
        # The cases sum windows of one size.
        means, _ = pool_last_axes(x, spec | {"reduction": "avg"}, axes)
        return means * (x.numel() / means.numel()), None
    function = f"{spec['reduction']}_pool{axes}d"
    if "kernel" in spec:
        window = spec["kernel"], spec.get("stride", spec["kernel"]), spec.get("padding", 0)
        options = {name: spec[name] for name in ("ceil_mode", "dilation") if name in spec}
        if spec["reduction"] == "avg":
            options["count_include_pad"] = spec.get("count_padding", False)
    else:
        function, window, options = f"adaptive_{function}", [spec["output_size"]], {}
    if spec["reduction"] == "avg":
        return getattr(F, function)(x, *window, **options), None
    return getattr(F, function)(x, *window, **options, return_indices=True)


def pool(x, spec):
    if "regions" in spec:
        boxes = torch.tensor(spec["regions"], dtype=x.dtype)
        scale = spec.get("spatial_scale", 1)
        return torch.ops.torchvision.roi_pool(x, boxes, scale, *spec["output_size"])
    if "lengths" in spec:
        whole = {key: value for key, value in spec.items() if key != "lengths"}
        items = [pool(item[..., :n], whole) for item, n in zip(x, spec["lengths"], strict=True)]
        return [None if p[0] is None else torch.stack(p) for p in zip(*items, strict=True)]
    axes = len(spec.get("output_size") or spec["kernel"])
    first = spec.get("axis", -axes) % x.ndim
    pooled, last = tuple(range(first, first + axes)), tuple(range(-axes, 0))
    x = x.movedim(pooled, last)
    return [
        None if y is None else y.reshape(*x.shape[:-axes], *y.shape[2:]).movedim(last, pooled)
        for y in pool_last_axes(x.reshape(-1, 1, *x.shape[-axes:]), spec, axes)
    ]


def pytorch_can_pool(case):
    is_ours_alone = any(
        spec.keys() & {"mask", "ignore", "min_count", "spans", "output_dtype", "windows", "weights"}
        or spec["reduction"] in ("mode", "median")
        or 0 in spec.get("lengths", [])
        for spec in case["specs"]
    )
    has_output = "results" in case and 0 not in case["results"][0]["output"]["shape"]
    return has_output and not is_ours_alone


@pytest.mark.parametrize(
    "case", list(filter(pytorch_can_pool, cases.POOL)), ids=lambda case: case["name"]
)
def test_the_expected_values_are_pytorchs(case):
    x = torch.from_numpy(cases.array(case["input"]).astype(np.float64))
    for spec, expected in zip(case["specs"], case["results"], strict=True):
        output, indices = pool(x, spec)
        ours = cases.array(expected["output"]).astype(np.float64)
        assert ours.shape == output.shape
        np.testing.assert_allclose(ours, output, rtol=0, atol=case.get("tolerance", 0))
        # In float64, neighbouring 64-bit integers tie.
        if "indices" in expected and not case["input"]["dtype"].endswith("int64"):
            np.testing.assert_array_equal(cases.array(expected["indices"]), indices)
