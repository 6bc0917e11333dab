"""betahat evaluate."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from betahat.cli import options
from betahat.cli.progress import printable, say, working
from betahat.cli.score import min_matched_option, read_all_weights, weights_option

if TYPE_CHECKING:
    from betahat.analyses.evaluate import Evaluation


@click.command()
@weights_option
@options.chain
@min_matched_option
@click.option(
    "--scores", type=options.FILE, metavar="FILE", help="A table of scores, in place of weights and genotypes."
)
@options.genotypes()
@options.pheno()
@click.option("--prevalence", type=float, metavar="K", help="Add R² on the liability scale.")
@click.option(
    "--quantiles",
    type=click.IntRange(2, 100),
    default=10,
    metavar="N",
    show_default=True,
    help="The groups into which people are cut by score.",
)
@options.running
@options.out_folder
def evaluate(
    weights: tuple[Path, ...],
    chain: Path | None,
    min_matched: float,
    scores: Path | None,
    genotypes: options.GenotypeFiles | None,
    pheno: options.PhenoFiles | None,
    prevalence: float | None,
    quantiles: int,
    threads: int | None,
    quiet: bool,
    out: Path,
    overwrite: bool,
) -> None:
    """Measure how well scores predict a trait in new people.

    \b
    Examples:
      betahat evaluate --weights cad_fit --genotypes new --pheno new.tsv --prevalence 0.05 --out accuracy
      betahat evaluate --scores scores.tsv --pheno new.tsv --covar pcs.tsv --out accuracy
    """
    if bool(scores) == bool(weights) or bool(weights) != bool(genotypes):
        raise click.UsageError("give --weights with --genotypes, or else --scores")
    from betahat.analyses.evaluate import evaluate as run
    from betahat.analyses.score import score
    from betahat.cli import inputs
    from betahat.formats.output import output_folder
    from betahat.formats.scores import read_scores
    from betahat.report.evaluation import findings

    with output_folder(out, overwrite) as folder, working(threads, quiet) as workers:
        notes: tuple[str, ...] = ()
        if genotypes:
            given, needed = read_all_weights(weights, chain)
            cohort = inputs.cohort(inputs.genotypes(genotypes, needed), pheno)
            scored = score(cohort.genotypes, given, min_matched=min_matched, workers=workers)
            values, notes = scored.by_name(), scored.notes
            say("\n".join(notes))
        elif scores:
            people, values = read_scores(scores)
            cohort = inputs.cohort(people, pheno)
            values = {name: column[cohort.genotypes.columns] for name, column in values.items()}
        result = run(cohort, values, prevalence=prevalence, quantiles=quantiles)
        _write(result, notes, folder)
    say("\n".join(findings(result)))
    click.echo(printable(str(out / "report.html")))


def _write(result: "Evaluation", matching: tuple[str, ...], folder: Path) -> None:
    from betahat.formats.output import provenance, write_json, write_table
    from betahat.report.evaluation import evaluation_page

    write_table(result.metrics, folder / "metrics.tsv")
    write_table(result.quantiles, folder / "quantiles.tsv")
    facts = {"format_version": 1, "trait": result.trait, "people": result.people, "cases": result.cases}
    summary = facts | {"metrics": result.metrics.to_dicts(), "notes": [*result.notes, *matching]}
    write_json(summary | provenance(), folder / "summary.json")
    evaluation_page(result, matching).write(folder / "report.html")
