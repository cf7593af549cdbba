"""One exported file, run at sizes that the export never saw."""

import copy
import io
import os

import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import adaptpool.torch as apt
from tests.client.languages.manuals import blocks

pytestmark = pytest.mark.filterwarnings("ignore")


def export(model, shape, dynamic_axes=0):
    dynamic = {len(shape) - 1 - i: torch.export.Dim.DYNAMIC for i in range(dynamic_axes)}
    example = (torch.randn(shape),)
    program = torch.onnx.export(model.eval(), example, dynamic_shapes=[dynamic], verbose=False)
    assert {node.domain for node in program.model_proto.graph.node} == {""}
    return program.model_proto


def runner(proto):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    name = proto.graph.input[0].name
    return lambda x: [torch.from_numpy(y) for y in session.run(None, {name: x.numpy()})]


def as_list(result):
    return list(result) if isinstance(result, tuple) else [result]


def awkward(shape):
    """Full of ties, with NaN and both infinities."""
    x = torch.randint(-3, 3, shape).float()
    x[:, 0].view(-1)[::11] = torch.nan
    x[:, 1] = -torch.inf
    x[:, 2].view(-1)[::13] = torch.inf
    return x


@pytest.mark.parametrize("head", [nn.AdaptiveMaxPool2d, nn.AdaptiveAvgPool2d])
def test_a_model_with_an_adaptive_head_is_right_at_every_size(head):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), head(7), nn.Flatten(), nn.Linear(196, 5))
    proto = export(apt.convert(copy.deepcopy(model)), (1, 3, 14, 14), 2)
    run = runner(proto)
    for size in range(1, 65):
        for x in (torch.randn(1, 3, size, size), torch.randn(1, 3, size, 65 - size)):
            assert_close(run(x)[0], model(x))

    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    import openvino

    core = openvino.Core()
    exact = {"INFERENCE_PRECISION_HINT": "f32"}
    compiled = core.compile_model(core.read_model(proto.SerializeToString()), "CPU", exact)
    for size in (1, 5, 15, 28, 61):
        x = torch.randn(1, 3, size, size + 1)
        assert_close(torch.from_numpy(compiled(x.numpy())[0]), model(x))


@pytest.mark.parametrize(
    "layer",
    [
        nn.AdaptiveAvgPool1d(4),
        nn.AdaptiveAvgPool2d((None, 5)),
        nn.AdaptiveAvgPool3d((2, 7, 3)),
        nn.AdaptiveMaxPool1d(4),
        nn.AdaptiveMaxPool1d(1, return_indices=True),
        nn.AdaptiveMaxPool2d((5, None), return_indices=True),
        nn.AdaptiveMaxPool3d((2, 7, 3), return_indices=True),
    ],
    ids=str,
)
def test_ties_nan_and_inf_are_right_at_every_size(layer):
    torch.manual_seed(0)
    axes = int(type(layer).__name__[-2])
    run = runner(export(apt.convert(copy.deepcopy(layer)), (1, 4, *(8, 9, 10)[:axes]), axes))
    for _ in range(30):
        x = awkward((1, 4, *torch.randint(1, 20, (axes,)).tolist()))
        assert_close(run(x), as_list(layer(x)), equal_nan=True)


def test_override_exports_functional_calls():
    class Pyramid(nn.Module):
        def forward(self, x):
            levels = [F.adaptive_max_pool2d(x, n) for n in (2, 3)]
            levels += [F.interpolate(x, 3, mode="area"), F.interpolate(x, None, 0.5, "area")]
            return torch.cat([level.flatten(1) for level in levels], 1)

    with apt.override():
        run = runner(export(Pyramid(), (1, 2, 6, 6), 2))
    x = torch.randn(1, 2, 13, 7)
    assert_close(run(x)[0], Pyramid()(x))


def test_the_graph_does_not_grow_with_the_windows():
    few, many = (export(apt.AdaptiveMaxPool1d(size), (1, 2, 50), 1) for size in (3, 300))
    assert len(few.graph.node) == len(many.graph.node)


@pytest.mark.parametrize(
    ("name", "size", "dynamic_axes", "node"),
    [
        ("AdaptiveAvgPool2d", 1, 2, "ReduceMean"),
        ("AdaptiveMaxPool2d", 1, 2, "ReduceMax"),
        ("AdaptiveAvgPool2d", (3, 4), 0, "AveragePool"),
        ("AdaptiveMaxPool2d", (3, None), 0, "MaxPool"),
    ],
)
def test_a_global_or_fixed_pool_is_one_node(name, size, dynamic_axes, node):
    x = torch.randn(1, 2, 5, 9)
    proto = export(getattr(apt, name)(size), x.shape, dynamic_axes)
    assert [each.op_type for each in proto.graph.node] == [node]
    assert_close(runner(proto)(x)[0], getattr(nn, name)(size)(x))


def test_the_torchscript_exporter_is_right_too():
    layer = nn.AdaptiveMaxPool2d((3, None), return_indices=True)
    file = io.BytesIO()
    options = {"input_names": ["x"], "dynamic_axes": {"x": {2: "height", 3: "width"}}}
    torch.onnx.export(
        apt.convert(copy.deepcopy(layer)), (torch.randn(1, 4, 6, 6),), file, dynamo=False, **options
    )
    x = awkward((1, 4, 13, 17))
    assert_close(
        runner(onnx.load_from_string(file.getvalue()))(x), as_list(layer(x)), equal_nan=True
    )


def test_fixed_pools_export_as_pytorchs_own():
    model = nn.Sequential(nn.MaxPool2d(3, 2, 1), nn.AvgPool2d(2))
    x = torch.randn(1, 2, 13, 17)
    assert_close(
        runner(export(apt.convert(copy.deepcopy(model)), (1, 2, 16, 16), 2))(x)[0], model(x)
    )


@pytest.mark.parametrize("page", ["pytorch.md", "../README.md#In a PyTorch model"])
def test_the_manuals_examples_export_a_model_for_any_size(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    x = torch.randn(1, 3, 30, 17)
    assert_close(runner(onnx.load("model.onnx"))(x)[0], names["model"](x))
