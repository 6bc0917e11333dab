"""betahat qc."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from betahat.cli import options
from betahat.cli.progress import printable, say, working

if TYPE_CHECKING:
    from betahat.analyses.qc import QC


def _limit(name: str, text: str, most: float = 1) -> options.Decorator:
    return click.option(name, type=click.FloatRange(0, most), metavar="X", help=text)


@click.command()
@options.genotypes(required=True)
@click.option("--preset", type=click.Choice(["default", "igess"]), default="default", help="A set of limits.")
@_limit("--max-person-missing", "A person's share of missing calls.  [default: 0.05]")
@_limit("--max-variant-missing", "A variant's share of missing calls.  [default: 0.05]")
@_limit("--min-maf", "Minor allele frequency.  [default: 0.01]", 0.5)
@_limit("--min-hwe-p", "Exact Hardy–Weinberg p-value.  [default: 1e-6]")
@_limit("--min-info", "Imputation quality.  [default: 0.3]")
@_limit("--max-kinship", "0.354 removes only duplicates, and 0.5 nobody.  [default: 0.0884]", 0.5)
@_limit("--max-relatedness", "Use relatedness over all variants in place of kinship.", 2)
@click.option(
    "--pheno",
    type=options.FILE,
    metavar="FILE",
    help="Case status or batch, by id. Call rate and frequency must then pass within each group.",
)
@click.option("--pheno-name", metavar="COLUMN", help="The groups' column, if the table has several.")
@click.option(
    "--components", type=click.IntRange(0, 100), default=10, metavar="N", show_default=True, help="To compute."
)
@options.seed
@options.running
@options.out_folder
def qc(
    genotypes: options.GenotypeFiles,
    preset: str,
    pheno: Path | None,
    pheno_name: str | None,
    components: int,
    seed: int,
    threads: int | None,
    quiet: bool,
    out: Path,
    overwrite: bool,
    **limits: Any,
) -> None:
    """Clean a cohort, and compute its principal components.

    The input is never changed: the result is lists for --keep, --extract and --covar.

    \b
    Example:
      betahat qc --genotypes raw --out qc
      betahat fit --genotypes raw --keep qc/keep.txt --extract qc/extract.txt \\
          --covar qc/covariates.tsv --pheno traits.tsv --out fit
    """
    if pheno_name and not pheno:
        raise click.UsageError("--pheno-name needs --pheno")
    from betahat.analyses.qc import PRESETS
    from betahat.analyses.qc import qc as run
    from betahat.cli import inputs
    from betahat.formats.output import output_folder
    from betahat.report.qc import findings

    given = {name: limit for name, limit in limits.items() if limit is not None}
    if "max_kinship" in given:
        given.setdefault("max_relatedness", None)
    filters = replace(PRESETS[preset], **given)
    with output_folder(out, overwrite) as folder, working(threads, quiet) as workers:
        chosen, groups = inputs.genotypes(genotypes), None
        if pheno:
            cohort = inputs.cohort(chosen, options.PhenoFiles(pheno, pheno_name))
            chosen, groups = cohort.genotypes, cohort.phenotype
        result = run(chosen, filters=filters, groups=groups, components=components, seed=seed, workers=workers)
        _write(result, seed, folder)
    say("\n".join(result.notes))
    click.echo(printable("\n".join([*findings(result), f"Report: {out / 'report.html'}"])))


def _write(result: "QC", seed: int, folder: Path) -> None:
    from betahat.data.variants import full_names
    from betahat.formats.output import provenance, write_json, write_table
    from betahat.report.qc import qc_page

    clean = result.genotypes
    # The alleles of a multi-allelic site share an id, and one may pass while another fails.
    shared = clean.variants["id"].is_in(result.variants.filter(kept=False)["id"].implode())
    names = full_names(clean.variants).zip_with(shared, clean.variants["id"]).fill_null(clean.variants["id"])
    for name, ids in (("keep", clean.people.select("FID", "IID")), ("extract", names.to_frame())):
        ids.write_csv(folder / f"{name}.txt", separator="\t", include_header=False, quote_style="never")
    for name in ("people", "variants", "relatives", "dropped"):
        write_table(getattr(result, name), folder / f"{name}.tsv")
    if result.variance_explained:
        write_table(result.components, folder / "covariates.tsv")
    summary = {
        "format_version": 1,
        "people": clean.shape[0],
        "variants": clean.shape[1],
        "filters": asdict(result.filters),
        "variance_explained": result.variance_explained,
        "notes": result.notes,
        "seed": seed,
    }
    write_json(summary | provenance(), folder / "summary.json")
    qc_page(result).write(folder / "report.html")
