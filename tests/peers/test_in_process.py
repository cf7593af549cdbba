"""The engine in one process with PyTorch, grpcio and ONNX Runtime."""

import pytest
import torch
from torch.nn import functional
from torch.utils.data import DataLoader

import adaptpool
from tests.support.python_programs import run_python


@pytest.mark.parametrize(
    ("shape", "memory_format"),
    [
        ((2, 5, 9, 8), torch.channels_last),
        ((1, 5, 1, 8), torch.channels_last),
        ((2, 5, 9, 1), torch.channels_last),
        ((2, 5, 6, 9, 8), torch.channels_last_3d),
        ((2, 5, 9, 8), torch.contiguous_format),
    ],
)
@pytest.mark.parametrize("cropped", [False, True])
def test_results_have_the_inputs_memory_format(shape, memory_format, cropped):
    x = torch.randn(shape).to(memory_format=memory_format)[:, int(cropped) :]
    name = f"adaptive_max_pool{len(shape) - 2}d"
    ours, theirs = (getattr(where, name)(x, 3, True) for where in (adaptpool, functional))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    assert all(y.is_contiguous(memory_format=memory_format) for y in ours)


def test_boxes_may_be_torchvisions_list():
    from torchvision.ops import roi_pool

    x = torch.randn(3, 2, 8, 8)
    boxes = [torch.tensor([[0.0, 1, 5, 6], [2, 2, 3, 7]]), torch.empty(0, 4), torch.ones(1, 4)]
    (result,) = adaptpool.pool(x, adaptpool.Spec("max", 2, regions=boxes))
    assert torch.equal(result.output, roi_pool(x, boxes, 2))


@pytest.mark.filterwarnings("ignore")
def test_a_compiled_function_pools_each_input():
    compiled = torch.compile(lambda x: adaptpool.adaptive_max_pool1d(x + 1, 1), backend="eager")
    assert [compiled(torch.full((1, 4), value)).item() for value in (1.0, 2.0)] == [2, 3]


def test_flushing_denormals_changes_no_result():
    x = torch.rand(64, 256, 256) * 1e-39

    def pool():
        return adaptpool.adaptive_avg_pool2d(x, 7), *adaptpool.adaptive_max_pool2d(x, 7, True)

    expected = pool()
    assert torch.set_flush_denormal(True)
    try:
        actual = pool()
        assert x[0, 0].sum() == 0, "the host's mode must be left as it was"
    finally:
        torch.set_flush_denormal(False)
    assert expected[0].min() > 0
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def pool_in_worker(x):
    return adaptpool.adaptive_max_pool2d(x, 1).sum().item(), adaptpool.get_num_threads()


def test_a_default_dataloader_pools_on_one_thread_in_each_worker():
    items = [torch.full((16, 256, 256), float(value)) for value in range(4)]
    pool_in_worker(items[0])
    loader = DataLoader(items, batch_size=None, collate_fn=pool_in_worker, num_workers=2)
    assert list(map(tuple, loader)) == [(0, 1), (16, 1), (32, 1), (48, 1)]


def test_so_does_one_whose_parent_never_pooled():
    assert run_python("""
        import adaptpool, torch.utils.data as data
        count = lambda _: adaptpool.get_num_threads()
        print(*data.DataLoader([0], num_workers=1, collate_fn=count))
    """) == ["1"]


USES = {
    "adaptpool": "import adaptpool; print(adaptpool.adaptive_avg_pool2d(x, 1).sum())",
    "torch": "import torch; print(torch.from_numpy(x).mean((2, 3)).sum().item())",
    "grpc": "import grpc, adaptpool; "
    "print(adaptpool.Client(sys.argv[1]).adaptive_avg_pool2d(x, 1).sum())",
    "onnxruntime": "import onnxruntime as ort; "
    "print(ort.InferenceSession(sys.argv[2]).run(None, {'x': x})[0].sum())",
}


# The engine comes before and after each of the others.
ORDERS = [[*USES][i:] + [*USES][:i] for i in range(len(USES))]


@pytest.mark.parametrize("order", ORDERS, ids="-".join)
def test_the_libraries_work_in_any_order_of_import(server, tmp_path, order):
    import onnx.parser

    model = """<ir_version: 8, opset_import: ["" : 17]>
        pool (float[1,8,256,256] x) => (float[1,8,1,1] y) { y = GlobalAveragePool(x) }"""
    onnx.save(onnx.parser.parse_model(model), tmp_path / "pool.onnx")
    lines = ["import sys, numpy; x = numpy.ones((1, 8, 256, 256), 'f4')"]
    lines += [USES[library] for library in order * 2]
    assert run_python("\n".join(lines), server.address, tmp_path / "pool.onnx") == ["8.0"] * 8
