"""The realistic genome: unbroken chromosomes with real hotspots, two ancestries, and traits like real ones.

Coalescent founders (5,000 and 2,000 haplotypes, split 1,500 generations ago) follow the HapMap map over 20 Mb of
chromosomes 21 and 22. Mosaics of them, after 50 generations of recombination, give 50,000 people of the first ancestry
and 10,000 of the second. Any of the 2,000 variants a megabase with a frequency above 1% can be causal, and the *array*
has 400 common ones a megabase. Effects are heavy-tailed, and enriched in a binary and a continuous annotation.

    data = replicate("polygenic", seed=0)      # a study of 40,000, a cohort of 3,000, a panel of 500, on the array
    data = repeated(30, seed=0)                # the full size: 480,000 SNPs and a study of 300,000
    data.share(beta)                           # squared correlation with the genetic value in new people

The population is simulated on first use, in about two minutes, and kept in BETAHAT_SCRATCH (1.2 GB). That needs the
genetic maps, in annotation/gmap_b37 of the folder named by BETAHAT_DATA. Run this file to make it.
"""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from coalescent import SCRATCH, compact, run_study

from betahat import Cohort, Genotypes, Study, read_map
from betahat.analyses.simulate import phenotypes
from betahat.data.store import Store
from betahat.data.variants import numbered_people, numbered_variants

DATA = Path(os.environ.get("BETAHAT_DATA") or Path(__file__).resolve().parents[2] / "shared" / "data")
HOME = SCRATCH / "realistic"

CHROMOSOMES = ("21", "22")
START, LENGTH = 22_000_000, 20_000_000
FOUNDERS = (5000, 2000)
PEOPLE = (50_000, 10_000)
GENERATIONS = 50
VARIANTS_PER_MB, ARRAY_PER_MB = 2000, 400
STUDY, COHORT, PANEL = 40_000, 3000, 500

HERITABILITY = 0.16
"""At the full size."""

ANNOTATED_SHARE, ANNOTATED_ODDS = 0.1, 5.0
"""The binary annotation covers this share of the genome, in runs of 10 kb, and multiplies the odds of an effect."""
LOG_ODDS_PER_SD = 0.7
"""Of the continuous annotation."""


class Architecture(NamedTuple):
    causal: int
    heritability: float
    largest: float = 0.0
    """The share of the trait's variance that one further variant explains."""


TRAITS = {
    "height-like": Architecture(200, 0.08),
    "polygenic": Architecture(3000, 0.04),
    "lipid-like": Architecture(39, 0.04, 0.08),
}


def _founders(chromosome, rng):
    """The founders' haplotypes as (variants, haplotypes), with each variant's position and centimorgans."""
    import msprime

    points = read_map(DATA / "annotation" / "gmap_b37").filter(chrom=chromosome)
    knots = np.union1d([0, LENGTH], (points["pos"] - START).filter((points["pos"] - START).is_between(0, LENGTH)))
    cm = np.interp(knots + START, points["pos"], points["cm"])
    demography = msprime.Demography()
    for name in "first", "second", "ancestral":
        demography.add_population(name=name, initial_size=10_000)
    demography.add_population_split(time=1500, derived=["first", "second"], ancestral="ancestral")
    ancestry = msprime.sim_ancestry(
        {"first": FOUNDERS[0] // 2, "second": FOUNDERS[1] // 2},
        demography=demography,
        recombination_rate=msprime.RateMap(position=knots, rate=np.diff(cm) / 100 / np.diff(knots)),
        random_seed=int(chromosome),
    )
    mutated = msprime.sim_mutations(ancestry, 1.4e-8, model=msprime.BinaryMutationModel(), random_seed=int(chromosome))
    common = [
        (int(site.site.position), site.genotypes.astype(np.int8))
        for site in mutated.variants()
        if 0.01 < site.genotypes[: FOUNDERS[0]].mean() < 0.99
    ]
    chosen = np.sort(rng.choice(len(common), VARIANTS_PER_MB * LENGTH // 10**6, replace=False))
    positions, haplotypes = (np.array(column)[chosen] for column in zip(*common, strict=True))
    return haplotypes, positions + START, np.interp(positions, knots, cm)


def _mosaics(haplotypes, cm, rng):
    """Yield each variant's allele counts. A haplotype changes founder as often as 50 meioses would cut it."""
    second = np.repeat([False, True], 2 * np.array(PEOPLE))

    def founders_for(which):
        return np.where(second[which], FOUNDERS[0], 0) + rng.integers(np.where(second[which], *FOUNDERS[::-1]))

    copied = founders_for(np.arange(len(second)))
    for alleles, step in zip(haplotypes, np.diff(cm, prepend=cm[0]), strict=True):
        switching = rng.integers(len(second), size=rng.poisson(len(second) * GENERATIONS * step / 100))
        copied[switching] = founders_for(switching)
        carried = alleles[copied]
        yield carried[::2] + carried[1::2]


def _simulate():
    rng, tables, rows = np.random.default_rng(0), [], []
    for chromosome in CHROMOSOMES:
        haplotypes, positions, cm = _founders(chromosome, rng)
        rows += [Store.pack(copies[None]).data[0] for copies in _mosaics(haplotypes, cm, rng)]
        frequency = haplotypes[:, : FOUNDERS[0]].mean(axis=1)
        common = np.flatnonzero(np.minimum(frequency, 1 - frequency) > 0.05)
        on_array = rng.choice(common, ARRAY_PER_MB * LENGTH // 10**6, replace=False)
        columns = {
            "chrom": chromosome,
            "pos": positions,
            "cm": cm,
            "on_array": np.isin(np.arange(len(cm)), on_array),
            "binary": (rng.random(LENGTH // 10**4) < ANNOTATED_SHARE)[(positions - START) // 10**4],
            "continuous": rng.standard_normal(len(cm)),
        }
        tables.append(pl.DataFrame(columns))
    HOME.mkdir(parents=True, exist_ok=True)
    np.save(HOME / "calls.npy", np.array(rows))
    pl.concat(tables).write_parquet(HOME / "variants.parquet")


@cache
def sites():
    """Every variant's chrom, pos, cm, on_array, and its binary and continuous annotations."""
    if not (HOME / "variants.parquet").exists():
        _simulate()
    return pl.read_parquet(HOME / "variants.parquet")


@cache
def population(ancestry=0):
    """The people of one ancestry, at every variant."""
    variants = numbered_variants(len(sites())).with_columns(
        *sites().select("chrom", "pos", "cm"), id=pl.col("id").str.replace("snp", "rs")
    )
    store = Store(np.load(HOME / "calls.npy", mmap_mode="r"), sum(PEOPLE))
    everyone = Genotypes.from_stores([store], variants, numbered_people(sum(PEOPLE)), "population")
    people = everyone.take_people(sum(PEOPLE[:ancestry]) + np.arange(PEOPLE[ancestry]))
    people.moments  # noqa: B018 - so that views of some variants share them
    return people


@cache
def array():
    """The first ancestry at the array's variants."""
    return population().take_variants(sites()["on_array"].to_numpy())


def draw_effects(architecture, rng):
    """Effects per allele: Student's t with 4 degrees of freedom, over the root of the genotype's sd."""
    people = population()
    odds = (ANNOTATED_ODDS ** sites()["binary"].cast(int) * (LOG_ODDS_PER_SD * sites()["continuous"]).exp()).to_numpy()
    causal = rng.choice(len(odds), architecture.causal, replace=False, p=odds / odds.sum())
    beta = np.zeros(len(odds))
    beta[causal] = rng.standard_t(4, len(causal)) * people.moments.variance[causal] ** -0.25
    beta = phenotypes.scale_effects(people, beta, architecture.heritability)
    if architecture.largest:
        largest = rng.choice(np.flatnonzero(people.moments.variance > 0.1))
        beta[largest] = np.sqrt(architecture.largest / people.moments.variance[largest])
    return beta


@dataclass(frozen=True, eq=False)
class Replicate:
    """Evidence at the array's variants, which may be repeated."""

    study: Study
    cohort: Cohort
    panel: Genotypes
    effects: np.ndarray
    """(repeats, every variant): the true effects per allele, on a trait of variance 1."""
    heritability: float

    def share(self, beta):
        """For effects per allele at the leading repeats of the array."""
        return share(self.effects, beta)


def share(effects, beta):
    """The squared correlation of a score with the true genetic value, in people who are in no source."""
    new = slice(STUDY + COHORT + PANEL, None)
    moments = sum(
        np.cov(phenotypes.genetic_values(array(), found)[new], phenotypes.genetic_values(population(), true)[new])
        for found, true in zip(np.reshape(beta, (-1, array().shape[1])), effects, strict=False)
    )
    return float(moments[0, 1] ** 2 / (moments[0, 0] * moments[1, 1]))


def _groups():
    """The people of the study, the cohort and the panel."""
    return np.split(np.arange(STUDY + COHORT + PANEL), np.cumsum([STUDY, COHORT]))


def replicate(trait, seed):
    """One of TRAITS, on the 16,000 SNPs of the array."""
    rng, architecture = np.random.default_rng([seed, TRAITS[trait].causal]), TRAITS[trait]
    beta, heritability = draw_effects(architecture, rng), architecture.heritability + architecture.largest
    values = phenotypes.draw_trait(population(), beta, heritability, rng)
    studied, cohort, panel = _groups()
    return Replicate(
        run_study("study", array().take_people(studied), values[studied]),
        Cohort.of(compact(array().take_people(cohort)), values[cohort]),
        compact(array().take_people(panel)),
        beta[None],
        heritability,
    )


class Dense(NamedTuple):
    """A study of every variant, and the true effects per allele."""

    study: Study
    beta: np.ndarray
    variants: pl.DataFrame


def dense(trait, seed):
    """One of TRAITS, on all 80,000 variants. The effects are those of `replicate`."""
    rng, architecture = np.random.default_rng([seed, TRAITS[trait].causal]), TRAITS[trait]
    beta = draw_effects(architecture, rng)
    values = phenotypes.draw_trait(population(), beta, architecture.heritability + architecture.largest, rng)
    studied = _groups()[0]
    return Dense(run_study("study", population().take_people(studied), values[studied]), beta, population().variants)


def dense_panel():
    """The panel of 500, at every variant."""
    return compact(population().take_people(_groups()[2]))


def dense_share(effects, beta):
    """As `share`, for effects per allele at every variant."""
    values = [phenotypes.genetic_values(population(), each)[STUDY + COHORT + PANEL :] for each in (effects, beta)]
    return float(np.corrcoef(values)[0, 1] ** 2)


def annotations():
    """The two annotations that the effects follow."""
    return population().variants.select("id").hstack(sites().select("binary", "continuous"))


def _repeated_variants(repeats):
    """Each repeat's two chromosomes lie end to end with others, 10 Mb and 10 cM apart, on up to 22 chromosomes."""
    one = array().variants
    piece = np.arange(repeats * len(one)) // (len(one) // len(CHROMOSOMES))
    chromosome = piece * min(22, piece[-1] + 1) // (piece[-1] + 1)
    earlier = piece - piece[np.searchsorted(chromosome, chromosome)]
    cm = one.select(pl.col("cm") - pl.min("cm").over("chrom")).to_series().to_numpy()
    return numbered_variants(len(piece)).with_columns(
        id=pl.col("id").str.replace("snp", "rs"),
        chrom=pl.Series(chromosome + 1).cast(pl.String),
        pos=np.tile(one["pos"].to_numpy() - START + 1, repeats) + earlier * (LENGTH + 10**7),
        cm=np.tile(cm, repeats) + earlier * (cm.max() + 10),
    )


def repeated(repeats, seed, people=COHORT, heritability=HERITABILITY):
    """The polygenic trait on many repeats of the array, each with its own effects and its own draw of people.

    The study is as large as keeps n × h² per megabase at the polygenic trait's: 300,000 people for 30 repeats.
    """
    rng, one = np.random.default_rng([seed, repeats]), TRAITS["polygenic"]
    size = round(STUDY * one.heritability * repeats / heritability)
    studied, others = array().take_people(np.arange(STUDY)), np.concatenate(_groups()[1:])
    effects, z, stores, genetic = [], [], [], np.zeros(people)
    for _ in range(repeats):
        beta = draw_effects(one, rng)
        values = phenotypes.genetic_values(population(), beta)
        noise = np.sqrt(1 - one.heritability) * rng.standard_normal(STUDY)
        z.append(phenotypes.z_scores(studied, values[:STUDY] + noise))
        effects.append(beta * np.sqrt(heritability / repeats / one.heritability))
        chosen = rng.permutation(others if people <= COHORT else PEOPLE[0])
        groups = chosen[:people], chosen[-PANEL:]
        stores.append([compact(array().take_people(group)).stores[0] for group in groups])
        genetic += values[groups[0]] * np.sqrt(heritability / repeats / one.heritability)
    variants = _repeated_variants(repeats)
    cohort, panel = (
        Genotypes.from_stores(part, variants, numbered_people(part[0].people)) for part in zip(*stores, strict=True)
    )
    z, frequency = np.concatenate(z), np.tile(studied.moments.mean / 2, repeats)
    se = (2 * frequency * (1 - frequency) * (size - 2 + z**2)) ** -0.5
    study = phenotypes.with_z(Study("study", variants.with_columns(z=z, se=se, n=float(size), frequency=frequency)), z)
    trait = genetic + np.sqrt(1 - heritability) * rng.standard_normal(people)
    return Replicate(study, Cohort.of(cohort, trait), panel, np.array(effects), heritability)


if __name__ == "__main__":
    print(f"{HOME}: {sum(PEOPLE)} people at {len(sites())} variants, of which {array().shape[1]} are on the array")
