"""A height-like study of the realistic genome's 80,000 dense variants, with and without its two annotations.

SBayesRC gets the same panel and blocks. Neither program's time includes making its LD.
"""

from functools import partial

import genome
import numpy as np
import polars as pl
from harness import Peer
from population import effects, peers, realistic, time_fits

import betahat

VARIANTS = 80_000


def study(bench):
    return bench.data("dense", _write, (VARIANTS,), (VARIANTS,), (1,), fixed=True)


def _write(folder, variants, rng):
    """Write study.tsv, annotations.txt, truth.npy, and both programs' folders of LD."""
    data = realistic.dense("height-like", rng.integers(2**31))
    panel = realistic.dense_panel()
    ld = betahat.build_ld(panel)
    betahat.write_ld(ld, folder / "ld")
    peers.write_sbayesrc_inputs(folder, data.study, panel, ld, realistic.annotations())
    np.save(folder / "truth.npy", data.beta)


def _share(data, table):
    return realistic.dense_share(np.load(data.folder / "truth.npy"), effects(table, VARIANTS))


def _sbayesrc(annotated, bench, data):
    for earlier in data.folder.glob("sbayesrc.*"):  # It would take an earlier run's results as its own.
        if earlier.is_file():
            earlier.unlink()
    seconds = bench.run(peers.sbayesrc_command(annotated), data.folder).seconds
    table = pl.read_csv(data.folder / "sbayesrc.txt", separator="\t", infer_schema_length=None).select(
        id="SNP", beta="BETA"
    )
    return Peer("SBayesRC", seconds, _share(data, table))


def time_fit(annotated, bench, data):
    peer = bench.peer(f"annotated-{annotated}", partial(_sbayesrc, annotated), data)
    options = genome.STUDY + " --annotations annotations.txt" * annotated
    return time_fits(bench, data, options, "annotated" if annotated else "summary mcmc", peer, partial(_share, data))
