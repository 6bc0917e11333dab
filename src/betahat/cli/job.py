"""Where a command runs and writes, and what it prints when it is done.

A command that takes one of the decorators `file_job`, `folder_job` and `long_job` gets a `Job` as its argument `job`.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from betahat.api import REPORT
from betahat.cli import options
from betahat.cli.progress import printable, say, warn, working
from betahat.parallel import Workers

if TYPE_CHECKING:
    from betahat.data.dropped import Dropped
    from betahat.formats.checkpoints import Checkpoints
    from betahat.parallel.cluster import Cluster
    from betahat.report.page import Page


@dataclass(frozen=True)
class Job:
    """The options that say where a command runs and writes. Its output appears only if the work ends well."""

    threads: int | None
    quiet: bool
    out: Path
    overwrite: bool
    cluster: str | None = None
    checkpoint_every: float | None = None
    """Seconds between checkpoints, or None for a command that keeps none."""

    @contextmanager
    def file(self, *companions: str) -> Iterator[tuple[Path, Workers]]:
        """Yield the file to write, and the workers. `companions` are the endings of the files written beside it."""
        from betahat.formats.output import output_file

        with (
            output_file(self.out, self.overwrite, companions) as path,
            working(self.threads, self.quiet) as workers,
        ):
            yield path, workers

    @contextmanager
    def folder(self) -> Iterator[tuple[Path, Workers]]:
        """Yield the folder to fill, and the workers. Any checkpoints stay until the output is in place."""
        from betahat.formats.output import output_folder

        with (
            self._checkpoints() as checkpoints,
            output_folder(self.out, self.overwrite) as folder,
            self._connection() as cluster,
            working(self.threads, self.quiet) as workers,
        ):
            if checkpoints and checkpoints.files():
                say(f"{checkpoints.folder}: resuming from any checkpoint of the same data and options")
            try:
                yield folder, replace(workers, cluster=cluster, checkpoints=checkpoints)
            except BaseException:
                if checkpoints and checkpoints.files():
                    say(f"Run the same command to resume from {checkpoints.folder}, or else delete that folder.")
                raise

    def show(self, page: "Page") -> None:
        """Print a report's findings, and where the report is."""
        tell(page.text(), f"Report: {self.out / REPORT}")

    def _checkpoints(self) -> AbstractContextManager["Checkpoints | None"]:
        if self.checkpoint_every is None:
            return nullcontext()
        from betahat.formats.checkpoints import Checkpoints

        return Checkpoints(f"{self.out.resolve()}.checkpoint", self.checkpoint_every, warn)

    def _connection(self) -> AbstractContextManager["Cluster | None"]:
        if self.cluster is None:
            return nullcontext()
        from betahat.parallel.cluster import Cluster

        say(f"{self.cluster}: waiting for the scheduler and a worker")
        return Cluster(self.cluster)


_as_job = options.gathered("job", Job)
file_job = options.together(options.running, options.out_file, _as_job)
folder_job = options.together(options.running, options.out_folder, _as_job)
long_job = options.together(options.running, options.cluster_and_checkpoints, options.out_folder, _as_job)
"""For the commands that write a folder and can run for hours."""


def tell(*lines: str) -> None:
    """Print findings on stdout."""
    click.echo(printable("\n".join(lines)))


def say_dropped(dropped: "Dropped") -> None:
    """Count what was left out, for a command that writes no list of it."""
    for (kind, source, reason), rows in dropped.group_by("kind", "source", "reason", maintain_order=True):
        what = f"variants, such as {rows['id'][0]}" if kind == "variant" else "people"
        say(f"{source}: left out {len(rows):,} {what}: {reason}")
