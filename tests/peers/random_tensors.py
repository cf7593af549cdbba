"""Seeded inputs that are hard on a pooling kernel."""

import math
import zlib

import ml_dtypes
import numpy as np

FLOATS = [np.dtype(t) for t in (np.float64, np.float32, np.float16, ml_dtypes.bfloat16)]
INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = FLOATS + INTEGERS


def seeded(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def length(rng, most):
    """From 1 to `most`, with each power of two about as likely as the next."""
    return int(math.exp(rng.uniform(0, math.log(most + 1))))


def kept_axes(rng):
    """The axes before and after the pooled ones: channels first, channels last, or neither."""
    outer = [length(rng, most) for most in pick(rng, [(), (40,), (3, 20), (2, 3, 4)])]
    inner = [length(rng, most) for most in pick(rng, [(), (), (4,), (70,), (3, 6)])]
    return outer, inner


def values(rng, shape, dtype, finite=False):
    """Distinct values, ties or an offset that tests a sum; unless `finite`, also NaN and inf."""
    style = pick(rng, ["spread", "spread", "ties", "offset", "constant"])
    if dtype in INTEGERS:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        end = pick(rng, [low, high])
        low, high = {
            "spread": (low, high),
            "ties": (max(low, -1), 2),
            "offset": (max(low, end - 5), min(high, end + 5)),
            "constant": (end, end),
        }[style]
        return rng.integers(low, high, shape, dtype, endpoint=True)

    if style == "spread":
        x = rng.standard_normal(shape) * 10 ** rng.uniform(-6, 3)
    elif style == "ties":
        x = rng.choice(pick(rng, [[-1, -0.0, 0.0], [-0.0, 0.0, 1], [-2.5, 1, 3]]), shape)
    elif style == "offset":
        x = rng.random(shape) + pick(rng, [-100, 100])
    else:
        x = np.full(shape, rng.standard_normal())
    for special in () if finite else (np.nan, np.inf, -np.inf):
        if rng.random() < 0.2:
            x[rng.random(shape) < pick(rng, [2 / x.size, 0.02, 0.9])] = special
    return x.astype(dtype)


def index_options(rng, reduction):
    """The keywords of a Spec that ask for indices, or do not."""
    if reduction in ("avg", "sum") or rng.random() < 0.3:
        return {}
    return {"return_indices": True, "index_dtype": pick(rng, ["int64", "int32"])}
