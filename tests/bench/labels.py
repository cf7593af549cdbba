"""Labels as a segmentation or a map of land cover has them, and their modes by brute force."""

import numpy as np


def blobs(shape: tuple[int, ...], dtype: str, side: int = 24) -> np.ndarray:
    """A grid of boxes, each with a random label, whose walls wander along the other axes."""
    random, axes = np.random.default_rng(0), np.ogrid[tuple(map(slice, shape))]
    boxes = [
        ((own + side * (1 + np.sin(axes[i - 1] / 17))) // side).astype(np.int16)
        for i, own in enumerate(axes)
    ]
    counts = [n // side + 3 for n in shape]
    return random.integers(np.iinfo(dtype).max, size=counts, dtype=dtype)[tuple(boxes)]


def block_modes(x: np.ndarray, factors: tuple[int, ...]) -> np.ndarray:
    """Of equally common values the least. The factors must divide the shape."""
    cells = [x[tuple(map(slice, at, x.shape, factors))] for at in np.ndindex(factors)]
    counts = [sum((one == other).view(np.uint8) for other in cells) for one in cells]
    return np.min(cells, 0, where=counts == np.max(counts, 0), initial=np.iinfo(x.dtype).max)
