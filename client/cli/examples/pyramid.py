"""Spatial pyramid pooling: feature maps [N,C,H,W] of any H and W to vectors [N, 50*C].

python pyramid.py features.npy vectors.npy
"""

import subprocess
import sys
import tempfile

import numpy as np

LEVELS = (1, 2, 3, 6)


def pyramid_vectors(features: str) -> np.ndarray:
    sizes = [f"--size={size}" for size in LEVELS]
    with tempfile.TemporaryDirectory() as folder:
        # One run reads the input once, and writes level.0.npy to level.3.npy.
        command = ["adaptpool", "pool", "--op", "max2d", *sizes, "-o", f"{folder}/level.npy"]
        subprocess.run([*command, "--", features], check=True)
        levels = [np.load(f"{folder}/level.{i}.npy") for i in range(len(LEVELS))]
    return np.concatenate([level.reshape(len(level), -1) for level in levels], axis=1)


if __name__ == "__main__":
    np.save(sys.argv[2], pyramid_vectors(sys.argv[1]))
