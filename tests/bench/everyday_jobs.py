"""How adaptpool and each field's own tool do the jobs of everyday.tsv.

A row's kind names a function here, which takes the job and a number of threads.
"""

import copy
import csv
import functools
import itertools
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

import adaptpool
import adaptpool.torch as apt
from adaptpool import Spec
from tests.bench.labels import blobs, block_modes

Call = Callable[[], object]


@dataclass(frozen=True)
class Job:
    group: str
    kind: str
    op: str
    dtype: str
    shape: tuple[int, ...]
    arguments: tuple[int, ...]
    variant: str

    @property
    def name(self) -> str:
        arguments = f"({','.join(map(str, self.arguments))})" if self.arguments else ""
        text = (
            f"{self.kind} {self.op}{arguments} of {self.dtype} [{','.join(map(str, self.shape))}]"
        )
        return f"{text}, {self.variant}" if self.variant else text

    def array(self) -> np.ndarray:
        random = np.random.default_rng(0)
        if "float" in self.dtype:
            return random.random(self.shape, self.dtype)
        return random.integers(0, np.iinfo(self.dtype).max, self.shape, self.dtype, endpoint=True)

    def tensor(self, shape: tuple[int, ...] | None = None) -> torch.Tensor:
        x = torch.rand(shape or self.shape, dtype=getattr(torch, self.dtype))
        is_last = "channels_last" in self.variant
        return x.movedim(1, -1).contiguous().movedim(-1, 1) if is_last else x


def load_jobs() -> list[Job]:
    def numbers(text: str) -> tuple[int, ...]:
        return tuple(int(n) for n in text.split(",") if n)

    with Path(__file__).with_name("everyday.tsv").open(newline="") as file:
        _, *rows = ([cell.strip("-") for cell in row] for row in csv.reader(file, delimiter="\t"))
    return [Job(*row[:4], numbers(row[4]), numbers(row[5]), row[6]) for row in rows]


@dataclass
class Contest:
    ours: Call
    peers: dict[str, Call]
    # What ours must give. Without it, ours must give what the peers give.
    expected: object = None
    # Puts a peer's result in the form of ours, off the clock.
    tidy: Callable[..., object] = lambda result: result
    # How far a peer may be from ours, if it rounds to integers or has other edges for its windows.
    slack: float = 0

    def check(self, name: str) -> None:
        ours = _arrays(self.ours())
        if self.expected is not None:
            for actual, expected in zip(ours, _arrays(self.expected), strict=True):
                tolerance = 1e-5 if actual.dtype.kind == "f" else 0
                np.testing.assert_allclose(actual, expected, tolerance, err_msg=name)
        for peer, call in self.peers.items():
            for actual, theirs in zip(ours, _arrays(self.tidy(call())), strict=False):
                np.testing.assert_allclose(
                    actual, theirs, 1e-4, self.slack + 1e-6, err_msg=f"{name}: {peer}"
                )


def _arrays(result: object) -> list[np.ndarray]:
    """All the outputs in a result, and then all the indices."""
    if isinstance(result, torch.Tensor):
        return [result.detach().to_dense().numpy()]
    if isinstance(result, np.ndarray):
        return [result]
    if isinstance(result[0], adaptpool.Result):
        result = [each.output for each in result] + [each.indices for each in result]
    return [array for each in result if each is not None for array in _arrays(each)]


def layer(job: Job, _threads: int) -> Contest:
    """A function of `adaptpool.torch`. oneDNN's input is converted before the clock starts."""
    x = job.tensor().requires_grad_(job.variant == "backward")
    options = {"ceil_mode": True} if "ceil_mode" in job.variant else {}
    ours, theirs = (
        partial(getattr(home, job.op), x, *job.arguments, **options) for home in (apt.functional, F)
    )
    if job.variant == "backward":
        weights = torch.rand_like(theirs())
        ours, theirs = (lambda f=f: torch.autograd.grad(f(), x, weights) for f in (ours, theirs))
    peers = {"PyTorch": theirs}
    if job.group == "layers" and not x.requires_grad:
        peers["oneDNN"] = partial(getattr(F, job.op), x.to_mkldnn(), *job.arguments)
    return Contest(ours, peers)


def call(job: Job, _threads: int) -> Contest:
    """One tiny pool, through each way in."""
    x, (size,) = job.tensor(), job.arguments
    array, name = x.numpy(), f"adaptive_{job.op}_pool1d"
    ways = {
        "tensor": partial(getattr(adaptpool, name), x, size),
        "array": partial(getattr(adaptpool, name), array, size),
        "apt": partial(getattr(apt.functional, name), x, size),
        "Spec": lambda: adaptpool.pool(array, Spec(job.op, size)),
    }
    return Contest(ways[job.variant], {"PyTorch": partial(getattr(F, name), x, size)})


def tokens(job: Job, _threads: int) -> Contest:
    """A masked mean of sentences whose lengths run from a quarter to all, or with holes."""
    x, (batch, length, _) = job.tensor(), job.shape
    mask = torch.arange(length) < torch.randint(length // 4, length + 1, (batch, 1))
    if job.variant == "scattered":
        mask = torch.rand(batch, length) >= 0.1
    weights = mask.float()[:, None]
    return Contest(
        partial(adaptpool.adaptive_avg_pool1d, x, 1, channels_last=True, mask=mask),
        {"torch.bmm": lambda: torch.bmm(weights, x) / weights.sum(2, keepdim=True)},
    )


def weighted(job: Job, _threads: int) -> Contest:
    """A mean of tokens by attention's weights."""
    x, weights = job.tensor(), job.tensor(job.shape[:2])
    return Contest(
        partial(adaptpool.adaptive_avg_pool1d, x, 1, channels_last=True, weights=weights),
        {"torch.bmm": lambda: torch.bmm(weights[:, None], x) / weights.sum(1)[:, None, None]},
    )


def nodata(job: Job, _threads: int) -> Contest:
    """A raster with 1% NaN."""
    import xarray

    x, (size,) = job.array(), job.arguments
    x[x < 0.01] = np.nan
    raster, block = xarray.DataArray(x, dims=("y", "x")), len(x) // size
    return Contest(
        partial(adaptpool.adaptive_avg_pool2d, x, size, ignore=np.nan),
        {"xarray": lambda: raster.coarsen(y=block, x=block).mean().values},
    )


def _with_gradient(job: Job, x: torch.Tensor, weights: torch.Tensor, forward: Call) -> Call:
    def both() -> object:
        output = forward()
        return output, *torch.autograd.grad(output, x, weights)

    x.requires_grad_(job.variant == "backward")
    return both if x.requires_grad else forward


def masked(job: Job, _threads: int) -> Contest:
    """A masked mean in a model, against the lines that most models have for it."""
    x, (batch, length, features) = job.tensor(), job.shape
    mask = (torch.arange(length) < torch.randint(length // 4, length + 1, (batch, 1))).long()

    def multiply_and_sum() -> torch.Tensor:
        weights = mask[..., None].float()
        return (x * weights).sum(1, keepdim=True) / weights.sum(1, keepdim=True).clamp(min=1e-9)

    ours = partial(apt.functional.adaptive_avg_pool1d, x, 1, channels_last=True, mask=mask)
    timed = partial(_with_gradient, job, x, torch.rand(batch, 1, features))
    return Contest(timed(ours), {"multiply and sum": timed(multiply_and_sum)})


def segments(job: Job, _threads: int) -> Contest:
    """Segments whose widths lie between the arguments. No call has the offsets of the last."""
    (rows, features), (least, most) = job.shape, job.arguments
    # No two cells of a feature are equal, since segment_reduce shares a tie's gradient.
    x = torch.stack([torch.randperm(rows) for _ in range(features)], 1) / rows
    widths = torch.randint(least, most + 1, [2 * rows // (least + most)])
    while missing := rows - int(widths.sum()):
        widths[torch.randint(len(widths), [abs(missing)])] += 1 if missing > 0 else -1
        widths.clamp_(least, most)
    batches = [F.pad(widths[torch.randperm(len(widths))].cumsum(0), (1, 0)) for _ in range(8)]
    cells, mode, weights = (
        torch.arange(rows),
        job.op.replace("avg", "mean"),
        torch.rand(len(widths), features),
    )

    def timed(pool: Callable[..., torch.Tensor]) -> Call:
        offsets = itertools.cycle(batches)
        return _with_gradient(job, x, weights, lambda: pool(offsets=next(offsets)))

    peers = {
        "embedding_bag": partial(F.embedding_bag, cells, x, mode=mode, include_last_offset=True),
        "segment_reduce": partial(torch.segment_reduce, x, mode),
    }
    ours = timed(partial(apt.functional.segment_pool, x, job.op))
    return Contest(ours, {name: timed(peer) for name, peer in peers.items()})


def boxes(job: Job, _threads: int) -> Contest:
    """A detector's boxes, on a map at a sixteenth of the image's size."""
    import torchvision

    x, (images, channels, height, width), (count, size) = job.tensor(), job.shape, job.arguments
    corners = (torch.rand(count, 2, 2) * torch.tensor([width, height]) * 16).sort(1).values
    rois = torch.cat([torch.randint(images, (count, 1)), corners.flatten(1)], 1)
    timed = partial(_with_gradient, job, x, torch.rand(count, channels, size, size))
    ours, theirs = (
        timed(partial(home.roi_pool, x, rois, size, 1 / 16))
        for home in (apt.functional, torchvision.ops)
    )
    return Contest(ours, {"torchvision": theirs})


def moving(job: Job, _threads: int) -> Contest:
    import bottleneck

    x, (width,) = job.array(), job.arguments
    move = getattr(bottleneck, f"move_{job.op.replace('avg', 'mean')}")
    return Contest(
        partial(adaptpool.pool, x, Spec(job.op, kernel=width, stride=1)),
        {"bottleneck": partial(move, x, width)},
        tidy=lambda result: result[width - 1 :],
    )


def image_filter(job: Job, threads: int) -> Contest:
    import cv2

    cv2.setNumThreads(threads)
    x, kernel = job.array(), job.arguments * 2
    reach = kernel[0] // 2
    if job.op == "median":
        padded = np.pad(x, reach, "edge")  # As OpenCV does.
        return Contest(
            partial(adaptpool.pool, padded, Spec("median", kernel=kernel, stride=1)),
            {"OpenCV": partial(cv2.medianBlur, x, kernel[0])},
        )
    window = {"kernel": kernel, "stride": 1, "padding": reach}
    if job.op == "max":
        spec, peer = Spec("max", **window), partial(cv2.dilate, x, np.ones(kernel, np.uint8))
    else:
        spec = Spec("avg", **window, count_padding=True)
        peer = partial(cv2.blur, x, kernel, borderType=cv2.BORDER_CONSTANT)
    return Contest(partial(adaptpool.pool, x, spec), {"OpenCV": peer})


def envelope(job: Job, threads: int) -> Contest:
    """Min and max with indices. tsdownsample gives indices only, of windows up to a cell away."""
    import tsdownsample

    os.environ["TSDOWNSAMPLE_MAX_THREADS"] = str(threads)
    x, (size,) = job.array(), job.arguments
    rows, starts = x.reshape(size, -1), np.arange(size) * (len(x) // size)
    downsample = tsdownsample.MinMaxDownsampler().downsample
    return Contest(
        partial(adaptpool.pool, x, [Spec(op, size, return_indices=True) for op in ("min", "max")]),
        {"tsdownsample": partial(downsample, x, n_out=2 * size, parallel=threads > 1)},
        expected=[rows.min(1), rows.max(1), starts + rows.argmin(1), starts + rows.argmax(1)],
        tidy=lambda indices: list(np.sort(x[indices].reshape(size, 2)).T),
        slack=1e-3 * float(x.max()),
    )


def resize(job: Job, threads: int) -> Contest:
    """OpenCV rounds some ties up, and sums in float32."""
    import cv2

    cv2.setNumThreads(threads)
    x, size = job.array(), job.arguments
    options = {"channels_last": x.ndim == 3, "windows": "area", "output_dtype": job.dtype}
    return Contest(
        partial(adaptpool.adaptive_avg_pool2d, x, size, **options),
        {"OpenCV": partial(cv2.resize, x, size[::-1], interpolation=cv2.INTER_AREA)},
        slack="int" in job.dtype,
    )


def pyramid(job: Job, _threads: int) -> Contest:
    """tinybrain has the axes in the other order, and truncates where we round."""
    import tinybrain

    x, factors, levels = job.array(), job.arguments, int(job.variant.split()[0])

    def exact(level: int) -> np.ndarray:
        shape = [
            n
            for f, side in zip(factors, x.shape, strict=True)
            for n in (side // f**level, f**level)
        ]
        return x.reshape(shape).mean((1, 3, 5)).round()

    return Contest(
        partial(adaptpool.pyramid, x, "avg", factors, levels),
        {"tinybrain": partial(tinybrain.downsample_with_averaging, x.T, factors[::-1], levels)},
        expected=[exact(n + 1) for n in range(levels)],
        tidy=lambda results: [level.T for level in results],
        slack=1,
    )


def labels(job: Job, _threads: int) -> Contest:
    """Modes of labels in blobs. tinybrain breaks ties by position, so it is checked off them."""
    import tinybrain

    x, factors, levels = blobs(job.shape, job.dtype), job.arguments, int(job.variant.split()[0])
    ours = partial(adaptpool.pyramid, x, "mode", factors, levels)
    theirs = partial(tinybrain.downsample_segmentation, x.T, factors[::-1], num_mips=levels)
    expected = [x]
    for _ in range(levels):
        expected.append(block_modes(expected[-1], factors))

    def tidy(results: list[np.ndarray]) -> np.ndarray:
        assert np.mean(expected[1] == results[0].T) > 0.9
        return expected[1]

    return Contest(ours, {"tinybrain": theirs}, expected[1:], tidy)


def turns(job: Job, _threads: int) -> Contest:
    """Four maps, each with half the side of the last, to each size: no call is like the last."""
    batch, channels, height, width = job.shape
    maps = [job.tensor((batch, channels << n, height >> n, width >> n)) for n in range(4)]

    def in_turn(functions: object) -> Call:
        pool = getattr(functions, job.op)
        return lambda: [pool(x, size) for size in job.arguments for x in maps]

    return Contest(in_turn(apt.functional), {"PyTorch": in_turn(F)})


def _converted(job: Job, theirs: nn.Module, prepare: Callable = lambda model: model) -> Contest:
    # The copy shares the weights, since where they lie in memory moves a model's time by percents.
    weights = {id(each): each for each in (*theirs.parameters(), *theirs.buffers())}
    ours, x = apt.convert(copy.deepcopy(theirs.eval(), weights)), job.tensor()
    calls = [torch.no_grad()(partial(prepare(each), x)) for each in (ours, theirs)]
    return Contest(calls[0], {"PyTorch": calls[1]})


def model(job: Job, _threads: int) -> Contest:
    import torchvision

    network, x = torchvision.models.get_model(job.op), job.tensor()
    with torch.no_grad():
        for module in network.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = 1  # With the initial statistics, every output is all but 0.
        network(torch.cat([x, 1 - x]))
    if job.variant == "channels_last":
        network.to(memory_format=torch.channels_last)
    contest = _converted(job, network)
    contest.slack = 1e-4
    return contest


def compiled(job: Job, _threads: int) -> Contest:
    import torchvision

    torch.compiler.reset()
    block = torchvision.ops.SqueezeExcitation(job.shape[1], job.shape[1] // 4)
    return _converted(job, block, partial(torch.compile, fullgraph=True, dynamic=False))


@functools.cache
def _onnx(layer: type[nn.Module], size: int, shape: tuple[int, ...], is_dynamic: bool) -> bytes:
    sizes = [{axis: torch.export.Dim.DYNAMIC for axis in (2, 3) if is_dynamic}]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        example = (torch.zeros(shape),)
        program = torch.onnx.export(
            layer(size).eval(), example, dynamic_shapes=sizes, verbose=False
        )
    return program.model_proto.SerializeToString()


def export(job: Job, threads: int) -> Contest:
    """Our export for any size against one for this size only, in ONNX Runtime."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")
    x, name = job.array(), f"Adaptive{job.op.title()}Pool2d"

    def run(layers: object, is_dynamic: bool) -> Call:
        graph = _onnx(getattr(layers, name), *job.arguments, job.shape, is_dynamic)
        session = onnxruntime.InferenceSession(graph, options)
        return partial(session.run, None, {session.get_inputs()[0].name: x})

    fixed = run(apt if job.variant == "against ours" else nn, False)
    expected = getattr(nn, name)(*job.arguments)(torch.from_numpy(x))
    return Contest(run(apt, True), {"a fixed export": fixed}, expected)


_BUILDERS = [layer, call, tokens, moving, envelope, resize, pyramid, turns, model, compiled, export]
_BUILDERS += [masked, weighted, nodata, segments, boxes]
KINDS = {each.__name__: each for each in _BUILDERS} | {"filter": image_filter, "labels": labels}
