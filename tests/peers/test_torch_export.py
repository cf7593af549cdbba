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
from tests.peers.test_torch_ragged import batch, everything
from tests.support.manuals import undocumented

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


def openvino_runner(model):
    """`model` is an ONNX file's bytes, or an exported program."""
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    import openvino

    core = openvino.Core()
    graph = core.read_model(model) if isinstance(model, bytes) else openvino.convert_model(model)
    compiled = core.compile_model(graph, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return lambda x: [torch.from_numpy(y) for y in compiled(x.numpy()).to_tuple()]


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

    run = openvino_runner(proto.SerializeToString())
    for size in (1, 5, 15, 28, 61):
        x = torch.randn(1, 3, size, size + 1)
        assert_close(run(x)[0], model(x))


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


class Calls(nn.Module):
    def __init__(self, *calls):
        super().__init__()
        self.calls = calls
        self.layers = nn.ModuleList(call for call in calls if isinstance(call, nn.Module))

    def forward(self, x):
        return tuple(call(x) for call in self.calls)


class Subclass(nn.AdaptiveMaxPool2d):
    pass


def every_way_to_pool():
    return Calls(
        lambda x: F.adaptive_avg_pool2d(x, 7),
        lambda x: torch.adaptive_max_pool1d(x[0], 7)[1],
        lambda x: torch.ops.aten.adaptive_avg_pool2d(x, [2, 2]),
        lambda x: F.interpolate(x, None, 0.5, "area", recompute_scale_factor=True),
        nn.Upsample(7, mode="area"),
        Subclass((None, 2)),
        nn.AdaptiveMaxPool2d(1),
    )


def torchscript_export(model, shape, _dynamic_axes):
    file = io.BytesIO()
    options = {"input_names": ["x"], "dynamic_axes": {"x": {2: "height", 3: "width"}}}
    torch.onnx.export(model, (torch.randn(shape),), file, dynamo=False, **options)
    return onnx.load_from_string(file.getvalue())


def assert_right_at_other_sizes(run, model, make=awkward):
    for size in ((14, 14), (15, 15), (4, 29), (23, 5)):
        x = make((1, 3, *size))
        assert_close(list(run(x)), as_list(model(x)), equal_nan=True)


@pytest.mark.parametrize("exporter", [export, torchscript_export])
def test_a_converted_model_is_right_however_it_calls_its_pools(exporter):
    model = copy.deepcopy(apt.convert(every_way_to_pool()))
    assert_right_at_other_sizes(runner(exporter(model, (1, 3, 14, 14), 2)), every_way_to_pool())


def test_a_part_of_a_converted_model_is_right_too():
    class Head(nn.Module):
        def forward(self, x):
            return F.adaptive_avg_pool2d(x, 7)

    head = apt.convert(nn.Sequential(nn.ReLU(), Head()))[1]
    assert_right_at_other_sizes(runner(export(head, (1, 3, 14, 14), 2)), Head())


def test_a_converted_model_may_branch_and_switch_gradients_off():
    class Branches(nn.Module):
        def forward(self, x):
            with torch.no_grad():
                y = F.adaptive_avg_pool2d(x, 2)
            return torch.cond(x.sum() > 0, torch.sin, torch.cos, (y,))

    run = runner(export(apt.convert(Branches()), (1, 3, 14, 14), 2))
    assert_right_at_other_sizes(run, Branches(), torch.randn)


def test_override_exports_functional_calls():
    model = Calls(*every_way_to_pool().calls[3:6])
    with apt.override():
        run = runner(export(model, (1, 3, 14, 14), 2))
    assert_right_at_other_sizes(run, model)


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_holds_standard_operators_that_are_right_at_every_size(strict):
    def model():
        return Calls(
            nn.AdaptiveMaxPool2d(7),
            nn.AdaptiveAvgPool2d((7, 2)),
            nn.MaxPool2d(3, 1, 1),
            nn.AdaptiveAvgPool2d(1),
            nn.Upsample(2, mode="area"),
            lambda x: F.adaptive_avg_pool2d(x, 2),
        )

    sizes = {2: torch.export.Dim("height"), 3: torch.export.Dim("width")}
    example = (torch.randn(1, 3, 14, 14),)
    program = torch.export.export(
        apt.convert(model()), example, dynamic_shapes=[sizes], strict=strict
    )
    assert "adaptpool" not in program.graph_module.code
    assert_right_at_other_sizes(program.module(), model())
    run = openvino_runner(program) if strict else runner(torch.onnx.export(program).model_proto)
    assert_right_at_other_sizes(run, model(), torch.randn)


def test_an_exported_max_gives_a_ties_gradient_to_the_first_cell():
    x = torch.tensor([[[0.0, 1.0], [1.0, 1.0]]], requires_grad=True)
    torch.export.export(apt.AdaptiveMaxPool2d(1), (x,)).module()(x).sum().backward()
    assert x.grad.tolist() == [[[0, 1], [0, 0]]]


def test_a_divisor_is_exported():
    x = torch.tensor([[[[1.0, 2.0], [3.0, 6.0]]]])
    run = runner(export(apt.AvgPool2d(2, divisor_override=3), x.shape))
    assert run(x)[0].item() == 4

    def model():
        return Calls(
            nn.AvgPool2d(3, 2, 1, True, False, 5),
            nn.AvgPool2d((2, 3), (3, 3), (1, 0), True, True, -2),
            lambda x: F.avg_pool3d(x[None], 2, 1, 1, divisor_override=7),
            nn.AvgPool2d(3, 2, 1, ceil_mode=True),
        )

    run = runner(export(apt.convert(model()), (1, 3, 14, 14), 2))
    assert_right_at_other_sizes(run, model(), torch.randn)


def test_a_max_of_one_size_keeps_nan_and_inf():
    def model():
        return Calls(*map(nn.AdaptiveMaxPool2d, (1, (None, 1), 2, (3, None))))

    x = awkward((1, 3, 6, 8))
    run = runner(export(apt.convert(model()), x.shape))
    assert_close(run(x), list(model()(x)), equal_nan=True)


def test_a_max_finds_no_indices_unless_asked():
    nodes = export(apt.AdaptiveMaxPool2d(3), (1, 2, 8, 8), 2).graph.node
    assert "ArgMax" not in {node.op_type for node in nodes}


def test_the_graph_does_not_grow_with_the_windows():
    few, many = (export(apt.AdaptiveMaxPool1d(size), (1, 2, 50), 1) for size in (3, 300))
    assert len(few.graph.node) == len(many.graph.node)


@pytest.mark.parametrize(
    ("name", "size", "dynamic_axes", "node"),
    [
        ("AdaptiveAvgPool2d", 1, 2, "ReduceMean"),
        ("AdaptiveAvgPool2d", (3, 4), 0, "AveragePool"),
    ],
)
def test_a_global_or_fixed_mean_is_one_node(name, size, dynamic_axes, node):
    x = torch.randn(1, 2, 5, 9)
    proto = export(getattr(apt, name)(size), x.shape, dynamic_axes)
    assert [each.op_type for each in proto.graph.node] == [node]
    assert_close(runner(proto)(x)[0], getattr(nn, name)(size)(x))


def test_the_torchscript_exporter_is_right_too():
    layer = nn.AdaptiveMaxPool2d((3, None), return_indices=True)
    proto = torchscript_export(apt.convert(copy.deepcopy(layer)), (1, 3, 6, 6), 2)
    assert_right_at_other_sizes(runner(proto), layer)


def test_fixed_pools_export_as_pytorchs_own():
    model = nn.Sequential(nn.MaxPool2d(3, 2, 1), nn.AvgPool2d(2))
    x = torch.randn(1, 2, 13, 17)
    assert_close(
        runner(export(apt.convert(copy.deepcopy(model)), (1, 2, 16, 16), 2))(x)[0], model(x)
    )


@pytest.mark.parametrize("page", ["models.md", "tokens.md", "pytorch.md"])
def test_a_page_of_the_manual_prints_what_it_shows(follow, page):
    torch.manual_seed(0)
    follow(page)


def test_every_public_function_has_a_signature_and_a_docstring():
    assert not undocumented(apt, apt.functional)


@pytest.mark.parametrize("strict", [False, True])
def test_a_converted_fx_graph_is_exported_for_any_size_and_can_be_reverted(strict):
    def pool(x):
        return F.adaptive_avg_pool2d(x, 7) + F.adaptive_max_pool2d(x, 7, return_indices=True)[0]

    model = apt.convert(apt.convert(torch.fx.symbolic_trace(pool)))
    sizes = [dict.fromkeys((2, 3), torch.export.Dim.DYNAMIC)]
    example, x = torch.randn(2, 3, 14, 14), torch.randn(2, 3, 15, 19)
    program = torch.export.export(model, (example,), dynamic_shapes=sizes, strict=strict)
    assert not [node for node in program.graph.nodes if "pool" in str(node.target)]
    for run in (program.module(), model):
        assert_close(run(x), pool(x))
    assert "adaptpool" not in apt.revert(model).code


def test_the_torchscript_exporter_takes_a_divisor_with_ceil_mode(tmp_path):
    arguments, x, path = (3, 2, 1, True, True, 3), torch.randn(2, 3, 8, 8), str(tmp_path / "m.onnx")
    torch.onnx.export(apt.AvgPool2d(*arguments), (x,), path, dynamo=False, input_names=["x"])
    (y,) = onnxruntime.InferenceSession(path).run(None, {"x": x.numpy()})
    assert_close(torch.from_numpy(y), F.avg_pool2d(x, *arguments))


class Ragged(nn.Module):
    def forward(self, x, mask, lengths, offsets, boxes):
        functions, spans = apt.functional, torch.stack([offsets // 2, offsets], 1).flip(0)
        last = {"channels_last": True, "return_indices": True, "index_dtype": "int32"}
        return (
            everything(x, mask, lengths, offsets, boxes),
            *functions.adaptive_max_pool1d(x, 1, mask=mask[..., None].float(), **last),
            functions.segment_pool(x.flatten(0, 1), "avg", spans=spans, mask=mask.flatten()),
        )


@pytest.mark.parametrize("exporter", ["dynamo", "strict", "torchscript"])
def test_masks_lengths_offsets_and_boxes_are_inputs_of_the_graph(exporter, tmp_path):
    torch.manual_seed(0)
    names, path = ["x", "mask", "lengths", "offsets", "boxes"], str(tmp_path / "model.onnx")
    axes = [(0, 1), (0, 1), (0,), (0,), (0,)]
    shapes = [dict.fromkeys(own, torch.export.Dim.DYNAMIC) for own in axes]
    if exporter == "strict":
        run = torch.export.export(
            Ragged(), batch(3, 8), dynamic_shapes=shapes, strict=True
        ).module()
        assert "adaptpool" not in run.code
    else:
        options = {"dynamic_shapes": shapes, "verbose": False}
        if exporter == "torchscript":
            options = {
                "dynamo": False,
                "dynamic_axes": dict(zip(names, map(list, axes), strict=True)),
            }
        torch.onnx.export(Ragged().eval(), batch(3, 8), path, input_names=names, **options)
        session = onnxruntime.InferenceSession(path)

        def run(*inputs):
            feed = {name: each.numpy() for name, each in zip(names, inputs, strict=True)}
            return tuple(map(torch.from_numpy, session.run(None, feed)))

    for sizes in ((3, 8), (2, 3), (5, 21), (7, 13)):
        x, *rest = batch(*sizes)
        x = awkward((1, 3, x.numel() // 3)).view(x.shape)
        assert_close(run(x, *rest), Ragged()(x, *rest), equal_nan=True)
    mask, lengths, offsets, boxes = rest
    with pytest.raises(Exception, match="out of"):
        run(x, mask, lengths, offsets.flip(0), boxes)
