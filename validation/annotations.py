"""What annotations add to a summary fit of the realistic genome's 80,000 dense variants.

gain: Each replicate is fitted with no annotations, with the binary and the continuous one that the effects follow, and
with the true prior given as weights. The two should gain 80% of what the true prior gains. All fits take two chains of
400 sweeps. `prior` is the share of the true prior's log likelihood for where effects lie that the learnt prior has.
useless: The same, with 100 useless annotations, which should cost under 0.5%.
many: The two among 98 useless ones, learnt from all the replicates at once, as if those were parts of one genome.
sbayesrc: The default fit with the two annotations, beside SBayesRC's. Heritability should be within 7%.
"""

import sys
from dataclasses import replace

import numpy as np
import peers
import polars as pl
import realistic
from scoring import Results, arguments

import betahat
from betahat.analyses.fit.annotation_coefficients import annotated
from betahat.analyses.fit.inputs import prepare_inputs
from betahat.analyses.fit.options import Method
from betahat.analyses.fit.solve import ModelBuilder, solve
from betahat.data.ld.links import joined, renumbered

ONE = betahat.Workers(1)
TRAITS = "height-like", "polygenic"
SHORT = Method(options=betahat.FitOptions(chains=2, max_iterations=400))


def true_odds():
    sites = realistic.sites()
    return (
        realistic.ANNOTATED_ODDS ** sites["binary"].cast(int) * (realistic.LOG_ODDS_PER_SD * sites["continuous"]).exp()
    )


def annotation_tables():
    """The useless ones are 85 of runs of 10 kb that cover 1 to 30% of the variants, and 15 continuous ones."""
    sites, rng = realistic.sites(), np.random.default_rng(0)
    run = sites.select(pl.struct("chrom", pl.col("pos") // 10**4).rle_id()).to_series().to_numpy()
    columns = [(rng.random(run[-1] + 1) < share)[run] for share in np.geomspace(0.01, 0.3, 85)]
    columns += [rng.normal(size=len(run))[run if number % 2 else slice(None)] for number in range(15)]
    useless = pl.DataFrame({f"useless{number}": column for number, column in enumerate(columns)})
    two = realistic.annotations()
    return {
        "true prior": two.select("id", prior_weight=true_odds()),
        "two": two,
        "two among 100": two.hstack(useless[:, 1:-1]),
        "100 useless": two.select("id").hstack(useless),
    }


def model_of(study, ld):
    return ModelBuilder(prepare_inputs(None, [study], ld, igess=False, workers=ONE), SHORT, ONE).full_model(ONE)


def with_annotations(model, table):
    """The model with the prior that it learns, that prior's share of the true one's gain, and the coefficients."""
    categories = betahat.Annotations.from_frame(table).at(model.inputs.variants)
    model, learnt = annotated(model, categories, ONE)
    odds = true_odds().to_numpy()[rows_of(model.inputs.variants)]
    found = (
        np.log(odds)
        if not categories.names
        else categories.combine(np.array([each["log_odds"] for each in learnt.coefficients]))
    )
    gains = [np.average(logs, weights=odds) - np.log(np.exp(logs).mean()) for logs in (found, np.log(odds))]
    return model, gains[0] / gains[1], learnt.coefficients


def rows_of(variants):
    """Each variant's row in the population."""
    return variants["id"].str.extract(r"rs(\d+)").cast(int).to_numpy() - 1


def measure(trait, data, variants, beta, pip, heritability):
    effects = np.zeros(len(data.beta))
    effects[rows_of(variants)] = beta
    return {
        "share": realistic.dense_share(data.beta, effects),
        "h2": heritability / realistic.TRAITS[trait].heritability,
        "causal_pip": pip[data.beta[rows_of(variants)] != 0].sum(),
    }


def compare(names, trait, seeds, ld, results):
    """Fit each replicate with none, and with each of the named tables. Return each one's mean share."""
    tables = annotation_tables()
    for seed in seeds:
        data = realistic.dense(trait, seed)
        plain = model_of(data.study, ld)
        done = {row["method"] for row in results.rows if (row["data"], row["seed"]) == (trait, seed)}
        for name in (name for name in ("none", *names) if name not in done):
            model, prior, _ = with_annotations(plain, tables[name]) if name in tables else (plain, 0.0, None)
            posterior, inputs = solve(model, ONE), model.inputs
            found = posterior.mean[0] / inputs.genotype_sd, posterior.pip[0], posterior.heritability.sum(axis=1).mean()
            results.add(trait, name, seed, measure(trait, data, inputs.variants, *found) | {"prior": prior})
            print(results.rows[-1], flush=True)
    return {name: results.of(trait, name)["share"].mean() for name in ("none", *names)}


def gain(trait, seeds, ld, results):
    share = compare(["two", "true prior"], trait, seeds, ld, results)
    gained = (share["two"] - share["none"]) / (share["true prior"] - share["none"])
    results.check(f"{trait}: the gain of two annotations over the true prior's", gained, 0.8)


def useless(trait, seeds, ld, results):
    share = compare(["100 useless"], trait, seeds, ld, results)
    results.check(f"{trait}: the share with useless annotations over none", share["100 useless"] / share["none"], 0.995)


def many(trait, seeds, ld, results):
    def copy(table, seed):
        table = table.with_columns(pl.col("id") + f"_{seed}")
        return table.with_columns(pl.col("pos") + seed * 10**8) if "pos" in table else table

    n_variants = len(ld.variants)
    links = (
        renumbered(ld.links, np.arange(n_variants) + k * n_variants, np.ones(n_variants)) for k in range(len(seeds))
    )
    variants = pl.concat(copy(ld.variants, seed) for seed in seeds)
    genome = replace(ld, variants=variants, blocks=list(ld.blocks) * len(seeds), links=joined(links))
    study = betahat.Study("study", pl.concat(copy(realistic.dense(trait, seed).study.table, seed) for seed in seeds))
    table = pl.concat(copy(annotation_tables()["two among 100"], seed) for seed in seeds)
    _, prior, coefficients = with_annotations(model_of(study, genome), table)
    print(pl.DataFrame(coefficients).sort(pl.col("log_odds").abs(), descending=True).head(4))
    results.check(f"{trait}: the learnt prior's gain over the true one's", prior, 0.8)


def sbayesrc(trait, seeds, ld, results):
    for seed in seeds:
        data = realistic.dense(trait, seed)
        fit = betahat.fit(data.study, ld=ld, annotations=realistic.annotations(), workers=ONE)
        ours = fit.variants, fit.variants["beta"].to_numpy(), fit.variants["pip"].to_numpy(), fit.heritability.mean
        results.add(trait, "betahat", seed, measure(trait, data, *ours))
        theirs = peers.sbayesrc(data, realistic.dense_panel(), ld, realistic.annotations())
        results.add(trait, "SBayesRC", seed, measure(trait, data, data.variants, *theirs[:3]))
        print(*results.rows[-2:], sep="\n", flush=True)
    results.check(f"{trait}: share over SBayesRC's", results.ratio("share", (trait, "betahat"), (trait, "SBayesRC")), 1)
    results.check(f"{trait}: heritability over the truth", results.of(trait, "betahat")["h2"].mean(), 0.93, 1.07)


def main():
    parts = {part.__name__: part for part in (gain, useless, many, sbayesrc)}
    given = arguments(__doc__ + "Naming a trait after the parts leaves out the other.", 4, list(parts))
    results = Results()
    ld = betahat.build_ld(realistic.dense_panel(), workers=ONE)
    for trait in [name for name in given.parts if name in TRAITS] or TRAITS:
        for name in filter(parts.get, given.parts):
            parts[name](trait, range(given.first, given.first + given.seeds), ld, results)
    if results.rows:
        results.show()
    sys.exit(results.missed > 0)


if __name__ == "__main__":
    main()
