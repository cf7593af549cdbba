"""Adaptive pooling in PyTorch, in its best form for the job."""

import functools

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


def adaptive_operator(op, size, lengths):
    operator = getattr(torch.nn.functional, f"adaptive_{op}_pool{len(size)}d")
    return functools.partial(operator, output_size=size)


def pooling_call(x, op, size, indices, channels_last, make_operator=adaptive_operator):
    """A function of no arguments that pools `x`. Its results are channels-first views."""
    view = x.movedim(-1, 1) if channels_last else x
    if channels_last and len(size) == 1:
        # Only the 2-D operators have a channels-last path.
        view, size = x.unsqueeze(1).movedim(-1, 1), (1, *size)
    operator = make_operator(op, size, view.shape[-len(size) :])
    if indices:
        operator = functools.partial(operator, return_indices=True)
    if x.is_floating_point():
        return functools.partial(operator, view)

    def on_integers():
        results = operator(view.float())
        if indices:
            return results[0].to(x.dtype), results[1]
        return results.to(x.dtype) if op == "max" else results

    return on_integers


@torch.inference_mode()
def torch_pool(x, op, size, *, indices=False, channels_last=False):
    """The output, then the indices if asked for, in the input's layout."""
    results = pooling_call(x, op, size, indices, channels_last)()
    results = list(results) if indices else [results]
    if not channels_last:
        return results
    return [y.movedim(1, -1).squeeze(1) if len(size) == 1 else y.movedim(1, -1) for y in results]
