"""Noise that is a function of a variant's key and a sample's number, so that any part of it can be made anywhere."""

import numpy as np
from numpy.typing import NDArray

from betahat.kernels.jit import inline, kernel


@inline
def _uniform(key: np.uint32, sample: np.uint32) -> np.float32:
    """A number between −1 and 1, by the finaliser of MurmurHash3."""
    word = np.uint32(key + sample * np.uint32(0x9E3779B9))
    word = np.uint32(np.uint32(word ^ word >> np.uint32(16)) * np.uint32(0x85EBCA6B))
    word = np.uint32(np.uint32(word ^ word >> np.uint32(13)) * np.uint32(0xC2B2AE35))
    return np.float32(np.int32(word)) * np.float32(2.0**-31)


@kernel
def add_noise(
    values: NDArray[np.float32], keys: NDArray[np.uint32], bounds: NDArray[np.float32], samples: NDArray[np.uint32]
) -> None:
    """Add uniform noise within ±`bounds` to each row of (variants, lanes) values. A lane of sample 0 is left alone."""
    for j in range(len(values)):
        row, key, bound = values[j], keys[j], bounds[j]
        for lane in range(len(row)):
            row[lane] += bound * _uniform(key, samples[lane]) * np.float32(samples[lane] > 0)
