"""Random numbers for kernels: SplitMix64 (Steele, Lea and Flood 2014) on a one-word state.

A stream is opened for each block of each sweep, so the order in which blocks run cannot change a draw.
"""

import math

import numpy as np
from numpy.typing import NDArray

from betahat.kernels.jit import inline

Stream = NDArray[np.uint64]


@inline
def bits(stream: Stream) -> np.uint64:
    """64 random bits. Advances the stream."""
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    x = stream[0]
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@inline
def open_stream(stream: Stream, key: int, block: int) -> None:
    """Start the stream that belongs to one block under one key."""
    stream[0] = np.uint64(key) + np.uint64(block)
    stream[0] = bits(stream)


@inline
def uniform(stream: Stream) -> float:
    """A draw from the open interval (0, 1)."""
    return (float(np.int64(bits(stream) >> np.uint64(12))) + 0.5) * 2.0**-52


@inline
def normal(stream: Stream) -> float:
    """A standard normal draw, by Marsaglia's polar method."""
    while True:
        x, y = 2 * uniform(stream) - 1, 2 * uniform(stream) - 1
        radius = x * x + y * y
        if radius < 1:
            return x * math.sqrt(-2 * math.log(radius) / radius)
