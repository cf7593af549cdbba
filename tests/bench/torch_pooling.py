"""Adaptive pooling in PyTorch, in its best form for the job."""

import numpy as np
import torch


def to_torch(array):
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def to_numpy(tensor):
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view("bfloat16")
    return tensor.numpy()


@torch.inference_mode()
def torch_pool(x, op, size, *, indices=False, channels_last=False):
    """The output, then the indices if asked for. Channels-last goes in and out as a view."""
    function = getattr(torch.nn.functional, f"adaptive_{op}_pool{len(size)}d")
    view = x.movedim(-1, 1) if channels_last else x
    # PyTorch pools no integers.
    floats = view if x.is_floating_point() else view.float()
    results = list(function(floats, size, True)) if indices else [function(floats, size)]
    if op == "max":
        results[0] = results[0].to(x.dtype)
    return [y.movedim(1, -1) for y in results] if channels_last else results
