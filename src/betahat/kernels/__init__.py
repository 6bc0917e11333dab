"""Code that Numba compiles. It works on plain arrays and addresses, and checks nothing: its callers do.

- Models are fitted by the loop in `sweep` and the update in `site`, with `blocks`, `state`, `swaps`, `factors` and
  `cohort`.
- Genotypes are handled by `packed`, `packing` and `missing`.
- `cuts`, `latent`, `nearest`, `noise`, `quality`, `signs` and `whitening` each serve one analysis.
- `jit`, `lapack`, `random`, `simd` and `team` are tools for the others.

A kernel's cache is keyed on its own file and on those here that it imports by name.
"""

UNIT = 32000
"""The stored integer that stands for a correlation of 1. It is part of the LD folder's format."""
