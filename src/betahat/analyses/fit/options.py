"""This module holds the choices that define a fit, and checks them as they are made."""

from dataclasses import astuple, dataclass, fields
from typing import Literal

import numpy as np

from betahat.arguments import check_choice, check_count, check_number, check_type
from betahat.display import Displayed
from betahat.errors import InputError
from betahat.stats.liability import Link, check_prevalence

ModelName = Literal["auto", "igess"]
PriorName = Literal["auto", "bvsr", "bslmm", "ash"]
InferenceName = Literal["mcmc", "vb"]


@dataclass(frozen=True, kw_only=True, repr=False)
class FitOptions(Displayed):
    """The less usual settings of `fit` and `cross_validate`, which take them as `options=`.

    All are given by keyword, and are also attributes.

    Args:
        standardise: For IGESS only. If True, effects have one prior variance per standard deviation of genotype. If
            False, genotypes are only centred, and effects have one prior variance per allele.
        link: For a case-control cohort, "linear" treats case status as a number, and "probit" models the liability.
            "auto" is linear, unless the risk differs so much between ancestries that it would give false loci.
        prevalence: The disease's prevalence in the population, such as 0.01. With it, a case-control fit also gives
            heritability on the liability scale.
        ordinal: Whether the cohort's trait is a few ordered categories. If so, the fit also gives heritability on
            the liability scale.
        select: Whether to choose among the studies by forward stepwise selection, cross-validated in the cohort.
        folds: The number of cross-validation folds, for that selection and for `cross_validate`. It is at least 2.
        outer_split: Whether to repeat the selection without part of the cohort, and measure its accuracy in that
            part. This gives an unbiased figure, and doubles the time.
        chains: The number of MCMC chains. The default is 4 for small problems, and otherwise 2.
        max_iterations: The most sweeps that a chain or a variational fit may take. The default is 3,000 to 20,000
            under MCMC, with more for smaller problems, and 600 under variational Bayes.
        restarts: The number of further starts for variational Bayes. The one with the highest ELBO is reported.
        exact_ld: Whether the LD was computed in the studies' own samples. If so, no allowance is made for LD mismatch.
        coverage: The probability with which each credible set holds an effect. It is above 0 and below 1.

    Examples:
        >>> import betahat
        >>> betahat.FitOptions(link="probit", prevalence=0.01)
        <FitOptions: link=probit, prevalence=0.01>
    """

    standardise: bool = True
    link: Link = "auto"
    prevalence: float | None = None
    ordinal: bool = False
    select: bool = False
    folds: int = 5
    outer_split: bool = True
    chains: int | None = None
    max_iterations: int | None = None
    restarts: int = 0
    exact_ld: bool = False
    coverage: float = 0.95

    def __post_init__(self) -> None:
        for name in "standardise", "ordinal", "select", "outer_split", "exact_ld":
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise InputError(f"{name}: found {value!r}, expected True or False")
        check_choice("link", self.link, Link)
        if self.prevalence is not None:
            check_number("prevalence", self.prevalence)
            check_prevalence(self.prevalence)
        check_count("folds", self.folds, least=2)
        if self.chains is not None:
            check_count("chains", self.chains, least=1)
        if self.max_iterations is not None:
            check_count("max_iterations", self.max_iterations, least=1)
        check_count("restarts", self.restarts)
        check_number("coverage", self.coverage)
        if not 0 < self.coverage < 1:
            raise InputError(f"coverage: found {self.coverage}, expected a probability between 0 and 1, such as 0.95")

    def _facts(self) -> dict[str, object]:
        changed = [field.name for field in fields(self) if getattr(self, field.name) != field.default]
        return {name: getattr(self, name) for name in changed} or {"all": "default"}


@dataclass(frozen=True)
class Method:
    """Everything that defines a fit other than its data. `prior_choice` turns the prior's name into a `Prior`."""

    model: ModelName = "auto"
    prior: PriorName = "auto"
    inference: InferenceName = "mcmc"
    seed: int = 0
    options: FitOptions = FitOptions()

    def __post_init__(self) -> None:
        check_choice("model", self.model, ModelName)
        check_choice("prior", self.prior, PriorName)
        check_choice("inference", self.inference, InferenceName)
        check_count("seed", self.seed)
        check_type("options", self.options, FitOptions)
        if self.is_igess and self.prior not in ("auto", "bvsr"):
            raise InputError(f"prior: IGESS has the bvsr prior, not {self.prior}; leave one of the two choices out")

    @property
    def is_igess(self) -> bool:
        """IGESS reads only the studies' p-values, as prior odds on the cohort's variants (Dai et al. 2017)."""
        return self.model == "igess"

    @property
    def is_default(self) -> bool:
        """The user named neither a model nor a prior."""
        return self.model == "auto" and self.prior == "auto"

    @property
    def uses_mcmc(self) -> bool:
        """The posterior is sampled, and not approximated by variational Bayes."""
        return self.inference == "mcmc"

    @property
    def is_calibrated(self) -> bool:
        """The PIPs can be taken at face value, unlike those of variational Bayes and IGESS."""
        return self.uses_mcmc and not self.is_igess

    @property
    def link(self) -> Link:
        """An ordinal trait is fitted on its own scale, even if it has only two values."""
        return "linear" if self.options.link == "auto" and self.options.ordinal else self.options.link

    @property
    def key(self) -> str:
        """This text holds every choice exactly, and so identifies the method in a checkpoint."""
        return repr(astuple(self))
