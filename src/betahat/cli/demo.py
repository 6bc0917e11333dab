"""`betahat demo` simulates a small example and fits it."""

from dataclasses import replace
from itertools import count
from pathlib import Path

import click

from betahat.api import REPORT
from betahat.cli import options
from betahat.cli.fit import loading_plots
from betahat.cli.job import Job, tell
from betahat.cli.progress import say
from betahat.cli.record import shown_command


@click.command()
@options.seed
@options.running
@options.option("--out", type=options.FILE, metavar="DIR", help="The folder to write.  [default: a new betahat-demo]")
@options.overwrite
def demo(seed: int, threads: int | None, quiet: bool, out: Path | None, overwrite: bool) -> None:
    """Simulate a small cohort and three studies, and fit them.

    \b
    Example:
      betahat demo --out demo
    """
    from betahat.analyses.simulate.design import Design, StudyDesign
    from betahat.api.fit import fit
    from betahat.api.simulate import simulate

    plans = {
        "same_trait": StudyDesign(people=4000),
        "related_trait": StudyDesign(people=4000, correlation=0.6),
        "unrelated_trait": StudyDesign(people=4000, shared_causal=0),
    }
    design = Design(people=1000, variants=4000, ld=0.9, causal=40, heritability=0.4, studies=tuple(plans.values()))
    names = (Path(f"betahat-demo-{n}" if n > 1 else "betahat-demo") for n in count(1))
    out = out or next(name for name in names if overwrite or not name.exists())
    with Job(threads, quiet, out, overwrite).folder() as (folder, workers):
        say(f"Simulating {design.people:,} people and {len(plans)} studies. The first run also compiles the kernels.")
        data = simulate(design, seed, workers=workers)
        studies = [replace(study, name=name) for name, study in zip(plans, data.studies, strict=True)]
        cohort = replace(data.cohort, trait="a simulated trait")
        with loading_plots():
            result = fit(cohort, studies, check=True, seed=seed, workers=workers)
        from betahat.api.fit_folder import fill_folder  # Only now, since it imports Matplotlib.

        page = fill_folder(result, folder, workers, shown_command())
    truth = f"The truth: a heritability of {design.heritability}, from {design.causal} causal variants."
    tell(page.text(), truth, f"Report: {out.resolve() / REPORT}")
