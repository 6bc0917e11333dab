"""The command line. A command parses, reads, calls one API function and writes.

Commands import the numerical layers inside their bodies, so `--help` loads none of them.
"""

import atexit
import gc
import logging
import os
import signal
import sys
from importlib import import_module

import click

from betahat import __version__
from betahat.cli.record import WORDS
from betahat.errors import InputError

COMMANDS = (
    "demo",
    "fit",
    "check",
    "ld",
    "enrich",
    "traits",
    "ldsc",
    "cojo",
    "region",
    "meta",
    "score",
    "evaluate",
    "qc",
    "gwas",
    "simulate",
    "plot",
)
"""Each command is the function of that name in the module of that name, in the order that --help lists."""

_PATTERNS = ("--genotypes", "--ld", "--reference")
"""The options that take a pattern of file names, which the shell expands unless it is quoted."""


def _refuse_repeats(command: click.Command, words: list[str]) -> None:
    """Refuse two values for one option. Click would silently keep the last, or complain without naming the option."""
    given = [word.partition("=")[0] for word in words]
    for option in command.params:
        if isinstance(option, click.Option) and not (option.multiple or option.is_flag):
            name = option.opts[0]
            if name in _PATTERNS and (given.count(name) > 1 or _expanded(name, words)):
                raise click.UsageError(f"give {name} once; name several files with a quoted pattern, as 'chr{{1..22}}'")
            if given.count(name) > 1:
                raise click.UsageError(f"give {name} once")


def _expanded(name: str, words: list[str]) -> bool:
    """Whether several words follow the option, as when the shell expands a pattern."""
    return any(word == name and not later.startswith("-") for word, later in zip(words, words[2:], strict=False))


class _Commands(click.Group):
    """Imports a command only when it is wanted, and turns expected errors into one line with exit status 1."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"betahat.cli.{cmd_name}"), cmd_name) if cmd_name in COMMANDS else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, words = super().resolve_command(ctx, args)
        if command:
            _refuse_repeats(command, words)
        ctx.meta[WORDS] = tuple(words)
        return name, command, words

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(str(error)) from error
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            raise click.ClickException(cause) from error
        except MemoryError as error:
            raise click.ClickException(f"out of memory ({error}); ask for more, or use fewer --threads") from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="betahat")
def cli() -> None:
    """Risk loci, heritability and polygenic scores from a cohort, GWAS summary statistics, or both.

    Start with: betahat demo
    """


def main() -> None:
    """Run the command line. betahat's own threads use all the cores, so BLAS is limited to one thread."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Polars' allocator otherwise keeps freed memory for a second, in four arenas a core.
    arenas = max(1, (os.cpu_count() or 1) // 2)
    os.environ.setdefault("_RJEM_MALLOC_CONF", f"narenas:{arenas},dirty_decay_ms:100,muzzy_decay_ms:0")
    # A scheduler sends SIGTERM at a job's time limit. Exiting normally removes the unfinished output.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    logging.disable()  # Dask would log tracebacks of faults that are retried, or else reported in one line.
    gc.set_threshold(100_000)  # Imports make many objects and no garbage.
    atexit.register(gc.freeze)  # Collecting the libraries' objects at exit would take a quarter of a small job.
    cli(sys.argv[1:], prog_name="betahat")
