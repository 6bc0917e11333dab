"""How often credible sets hold a causal variant on the realistic genome, with statistics at the array or everywhere.

The study has 40,000 people, and LD comes from 500 others. `covering` is the share of sets with a causal variant, and
`share` is the accuracy of the scoring file in new people. SuSiE-RSS gets the dense statistics and the same panel, in
each LD block with a p below 5e-8. Its sets cover less often, so betahat's are also made at lower nominal levels.
`both` counts the causal variants that both programs hold, and `ours` and `theirs` sum the sizes of their sets.
Fits take two chains of 500 sweeps.
"""

import sys
from types import SimpleNamespace

import numpy as np
import peers
import polars as pl
import realistic
from scoring import Results, arguments, credible_sets
from summary_sets import paired, sets_by_level

import betahat
from betahat.data.weights import scored

TRAITS = "height-like", "lipid-like"
SIGNIFICANT_Z = 5.45
ONE = betahat.Workers(1)
SHORT = betahat.FitOptions(chains=2, max_iterations=500)


def measure_sets(data, sets):
    covering = sum(bool(data.beta[members].any()) for members in sets)
    return {"sets": len(sets), "covering": covering, "members": sum(map(len, sets))}


def array_share(data, fit):
    weights = realistic.array().variants.join(scored(fit.variants), on="id", how="left", maintain_order="left")
    return realistic.share([data.beta], weights["beta"].fill_null(0).to_numpy())


def susie_sets(data, panel, ld):
    """SuSiE's sets, as rows of the population's variants."""
    table = ld.variants.select("id").join(data.study.table, on="id", maintain_order="left")
    z = table["z"].abs().to_numpy()
    spans = [span for span in map(ld.span, range(len(ld.blocks))) if z[span].max() > SIGNIFICANT_Z]
    table = pl.concat(table[span] for span in spans)
    rows = np.flatnonzero(data.variants["id"].is_in(table["id"].implode()))
    ends = np.cumsum([span.stop - span.start for span in spans])
    regions = [slice(start, stop) for start, stop in zip([0, *ends], ends, strict=False)]
    job = SimpleNamespace(
        studies=[betahat.Study("study", table)], panel=panel.take_variants(rows), regions=regions, beta=data.beta[rows]
    )
    return [rows[members] for members in peers.uncached(peers.susie, job, "study").sets]


def main():
    given = arguments(__doc__, 3)
    results = Results()
    panel = realistic.dense_panel()
    on_array = realistic.sites()["on_array"].to_numpy()
    dense_ld, array_ld = (betahat.build_ld(each, workers=ONE) for each in (panel, panel.take_variants(on_array)))
    for seed in range(given.first, given.first + given.seeds):
        for trait in TRAITS:
            data = realistic.dense(trait, seed)
            typed = pl.col("id").is_in(data.variants["id"].filter(on_array).implode())
            array_study = betahat.Study("study", data.study.table.filter(typed))
            for method, ld in ("array study, array panel", array_ld), ("array study, dense panel", dense_ld):
                fit = betahat.fit(array_study, ld=ld, seed=seed, options=SHORT, workers=ONE)
                row = measure_sets(data, credible_sets(data, fit.loci))
                results.add(trait, method, seed, row | {"share": array_share(data, fit)})
            theirs = susie_sets(data, panel, dense_ld)
            results.add(trait, "SuSiE", seed, measure_sets(data, theirs))
            for level, ours in sets_by_level(data, data.study, ld=dense_ld, seed=seed, options=SHORT, workers=ONE):
                results.add(
                    trait, f"dense study at {level}", seed, measure_sets(data, ours) | paired(data, ours, theirs)
                )
            print(*(row for row in results.rows if (row["data"], row["seed"]) == (trait, seed)), sep="\n", flush=True)
    results.show()
    for trait in TRAITS:
        for method in "array study, dense panel", "dense study at 0.95":
            results.check(f"{trait}, {method}: coverage", results.coverage(trait, method), 0.9)
    sys.exit(results.missed > 0)


if __name__ == "__main__":
    main()
