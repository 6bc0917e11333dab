"""Bayesian multi-SNP regression on a cohort, GWAS summary statistics, or both.

Each name is loaded on first use, so importing the package costs nothing.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "Cohort": "data.cohort",
    "Genotypes": "data.genotypes",
    "InputError": "errors",
    "LD": "data.ld",
    "Study": "data.study",
    "read_genotypes": "formats.genotypes",
    "write_bed": "formats.plink",
    "gwas": "analyses.gwas",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'betahat' has no attribute {name!r}")
    return getattr(import_module(f"betahat.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
