"""`adaptpool.torch` against PyTorch's own layers, under each of PyTorch's transforms."""

import copy
import io
import pickle
import re

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import forward_ad
from torch.distributed.tensor import DeviceMesh, Shard, distribute_tensor
from torch.testing import assert_close
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils.checkpoint import checkpoint

import adaptpool.torch as apt

KINDS = ["adaptive_avg_pool", "adaptive_max_pool", "avg_pool", "max_pool", "max_unpool"]
NAMES = [f"{kind}{axes}d" for kind in KINDS for axes in (1, 2, 3)]
# Windows that overlap, grow, overhang and step over cells.
LAYERS = {
    "AdaptiveAvgPool1d": [3],
    "AdaptiveAvgPool2d": [(None, 7)],
    "AdaptiveAvgPool3d": [(2, 1, 3)],
    "AdaptiveMaxPool1d": [9],
    "AdaptiveMaxPool2d": [(3, 2)],
    "AdaptiveMaxPool3d": [2],
    "AvgPool1d": [3, 2, 1],
    "AvgPool2d": [3, 2, 1, True, False],
    "AvgPool3d": [2, 1, 1, False, True, 5],
    "MaxPool1d": [2, 1, 1, 2],
    "MaxPool2d": [3, 2, 1, 1, False, True],
    "MaxPool3d": [2],
}
every_layer = pytest.mark.parametrize("name", LAYERS)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def case(name, dtype=torch.float64):
    """Our layer, PyTorch's, and an input."""
    x = torch.randn(2, 2, *(5, 4, 4)[: int(name[-2])], dtype=dtype)
    return getattr(apt, name)(*LAYERS[name]), getattr(nn, name)(*LAYERS[name]), x


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def with_gradient(function, x, *args, **kwargs):
    x = x.detach().requires_grad_()
    result = function(x, *args, **kwargs)
    output = result[0] if isinstance(result, tuple) else result
    weights = (torch.arange(output.numel()) % 7).view(output.shape).to(output.dtype)
    return result, torch.autograd.grad(output, x, weights)[0]


def operators_run(function):
    with torch.profiler.profile() as profile:
        function()
    return {event.name for event in profile.events() if "pool" in event.name and "::" in event.name}


@pytest.mark.parametrize("name", NAMES)
def test_opinfos_samples_give_pytorchs_outputs_and_gradients(name):
    operators = [op for op in op_db if op.name == f"nn.functional.{name}"]
    # The other samples of unpooling repeat indices, where PyTorch's result is up to its threads.
    operator = operators[-1]
    samples = list(operator.sample_inputs("cpu", torch.float64))
    assert samples
    for sample in samples:
        arguments = sample.input, *sample.args
        actual = with_gradient(getattr(apt.functional, name), *arguments, **sample.kwargs)
        expected = with_gradient(getattr(F, name), *arguments, **sample.kwargs)
        assert_close(actual, expected, msg=lambda text, sample=sample: f"{sample}\n{text}")


@every_layer
def test_the_engine_runs_both_ways(name):
    ours, _, x = case(name)
    assert operators_run(lambda: with_gradient(ours, x)) == {
        "adaptpool::pool",
        "adaptpool::gradient",
    }


@every_layer
@pytest.mark.parametrize(
    "layout",
    [
        torch.clone,
        channels_last,
        lambda x: channels_last(x)[:, :, 1:],
        lambda x: x[0],
        lambda x: x.transpose(1, -1).contiguous().transpose(1, -1),
    ],
)
def test_results_have_pytorchs_values_and_memory_formats(name, layout):
    ours, theirs, x = case(name)
    x = layout(x)
    assert_close(with_gradient(ours, x), with_gradient(theirs, x))
    assert_close(ours(x), theirs(x))
    assert ours(x).is_contiguous() == theirs(x).is_contiguous()


@every_layer
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_narrow_floats_are_within_rounding_of_float64(name, dtype):
    ours, theirs, x = case(name, dtype)
    assert_close(with_gradient(ours, x), [t.to(dtype) for t in with_gradient(theirs, x.double())])


@every_layer
def test_gradcheck_and_gradgradcheck(name):
    ours, _, x = case(name)
    x.requires_grad_()
    assert torch.autograd.gradcheck(
        ours, x, check_forward_ad=True, check_batched_grad=True, fast_mode=True
    )
    assert torch.autograd.gradgradcheck(ours, x, check_fwd_over_rev=True, fast_mode=True)


def test_unpooling_passes_gradcheck_and_refuses_a_bad_index():
    y, indices = apt.MaxPool2d(2, return_indices=True)(torch.randn(2, 3, 4, 6, dtype=torch.float64))
    unpool = apt.MaxUnpool2d(2)
    y.requires_grad_()
    assert torch.autograd.gradcheck(lambda y: unpool(y, indices), y, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(lambda y: unpool(y, indices), y)
    assert_close(
        torch.vmap(unpool, (0, None))(y, indices[0]), nn.MaxUnpool2d(2)(y, indices[[0, 0]])
    )
    with pytest.raises(RuntimeError, match="but the pooled axes have 24 cells"):
        unpool(y, indices + 24)
    with pytest.raises(RuntimeError):
        unpool(y, indices.to("meta"))


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize(
    "fields",
    [
        ("avg", [3, 2], [], [], [], [], False, False),
        ("max", [], [3, 3], [2, 2], [1, 1], [1, 1], True, False),
    ],
)
def test_opcheck(fields, last):
    operators = torch.ops.adaptpool
    x = torch.randn(2, 3, 6, 7, requires_grad=True)
    is_max = fields[0] == "max"
    y, indices = operators.pool(x.detach(), is_max, *fields, last)
    y.requires_grad_()
    torch.library.opcheck(operators.pool.default, (x, is_max, *fields, last))
    torch.library.opcheck(
        operators.gradient.default, (y, indices if is_max else None, [6, 7], *fields, last)
    )
    if is_max:
        torch.library.opcheck(operators.unpool.default, (y, indices, [6, 7], last))


def jvp(layer, x):
    return torch.func.jvp(layer, (x,), (x.cos(),))


def dual(layer, x):
    with forward_ad.dual_level():
        return tuple(forward_ad.unpack_dual(layer(forward_ad.make_dual(x, x.cos()))))


def loss(layer):
    return lambda x: layer(x).sin().sum()


TRANSFORMS = {
    "jvp": jvp,
    "dual": dual,
    "grad": lambda layer, x: torch.func.grad(loss(layer))(x),
    "vmap": lambda layer, x: torch.vmap(layer, 1)(torch.stack([x, -x, 2 * x], 1)),
    "per_sample": lambda layer, x: torch.vmap(torch.func.grad(loss(layer)))(x),
    "hessian": lambda layer, x: torch.func.hessian(loss(layer))(x[0]),
    "forward_twice": lambda layer, x: torch.func.jacfwd(
        torch.func.jacfwd(loss(lambda x: layer(x * x)))
    )(x[0]),
    "vectorized": lambda layer, x: torch.autograd.functional.hessian(
        loss(layer), x[0], vectorize=True
    ),
    "trace": lambda layer, x: with_gradient(torch.jit.trace(layer, -x), x),
}


@pytest.mark.filterwarnings("ignore")
@every_layer
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_transforms_give_pytorchs_results(name, transform):
    ours, theirs, x = case(name)
    assert_close(TRANSFORMS[transform](ours, x), TRANSFORMS[transform](theirs, x))


@every_layer
def test_autocast_gives_pytorchs_dtype(name):
    ours, theirs, x = case(name, torch.bfloat16)
    with torch.autocast("cpu"):
        assert ours(x).dtype == theirs(x).dtype


def small_model():
    return nn.Sequential(
        nn.Conv2d(3, 4, 3),
        nn.MaxPool2d(3, 2, 1, ceil_mode=True),
        nn.ReLU(inplace=True),
        nn.AdaptiveAvgPool2d((3, None)),
    ).double()


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_compiled_model_trains_at_any_size(backend):
    theirs = small_model()
    ours = torch.compile(
        apt.convert(copy.deepcopy(theirs)), fullgraph=True, dynamic=True, backend=backend
    )
    for size in (12, 17):
        x = torch.randn(2, 3, size, size + 3, dtype=torch.float64)
        assert_close(with_gradient(ours, x), with_gradient(theirs, x))
    assert "adaptpool::gradient" in operators_run(lambda: with_gradient(ours, x))


def test_a_compiled_transform_is_not_zero():
    ours, theirs, x = case("AdaptiveMaxPool2d")
    compiled = torch.compile(lambda x: jvp(ours, x), fullgraph=True, backend="aot_eager")
    assert_close(compiled(x), jvp(theirs, x))


def test_a_model_exported_without_gradients_runs_at_other_sizes_and_has_them():
    theirs = small_model()
    sizes = {2: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC}
    with torch.no_grad():
        example = (torch.randn(2, 3, 12, 14, dtype=torch.float64),)
        program = torch.export.export(
            apt.convert(copy.deepcopy(theirs)), example, dynamic_shapes=[sizes]
        )
    x = torch.randn(2, 3, 21, 17, dtype=torch.float64)
    assert_close(with_gradient(program.module(), x), with_gradient(theirs, x))
    assert_close(dual(program.module(), x), dual(theirs, x))


def test_convert_keeps_the_state_and_the_hooks_and_survives_copies():
    model = small_model()
    x = torch.randn(1, 3, 9, 9, dtype=torch.float64)
    expected, state = model(x), copy.deepcopy(model.state_dict())
    assert apt.convert(model) is model
    assert_close(model.state_dict(), state)
    saved = io.BytesIO(pickle.dumps(model))
    for twin in (copy.deepcopy(model), pickle.load(saved)):
        assert [type(twin[1]), type(twin[3])] == [apt.MaxPool2d, apt.AdaptiveAvgPool2d]
        assert_close(twin(x), expected)

    hooked = nn.MaxPool1d(2)
    hooked.register_forward_hook(lambda _layer, _inputs, output: -output)
    assert apt.convert(hooked)(torch.tensor([[1.0, 2.0]])).item() == -2


@pytest.mark.parametrize(
    "call",
    [
        lambda x: F.adaptive_avg_pool2d(x, 3),
        lambda x: F.adaptive_max_pool1d(x[0], 3),
        lambda x: F.adaptive_max_pool2d(x, 3, return_indices=True),
        lambda x: F.avg_pool2d(x, kernel_size=2),
        lambda x: F.max_pool3d(x[None], 2, ceil_mode=True),
        lambda x: F.max_pool2d_with_indices(x, 2),
        lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2),
        nn.AvgPool1d(2),
        nn.Upsample(scale_factor=0.7, mode="area"),
        lambda x: F.adaptive_avg_pool2d(x, torch.tensor([2, 3])),
    ],
)
def test_override_catches_functional_calls(call):
    x = torch.randn(2, 4, 6)
    expected = call(x)
    with apt.override():
        assert_close(call(x), expected)
        assert {name.split("::")[0] for name in operators_run(lambda: call(x))} == {"adaptpool"}
    assert "adaptpool::pool" not in operators_run(lambda: call(x))


def test_other_devices_and_dtypes_go_to_pytorch():
    assert apt.AdaptiveMaxPool2d(3)(torch.empty(1, 2, 8, 8, device="meta")).shape == (1, 2, 3, 3)
    assert apt.AvgPool2d(2)(torch.tensor([[[1, 2], [2, 2]]])).item() == 1
    with pytest.raises(RuntimeError):
        apt.MaxPool2d(2)(torch.zeros(4, 4))


def test_large_results_do_not_depend_on_threads_and_may_be_changed_in_place():
    x = torch.randn(2, 8, 300, 301)
    threads = torch.get_num_threads()
    for layer in (apt.AdaptiveAvgPool2d(200), apt.MaxPool2d(3, 1)):
        model = nn.Sequential(layer, nn.ReLU(inplace=True))
        torch.set_num_threads(1)
        alone = with_gradient(model, x)
        torch.set_num_threads(max(threads, 2))
        assert_close(with_gradient(model, x), alone, rtol=0, atol=0)
    torch.set_num_threads(threads)


def test_a_pretrained_resnet_gives_the_same_logits_and_trains_alike():
    import timm

    theirs = timm.create_model("resnet18.a1_in1k", pretrained=True).double().eval()
    ours = apt.convert(copy.deepcopy(theirs))
    x, labels = torch.randn(2, 3, 70, 70, dtype=torch.float64), torch.tensor([3, 500])
    assert operators_run(lambda: ours(x)) == {"adaptpool::pool"}
    assert_close(ours(x), theirs(x))

    def losses(model):
        optimizer = torch.optim.SGD(model.train().parameters(), lr=1e-3)
        for _ in range(11):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), labels)
            loss.backward()
            optimizer.step()
            yield loss.item()

    actual = list(losses(ours))
    assert actual[-1] < actual[0]
    assert_close(actual, list(losses(theirs)))


@pytest.mark.filterwarnings("ignore")
def test_what_cannot_work_raises_and_fx_gets_pytorchs_operator():
    ours, theirs, x = case("AdaptiveMaxPool2d")
    with pytest.raises(RuntimeError):
        torch.func.functionalize(ours)(x)
    with pytest.raises(RuntimeError, match="revert"):
        torch.jit.script(ours)
    assert_close(torch.fx.symbolic_trace(nn.Sequential(ours))(x), theirs(x))
    with apt.override():
        traced = torch.fx.symbolic_trace(lambda x: F.avg_pool2d(x, x.shape[2:]))
    assert_close(traced(x), x.mean((2, 3), keepdim=True))


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_under_override_has_the_right_gradient(reentrant):
    def block(x):
        return F.avg_pool2d(x, (1, 3), 1, (0, 1)).square()

    x = torch.tensor([[[1.0, 2.0, 6.0]]], requires_grad=True)
    with apt.override():
        checkpoint(block, x, use_reentrant=reentrant).sum().backward()
    assert_close(x.grad, torch.autograd.grad(block(x).sum(), x)[0])


class SqueezeExcite(nn.Module):
    def __init__(self):
        super().__init__()
        self.pool = nn.AdaptiveAvgPool2d(1)

    def forward(self, x):
        return x * self.pool(x).sigmoid() + F.avg_pool2d(x, 3, 1, 1)


def test_a_compiler_gets_a_global_mean_as_an_operator_that_it_can_fuse():
    graphs = []

    def backend(graph, _inputs):
        graphs.append(graph.code)
        return graph

    x = torch.randn(2, 3, 5, 6)
    model = nn.Sequential(apt.convert(SqueezeExcite()))
    compiled = torch.compile(model, fullgraph=True, backend=backend)
    assert_close(compiled(x), SqueezeExcite()(x))
    assert "adaptive_avg_pool2d" in graphs[0]
    assert "adaptpool" not in graphs[0]


def test_revert_undoes_any_number_of_converts_and_keeps_other_hooks():
    model, x = SqueezeExcite(), torch.randn(2, 3, 5, 6)
    expected = model(x)
    assert apt.revert(apt.convert(apt.convert(model))) is model
    assert b"adaptpool" not in pickle.dumps(model)
    assert_close(torch.jit.script(model)(x), expected)
    handle = apt.convert(model).register_forward_hook(lambda _layer, _inputs, output: -output)
    for step in (lambda model: model, apt.revert, apt.convert):
        assert_close(step(model)(x), -expected)
    handle.remove()
    assert_close(model(x), expected)


def test_a_converted_model_runs_under_no_mode_even_after_a_failed_export():
    class Probe(nn.Module):
        def forward(self, x):
            return x.view(6), torch.overrides.has_torch_function([x])

    model = apt.convert(Probe())
    with pytest.raises(RuntimeError):
        torch.export.export(model, (torch.zeros(5),))
    assert model(torch.zeros(6))[1] is False


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("trace", [torch.jit.trace, lambda f, _: torch.fx.symbolic_trace(f)])
@pytest.mark.parametrize("mode", ["area", "nearest"])
@pytest.mark.parametrize("recompute", [None, True])
def test_interpolate_is_traced_for_any_size_under_override(trace, mode, recompute):
    def resize(x):
        return F.interpolate(x, scale_factor=0.5, mode=mode, recompute_scale_factor=recompute)

    with apt.override():
        traced = trace(resize, torch.randn(1, 2, 8, 8))
    x = torch.randn(1, 2, 13, 7)
    assert_close(traced(x), resize(x))


@pytest.mark.filterwarnings("ignore")
def test_override_leaves_a_transformer_its_fast_path():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    encoder, x = nn.TransformerEncoder(layer, 2).eval(), torch.randn(2, 5, 8)
    padding = torch.arange(5) >= torch.tensor([[3], [5]])

    def run():
        with torch.no_grad(), torch.profiler.profile() as profile:
            results = [encoder(x, src_key_padding_mask=padding), encoder.layers[0](x)]
            results.append(encoder.layers[0].self_attn(x, x, x))
        return results, {event.name for event in profile.events()}

    expected, operators = run()
    assert "aten::_transformer_encoder_layer_fwd" in operators
    with apt.override(), apt.override():
        actual = run()
        assert "aten::avg_pool1d" not in operators_run(lambda: F.avg_pool1d(x, 2))
    assert_close(actual[0], expected, rtol=0, atol=0)
    assert actual[1] == operators


@pytest.mark.parametrize(
    "call",
    [
        lambda f, x: f.max_pool2d(x, 9),
        lambda f, x: f.max_pool2d(x, 0),
        lambda f, x: f.max_pool2d(x, 2, padding=2),
        lambda f, x: f.max_pool2d(x, 3, dilation=2),
        lambda f, x: f.max_pool1d(x, 2, -1),
        lambda f, x: f.avg_pool2d(x, (2, 2, 2)),
        lambda f, x: f.avg_pool2d(x, 9, divisor_override=2),
        lambda f, x: f.avg_pool3d(x[None], 2, 0),
        lambda f, x: f.adaptive_avg_pool2d(x[None], (2, 2, 2)),
        lambda f, x: f.adaptive_max_pool2d(x, (2, -1)),
        lambda f, x: f.adaptive_max_pool1d(x[..., :0], 2),
    ],
)
def test_a_shape_error_is_pytorchs_own(call):
    x = torch.zeros(2, 4, 4)
    with pytest.raises(RuntimeError) as expected:
        call(F, x)
    with pytest.raises(RuntimeError, match=re.escape(str(expected.value))):
        call(apt.functional, x)


@pytest.mark.filterwarnings("ignore")
def test_a_dtensor_is_pooled_as_pytorch_pools_it():
    x = torch.randn(2, 3, 6, 6)
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    try:
        sharded = distribute_tensor(x, DeviceMesh("cpu", [0]), [Shard(0)])
        assert_close(apt.AdaptiveAvgPool2d(1)(sharded).full_tensor(), x.mean((2, 3), keepdim=True))
    finally:
        torch.distributed.destroy_process_group()
