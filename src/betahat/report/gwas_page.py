"""The report of a cohort's association tests: Manhattan and QQ plots, and the lead variants."""

import polars as pl

from betahat.data.study import Study
from betahat.report.genome_plots import (
    MOST_PEAKS,
    peaks,
    plot_manhattan,
    plot_qq,
    single_snp_tests,
    with_genes,
)
from betahat.report.page import Element, Page, Plot, Section, Table, dropped_section
from betahat.report.sentences import PROGRAM, QQ_CAPTION
from betahat.stats.p_values import GENOME_WIDE, genomic_inflation

_HIGH_INFLATION = 1.2
"""From this λ on, the report says what can cause it."""


def gwas_page(study: Study, genes: pl.DataFrame | None = None, *, mixed: bool = True) -> Page:
    """Make the report of `betahat gwas`, whose tests are those of the mixed model or else of plain regression."""
    tests = single_snp_tests(study)
    findings = [
        *study.reading,
        f"Of {len(tests):,} variants tested, {(tests['neg_log10_p'] > GENOME_WIDE).sum():,} have p < 5e-8.",
    ]
    if genomic_inflation(tests["log_p"].to_numpy()) >= _HIGH_INFLATION:
        confounding = "" if mixed else " So do relatives and population structure, which the mixed model allows for."
        findings.append(
            f"Many true effects raise λ, above all in a large cohort or one with long-range LD.{confounding}"
        )
    caption = "Each point is a variant, and the lead variants are orange. The dashed line is at p = 5e-8."
    plots = [Plot(plot_manhattan(study, genes=genes), caption, "manhattan"), Plot(plot_qq(study), QQ_CAPTION, "qq")]
    sections = [
        Section("Association", plots),
        Section("Lead variants", _leads(tests, genes)),
        dropped_section(study.dropped, caption=""),
    ]
    return Page(f"Association tests of {study.name}", findings, sections, methods=_methods(study, mixed))


def _leads(tests: pl.DataFrame, genes: pl.DataFrame | None) -> list[Element]:
    leads = tests[peaks(tests)].with_columns(start="pos", end="pos", beta=pl.col("z") * pl.col("se"))
    if leads.is_empty():
        return []
    columns = ["id", "chrom", "pos", "effect_allele", "frequency", "beta", "se", "neg_log10_p"]
    table = with_genes(leads, genes).select(*columns, *["nearest_gene"] * (genes is not None))
    caption = "Significant variants with no stronger lead within 1 Mb. They may still be in LD."
    return [Table(table, caption + (f" Only {MOST_PEAKS:,} are listed." if len(leads) == MOST_PEAKS else ""), 20)]


def _methods(study: Study, mixed: bool) -> str:
    design = "".join(f" {sentence}" for sentence in study.reading if not sentence.startswith("The genomic inflation"))
    sentences = [f"We tested each variant for association with {study.name}, using {PROGRAM}.{design}"]
    if mixed:
        sentences.append(
            "Where the markers allowed it, a genomic kinship that left out the tested variant's chromosome accounted "
            "for relatedness (Yang et al. 2014). Small p-values were calibrated by a saddlepoint approximation (Dey et "
            "al. 2017)."
        )
    return " ".join([*sentences, "The threshold of genome-wide significance was p < 5e-8."])
