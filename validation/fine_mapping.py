"""Credible sets on the realistic genome, with a study of 40,000 people and LD from 500 others.

array: How often sets hold a causal variant, when the study has only the array's variants. `share` is the accuracy of
the scoring file in new people.

susie: Sets from dense statistics, beside those of SuSiE-RSS in each LD block with a p below 5e-8. At one nominal level
the two cover unequally often, so they are compared at equal *achieved* coverage, over all the replicates. For each of
betahat's levels, SuSiE gets the level and the least Bayes factor with which it holds most causal variants while
covering as often. `size` and `susie_size` are the mean sizes at the causal variants that both hold.
"""

import sys
from types import SimpleNamespace

import numpy as np
import peers
import polars as pl
import realistic
from scoring import Results, arguments, credible_sets
from summary_sets import sets_by_level

import betahat
from betahat.data.weights import scored

TRAITS = "height-like", "lipid-like"
SIGNIFICANT_Z = 5.45
SUSIE_LEVELS = 0.8, 0.9, 0.95, 0.99, 0.999
ONE = betahat.Workers(1)


def array_share(data, fit):
    weights = realistic.array().variants.join(scored(fit.variants), on="id", how="left", maintain_order="left")
    return realistic.share([data.beta], weights["beta"].fill_null(0).to_numpy())


def array(seeds, dense_ld, results):
    on_array = realistic.sites()["on_array"].to_numpy()
    array_ld = betahat.build_ld(realistic.dense_panel().take_variants(on_array), workers=ONE)
    for trait in TRAITS:
        for seed in seeds:
            data = realistic.dense(trait, seed)
            typed = pl.col("id").is_in(data.variants["id"].filter(on_array).implode())
            study = betahat.Study("study", data.study.table.filter(typed))
            for method, ld in ("array panel", array_ld), ("dense panel", dense_ld):
                fit = betahat.fit(study, ld=ld, seed=seed, workers=ONE)
                sets = credible_sets(data, fit.loci)
                covering = sum(bool(data.beta[members].any()) for members in sets)
                row = {"sets": len(sets), "covering": covering, "members": sum(map(len, sets))}
                results.add(trait, method, seed, row | {"share": array_share(data, fit), "converged": fit.converged})
                print(results.rows[-1], flush=True)
        results.check(f"{trait}, array study, dense panel: coverage", results.coverage(trait, "dense panel"), 0.9)
    results.show()


def susie_sets(key, data, ld):
    """Yield each of SuSiE's sets as its level, its log Bayes factor, and its rows among the population's variants."""
    table = ld.variants.select("id").join(data.study.table, on="id", maintain_order="left")
    z = table["z"].abs().to_numpy()
    spans = [span for span in map(ld.span, range(len(ld.blocks))) if z[span].max() > SIGNIFICANT_Z]
    table = pl.concat(table[span] for span in spans)
    rows = np.flatnonzero(data.variants["id"].is_in(table["id"].implode()))
    ends = np.cumsum([span.stop - span.start for span in spans])
    job = SimpleNamespace(
        key=f"{key} {len(rows)}",
        studies=[betahat.Study("study", table)],
        panel=realistic.dense_panel().take_variants(rows),
        regions=[slice(start, stop) for start, stop in zip([0, *ends], ends, strict=False)],
        beta=data.beta[rows],
    )
    for level, log_bf, members in peers.susie_sets(job, SUSIE_LEVELS).iter_rows():
        yield level, log_bf, rows[members]


def both_programs(trait, seed, ld):
    """Yield a row for each set of either program, with the names of the causal variants that it holds."""
    data, key = realistic.dense(trait, seed), f"dense {trait} {seed}"
    by_level = sets_by_level(data, data.study, ld=ld, seed=seed, workers=ONE)
    sets = [("betahat", level, 0.0, members) for level, found in by_level for members in found]
    for *described, members in sets + [("SuSiE", *each) for each in susie_sets(key, data, ld)]:
        yield trait, *described, len(members), [f"{key} {row}" for row in members if data.beta[row]]


def coverage(sets):
    return (sets["causal"].list.len() > 0).mean()


def held(sets):
    """Each causal variant that is in a set, with the size of the smallest such set."""
    return sets.explode("causal").drop_nulls("causal").group_by("causal").agg(pl.min("size"))


def best_choice(sets, least_coverage):
    """Of one program's sets at any level and from any Bayes factor up, those that hold most while covering so often."""
    choices = [
        at_level.filter(pl.col("log_bf") >= least)
        for at_level in sets.partition_by("level")
        for least in at_level["log_bf"].unique()
    ]
    good = [choice for choice in choices if coverage(choice) >= least_coverage]
    return max(good, key=lambda choice: (len(held(choice)), -choice["size"].sum()), default=sets.clear())


def side_by_side(ours, theirs):
    both = held(ours).join(held(theirs), on="causal")
    row = {}
    for prefix, sets, sizes in ("", ours, both["size"]), ("susie_", theirs, both["size_right"]):
        row |= {
            f"{prefix}level": sets["level"].max(),
            f"{prefix}sets": len(sets),
            f"{prefix}coverage": coverage(sets),
            f"{prefix}causal": len(held(sets)),
            f"{prefix}size": sizes.mean(),
        }
    return row


def susie(seeds, ld, results):
    rows = [row for trait in TRAITS for seed in seeds for row in both_programs(trait, seed, ld)]
    table = pl.DataFrame(rows, ["trait", "program", "level", "log_bf", "size", "causal"], orient="row")
    for name, sets in [*((trait, table.filter(trait=trait)) for trait in TRAITS), ("both traits", table)]:
        ours, theirs = sets.filter(program="betahat"), sets.filter(program="SuSiE")
        pairs = [(each, best_choice(theirs, coverage(each))) for each in ours.partition_by("level")[:5]]
        usual = theirs.filter(level=0.95)
        compared = [side_by_side(*pair) for pair in [*pairs, (best_choice(ours, coverage(usual)), usual)]]
        print(f"{name}; the last row has SuSiE's default, and betahat's best level\n{pl.DataFrame(compared)}")
        results.check(f"{name}: coverage", compared[0]["coverage"], 0.9)
    for row, whose in (compared[0], "betahat's"), (compared[-1], "SuSiE's"):
        results.check(
            f"At {whose} default coverage: causal variants over SuSiE's", row["causal"] / row["susie_causal"], 1
        )
        results.check(f"At {whose} default coverage: size over SuSiE's", row["size"] / row["susie_size"], most=1)


def main():
    parts = {part.__name__: part for part in (array, susie)}
    given = arguments(__doc__, 3, list(parts))
    results = Results()
    ld = betahat.build_ld(realistic.dense_panel(), workers=ONE)
    for name in given.parts:
        parts[name](range(given.first, given.first + given.seeds), ld, results)
    sys.exit(results.missed > 0)


if __name__ == "__main__":
    main()
