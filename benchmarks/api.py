"""Each job as a user's script would do it, on the files of the current folder: python api.py THREADS JOB [WORD]."""

import sys
from pathlib import Path

import betahat

WORKERS = betahat.Workers(int(sys.argv[1]))


def _cohort(genotypes="cohort.bed", **options):
    return betahat.read_cohort(betahat.read_genotypes(genotypes, workers=WORKERS), "trait.tsv", **options)


def _studies():
    return WORKERS.map(betahat.read_study, sorted(Path().glob("study*.tsv")))


def _fit(*evidence, **options):
    fit = betahat.fit(*evidence, **options, workers=WORKERS)
    fit.variants.select("id", "beta", converged=fit.converged).write_ipc("fit.arrow")


def igess():
    _fit(_cohort(), _studies(), model="igess")


def select():
    _fit(_cohort(), _studies(), model="igess", options=betahat.FitOptions(select=True, outer_split=False))


def joint(panel=None):
    _fit(_cohort(), _studies(), panel and betahat.read_genotypes(panel))


def alone(link="linear"):
    _fit(_cohort(), options=betahat.FitOptions(link=link))


def one_chain(sweeps):
    _fit(_cohort(), options=betahat.FitOptions(chains=1, max_iterations=int(sweeps)))


def summary(inference):
    _fit(None, _studies(), betahat.read_ld("ld"), inference=inference)


def annotated():
    _fit(None, _studies(), betahat.read_ld("ld"), annotations=betahat.read_annotations("annotations.txt"))


def enrich():
    sets = betahat.read_gene_sets("sets.gmt")
    genes = betahat.read_genes("genes.tsv")
    found = betahat.enrich(None, _studies(), betahat.read_ld("ld"), gene_sets=sets, genes=genes, workers=WORKERS)
    sys.exit(None if found.converged else "enrich did not converge")


def ld():
    betahat.build_ld(betahat.read_genotypes("panel"), workers=WORKERS)


def score(genotypes):
    people = betahat.read_genotypes(genotypes, workers=WORKERS)
    scores = betahat.score(people, betahat.read_weights("weights.txt.gz"), workers=WORKERS)
    scores.table.write_csv("ours.tsv", separator="\t")


def gwas(genotypes):
    betahat.write_ssf(betahat.gwas(_cohort(genotypes, covar="covar.tsv"), test="plain", workers=WORKERS), "ours.tsv")


def mixed_gwas():
    betahat.write_ssf(betahat.gwas(_cohort(), workers=WORKERS), "ours.tsv")


if __name__ == "__main__":
    globals()[sys.argv[2]](*sys.argv[3:])
