"""The exact Hardy–Weinberg test, and kinship from bit planes."""

import math

import numpy as np
from numpy.typing import NDArray

from betahat.kernels.jit import inline, kernel


@inline
def _log_weight(het: int, rare: int, people: int) -> float:
    homozygous = (rare - het) // 2
    factorials = math.lgamma(het + 1) + math.lgamma(homozygous + 1) + math.lgamma(people - het - homozygous + 1)
    return het * math.log(2) - factorials


@kernel
def hardy_weinberg(counts: NDArray[np.int64], out: NDArray[np.float64]) -> None:
    """Set out[j] to the exact p-value of counts[j] = (AA, AB, BB) (Wigginton et al. 2005).

    Given the allele counts, Pr(table) ∝ 2^AB/(AA! AB! BB!), and p sums the tables no likelier than the one
    seen. The sum walks both ways from the expected table until its terms no longer matter.
    """
    for j in range(len(out)):
        first, seen, second = counts[j]
        people, rare = first + seen + second, 2 * min(first, second) + seen
        start = rare * (2 * people - rare) // max(2 * people, 1)
        start += (start ^ rare) & 1
        level = math.exp(_log_weight(seen, rare, people) - _log_weight(start, rare, people)) * (1 + 1e-8)
        total, tail = 1.0, 1.0 if level >= 1 else 0.0
        for step in (-2, 2):
            het, term = start, 1.0
            while 0 <= het + step <= rare and term > max(1e-17 * level, 1e-300):
                upper = max(het, het + step)
                low = (rare - upper) // 2 + 1
                ratio = 4.0 * low * (people - upper - low + 2) / (upper * (upper - 1.0))
                het, term = het + step, term * ratio if step > 0 else term / ratio
                total += term
                tail += term if term <= level else 0.0
        out[j] = tail / total


@inline
def _ones(word: np.uint64) -> np.uint64:
    """The number of set bits, in the form that LLVM turns into one instruction."""
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (word * np.uint64(0x0101010101010101)) >> np.uint64(56)


@kernel
def king(left: NDArray[np.uint64], right: NDArray[np.uint64], floor: float, out: NDArray[np.float32]) -> None:
    """Where out[a, b] is not below `floor`, set it to the kinship of left[a] and right[b] (Manichaikul et al. 2010).

    A person is three rows of bits: heterozygous, homozygous, and two copies. Over the variants called in
    both, kinship is ½ − Σ(x_a − x_b)²/(4 × the smaller number of heterozygous calls).
    """
    for b in range(len(right)):
        for a in range(len(left)):
            if out[a, b] < floor:
                continue
            both = first = second = opposite = np.uint64(0)
            for w in range(left.shape[2]):
                both += _ones(left[a, 0, w] & right[b, 0, w])
                first += _ones(left[a, 0, w] & right[b, 1, w])
                second += _ones(left[a, 1, w] & right[b, 0, w])
                opposite += _ones(left[a, 1, w] & right[b, 1, w] & (left[a, 2, w] ^ right[b, 2, w]))
            out[a, b] = 0.5 - (4.0 * opposite + first + second) / (4.0 * (both + min(first, second)))
