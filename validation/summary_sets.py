"""The size of credible sets beside SuSiE's, at equal achieved coverage, on the replicates of summary.py.

SuSiE's 95% sets cover less often than betahat's, so betahat's nominal level is lowered until they cover as often.
A program that reports weaker signals has larger sets, so `paired` is the mean size at the causal SNPs that both hold.
"""

import sys
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import peers
import polars as pl
from coalescent import summary_replicate
from scoring import Results, arguments, credible_sets, measure
from summary import CAUSAL

import betahat
from betahat.analyses.fit import summarise

LEVELS = 0.95, 0.9, 0.85, 0.8, 0.7, 0.6, 0.5, 0.4


def sets_by_level(data, *evidence, **settings):
    """Fit once, and yield each nominal coverage with the credible sets that it gives."""
    with patch.object(summarise, "fine_map", wraps=summarise.fine_map) as mapper:
        betahat.fit(*evidence, **settings)
    model, *others = mapper.call_args.args
    for level in LEVELS:
        method = replace(model.method, options=betahat.FitOptions(coverage=level))
        yield level, credible_sets(data, summarise.fine_map(replace(model, method=method), *others).loci)


def paired(data, ours, theirs):
    """Count the causal SNPs that are in both programs' credible sets, and sum the sizes of those sets for each."""
    sizes = [{j: len(members) for members in sets for j in members if data.beta[j]} for sets in (ours, theirs)]
    both = sizes[0].keys() & sizes[1].keys()
    return {"both": len(both), "ours": sum(sizes[0][j] for j in both), "theirs": sum(sizes[1][j] for j in both)}


def main():
    given = arguments(__doc__, 4)
    results = Results()
    for kind, causal in CAUSAL.items():
        rows = []
        for seed in range(given.first, given.first + given.seeds):
            data = summary_replicate(seed, causal)
            rival = peers.susie(data)
            ours = sets_by_level(data, data.studies, ld=betahat.build_ld(data.panel), seed=seed)
            for level, sets in (None, rival.sets), *ours:
                rows.append({"level": level} | measure(data, data.beta, sets=sets) | paired(data, sets, rival.sets))
        table = pl.DataFrame(rows).group_by("level", maintain_order=True).sum()
        table = table.select(
            method=pl.format("betahat at {}", "level").fill_null("SuSiE at 0.95"),
            sets=pl.col("sets") / given.seeds,
            coverage=pl.col("covering") / pl.col("sets"),
            size=pl.col("members") / pl.col("sets"),
            paired=pl.col("ours") / pl.col("both"),
            susie_paired=pl.col("theirs") / pl.col("both"),
        )
        print(table)
        rival = table.row(0, named=True)
        ours = table[1:].sort("coverage")
        size = np.interp(rival["coverage"], ours["coverage"], ours["size"])
        results.check(f"{kind}: mean size over SuSiE's, at its coverage", size / rival["size"], most=1)
        ratio = np.interp(rival["coverage"], ours["coverage"], ours["paired"] / ours["susie_paired"])
        results.check(f"{kind}: the same at the causal SNPs that both hold", ratio, most=1)
    sys.exit(results.missed > 0)


if __name__ == "__main__":
    main()
