"""The Python package, in process and as a client, with PyTorch's tensors and DataLoader."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.data import DataLoader

import adaptpool


@pytest.fixture(params=["in_process", "on_a_server"])
def where(request, monkeypatch):
    """A layer's `client`."""
    monkeypatch.delenv("ADAPTPOOL_SERVER", raising=False)
    return None if request.param == "in_process" else request.getfixturevalue("client")


@pytest.fixture
def pooler(where):
    return where or adaptpool


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize(("kind", "options"), [("Max", {"return_indices": True}), ("Avg", {})])
def test_each_layer_equals_pytorchs(where, kind, options, axes):
    x = torch.randn(2, 3, *(9, 8, 7)[:axes], generator=torch.Generator().manual_seed(0))
    size, name = (4, None, 10)[:axes], f"Adaptive{kind}Pool{axes}d"
    ours = getattr(adaptpool.nn, name)(size, client=where, **options)
    torch.testing.assert_close(ours(x), getattr(torch.nn, name)(size, **options)(x))


@pytest.mark.parametrize("channels", [3, 3000], ids=["unary", "stream"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.int16, torch.uint32])
def test_a_channels_last_tensor_keeps_its_dtype_and_gives_a_writable_result(
    pooler, dtype, channels
):
    x = torch.randint(100, (1, 30, 30, channels), generator=torch.Generator().manual_seed(0))
    x = x.permute(0, 3, 1, 2)
    y = pooler.adaptive_max_pool2d(x.to(dtype), 7)
    expected = torch.nn.functional.adaptive_max_pool2d(x.float(), 7).to(dtype)
    assert y.dtype == dtype
    assert torch.equal(y, expected)
    assert y.zero_().float().sum() == 0


def test_lengths_and_regions_may_be_tensors(pooler):
    x = torch.arange(8.0).reshape(2, 1, 2, 2)
    cut = adaptpool.Spec("max", (1, 1), lengths=torch.tensor([1, 2]))
    boxed = adaptpool.Spec("max", 1, regions=torch.tensor([[1.0, 0, 0, 0, 1]]))
    assert [r.output.flatten().tolist() for r in pooler.pool(x, [cut, boxed])] == [[1, 7], [6]]


@pytest.mark.parametrize(
    ("options", "advice"), [({"requires_grad": True}, "detach"), ({"device": "meta"}, "cpu")]
)
def test_a_tensor_that_cannot_be_read_says_what_to_do(pooler, options, advice):
    with pytest.raises(ValueError, match=rf"tensor\.{advice}\(\)"):
        pooler.adaptive_max_pool1d(torch.ones(1, 4, **options), 1)


TRACERS = {
    "jit": torch.jit.trace,
    "make_fx": lambda function, x: make_fx(function)(x),
    "jvp": lambda function, x: torch.func.jvp(function, (x,), (x,)),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [x]], ids=["tensor", "list"])
@pytest.mark.parametrize("tracer", TRACERS)
def test_a_trace_is_refused_rather_than_given_a_constant(where, tracer, wrap):
    layer = adaptpool.nn.AdaptiveMaxPool1d(1, client=where)
    with pytest.raises(ValueError, match=r"traced|gradients"):
        TRACERS[tracer](lambda x: torch.as_tensor(layer(wrap(x))), torch.ones(1, 4))


def pooling_loader(client, context):
    client.get_info()
    return DataLoader(
        torch.arange(12.0).reshape(3, 1, 4),
        batch_size=None,
        collate_fn=adaptpool.nn.AdaptiveMaxPool1d(1, client=client),
        num_workers=2,
        multiprocessing_context=context,
    )


def test_spawned_dataloader_workers_pool(client):
    assert [y.item() for y in pooling_loader(client, "spawn")] == [3, 7, 11]


def test_forked_dataloader_workers_are_told_to_use_spawn(client):
    with pytest.raises(RuntimeError, match="spawn"):
        list(pooling_loader(client, "fork"))
