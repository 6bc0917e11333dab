"""Real studies of chromosome 22, fitted with three quarters of 503 Europeans and tested in an independent study.

`evaluate` gives R², in thousandths, with LD from the other quarter: the fit's own panel would reward overfitting. Each
quarter is held out in turn. LDpred2-auto and SBayesRC get the same three quarters, in LDetect's blocks. The data are
read from the folder named by BETAHAT_DATA.
"""

import sys
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import peers
import polars as pl
from realistic import DATA
from scoring import Results, arguments

import betahat
from betahat.formats.annotations.regions import read_regions

FILES = {
    "height, UK Biobank": "height_ukb_chr22.fastGWA.gz",
    "height, GIANT": "height_giant2014_chr22.tsv.gz",
    "bone, 368k": "head_bmd_predicted_n368k_chr22.txt.gz",
    "bone, 40k": "head_bmd_predicted_n40k_chr22.txt.gz",
}
PAIRS = [(0, 1), (1, 0), (2, 3), (3, 2)]
"""The positions in FILES of each study that is fitted, and of the study in which it is tested."""


def r_squared(weights, test, others):
    """1,000 times a score's R² in the study `test`, with LD from the genotypes `others`."""
    return 1000 * betahat.evaluate(weights, test, ld=others, min_matched=0).metric("r2").mean


def in_common(study, panel):
    """The study's table and the panel, at the variants that both have."""
    table = betahat.align(study, panel.variants).table
    usable = table["z"].is_not_null().to_numpy() & (panel.moments.variance > 0)
    return table.filter(usable), panel.take_variants(usable)


def ldpred2(table, panel, blocks):
    bounds = np.unique([0, *np.searchsorted(table["pos"], blocks["start"]), len(table)])
    standardised = betahat.Study("study", table.with_columns(se=(pl.col("n") + pl.col("z") ** 2) ** -0.5))
    regions = [slice(*pair) for pair in pairwise(bounds)]
    data = SimpleNamespace(studies=[standardised], panel=panel, regions=regions, beta=np.zeros(len(table)))
    return peers.uncached(peers.ldpred2, data, "study").beta / np.sqrt(panel.moments.variance)


def sbayesrc(table, panel, blocks):
    se = (pl.col("n") + pl.col("z") ** 2) ** -0.5 / np.sqrt(panel.moments.variance)
    study = betahat.Study("study", table.with_columns(se=se, frequency=panel.moments.mean / 2))
    ld = betahat.build_ld(panel, blocks=blocks, max_block=2048, shrink=0)
    return peers.sbayesrc(SimpleNamespace(study=study, variants=panel.variants), panel, ld).beta


def peer_weights(study, panel):
    """Yield the name and the weights of each peer, unless it fails or its weights are all 0."""
    table, panel = in_common(study, panel)
    blocks = read_regions(DATA / "annotation/ldetect_EUR.hg19.bed").filter(chrom="22")
    for peer in ldpred2, sbayesrc:
        try:
            beta = peer(table, panel, blocks)
        except RuntimeError as failure:
            print(f"{peer.__name__} failed on {study.name}: {str(failure)[-200:]}", file=sys.stderr)
            continue
        if beta.any():
            yield peer.__name__, table.select("id", "chrom", "pos", "effect_allele", "other_allele", beta=beta)


def main():
    given = arguments(__doc__, 4)
    results = Results()
    people = betahat.read_genotypes(DATA / "1kg_eur503/chr22")
    names = list(FILES)
    studies = [betahat.read_study(DATA / "sumstats" / name) for name in FILES.values()]
    for quarter in range(given.first, given.first + given.seeds):
        held_out = np.arange(people.shape[0]) % 4 == quarter
        panel = people.take_people(~held_out)
        others = people.take_people(held_out)
        for fitted, tested in PAIRS:
            fit = betahat.fit(studies[fitted], ld=panel)
            row = {"r2": r_squared(fit, studies[tested], others), "converged": fit.converged}
            results.add(names[fitted], "betahat", quarter, row)
            for peer, weights in peer_weights(studies[fitted], panel):
                results.add(names[fitted], peer, quarter, {"r2": r_squared(weights, studies[tested], others)})
    results.show()
    ratios = [results.ratio("r2", (name, "betahat"), (name, "ldpred2")) for name in names]
    for name, ratio in zip(names, ratios, strict=True):
        results.check(f"{name}: R² over LDpred2-auto's", ratio, 1)
        if len(results.of(name, "sbayesrc")):
            results.check(f"{name}: R² over SBayesRC's", results.ratio("r2", (name, "betahat"), (name, "sbayesrc")), 1)
    results.check("the first three, on average", np.mean(ratios[:3]), 1.1)
    sys.exit(results.missed > 0)


if __name__ == "__main__":
    main()
