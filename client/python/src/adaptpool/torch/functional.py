"""The pooling functions of `torch.nn.functional`, with the same arguments."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from adaptpool.torch import _pooling


def _by_axes(function: Callable[..., Any]) -> Iterator[Callable[..., Any]]:
    for axes in (1, 2, 3):
        bound = partial(function, axes)
        vars(bound).update(__name__=f"{function.__name__}{axes}d", __module__=__name__)
        yield bound


adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = _by_axes(_pooling.adaptive_avg_pool)
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = _by_axes(_pooling.adaptive_max_pool)
avg_pool1d, avg_pool2d, avg_pool3d = _by_axes(_pooling.avg_pool)
max_pool1d, max_pool2d, max_pool3d = _by_axes(_pooling.max_pool)
max_unpool1d, max_unpool2d, max_unpool3d = _by_axes(_pooling.max_unpool)
