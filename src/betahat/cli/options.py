"""The options that commands share, each defined once. `cli.inputs` reads what they name.

@click.command()
@options.genotypes(required=True)   # genotypes: GenotypeFiles, with the keep and exclude lists
@options.pheno(required=True)       # pheno: PhenoFiles
@options.sumstats()                 # sumstats: tuple[StudyFile, ...]
@options.ld()                       # ld: str | None
@options.seed                       # seed: int
@options.running                    # threads: int | None, quiet: bool
@options.out_folder                 # out: Path, overwrite: bool
"""

import math
import re
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields, replace
from functools import reduce, wraps
from pathlib import Path
from typing import Any

import click

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

FILE = click.Path(path_type=Path)
"""A file to read. Its reader reports a missing one, with the exit status of any other bad input."""
_NUMBER = re.compile(r"[-+]?\d+(,\d{3})*(\.\d*)?([eE][-+]?\d+)?")


@dataclass(frozen=True)
class GenotypeFiles:
    """Genotypes, and the lists that choose among their people and variants."""

    genotypes: str
    keep: Path | None = None
    remove: Path | None = None
    extract: Path | None = None
    exclude: Path | None = None
    regions: str | None = None
    exclude_regions: str | None = None


@dataclass(frozen=True)
class PhenoFiles:
    """A trait and its covariates."""

    pheno: Path | None = None
    """Without it, the trait is the one in the fam or psam file."""
    pheno_name: str | None = None
    covar: tuple[Path, ...] = ()
    covar_name: tuple[str, ...] = ()


@dataclass(frozen=True)
class StudyFile:
    """A summary file and the facts given beside it."""

    path: Path
    name: str | None = None
    n: float | None = None
    cases: float | None = None
    controls: float | None = None
    ld: str | None = None
    chain: str | Path | None = None
    columns: dict[str, str] = field(default_factory=dict)
    """From a meaning, such as "beta", to the name of the column that has it."""


class _StudyFileType(click.ParamType):
    name = "FILE[,KEY=VALUE]..."

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> StudyFile:
        path, *facts = re.split(r",\s*(?=\w+=)", value)
        study: dict[str, Any] = {"columns": {}}
        for key, _, text in (fact.partition("=") for fact in facts):
            key = key.lower()
            if not text or key in study or key in study["columns"]:
                self.fail(f"{path}: give {key}= once, with a value", param, ctx)
            if key in ("name", "ld", "chain"):
                study[key] = text
            elif key in ("n", "cases", "controls") and _NUMBER.fullmatch(text):
                study[key] = float(text.replace(",", ""))
                if not 1 <= study[key] < math.inf:
                    self.fail(f"{path}: {key}={text} is not a number of people", param, ctx)
            else:
                study["columns"][key] = text
        return StudyFile(Path(path).expanduser(), **study)


def _together(*decorators: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, outer: outer(inner), reversed(decorators), command)


def _bundled(bundle: type) -> Decorator:
    """Pass the options named by a dataclass's fields as one argument, named as the first; None if none is given."""
    first = fields(bundle)[0]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gather(**given: Any) -> Any:
            values = {item.name: given.pop(item.name) for item in fields(bundle)}
            named = [name for name, value in values.items() if value]
            if named and first.default is MISSING and first.name not in named:
                raise click.UsageError(f"--{named[0].replace('_', '-')} needs --{first.name}")
            return command(**given, **{first.name: bundle(**values) if named else None})

        return gather

    return decorate


def _split_commas(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name.strip() for value in values for name in value.split(",") if name.strip())


def genotypes(required: bool = False) -> Decorator:
    """--genotypes and the lists, as the argument `genotypes`."""
    return _together(
        click.option(
            "--genotypes",
            required=required,
            metavar="PATH",
            help="A bed, pgen, bgen, VCF or BCF file, a PLINK prefix, or a pattern such as 'chr{1..22}'.",
        ),
        click.option("--keep", type=FILE, metavar="FILE", help="Use only the people listed; FILE,pop=EUR picks rows."),
        click.option("--remove", type=FILE, metavar="FILE", help="Leave out the people listed."),
        click.option("--extract", type=FILE, metavar="FILE", help="Use only the variants listed."),
        click.option("--exclude", type=FILE, metavar="FILE", help="Leave out the variants listed."),
        click.option("--regions", metavar="REGIONS", help="Use only these: a file, or 21,22:1-20000000."),
        click.option("--exclude-regions", metavar="REGIONS", help="Leave out these regions."),
        _bundled(GenotypeFiles),
    )


def pheno(required: bool = False, several: bool = False) -> Decorator:
    """--pheno, --covar and their column names, as the argument `pheno`. `several` traits are joined by commas."""
    one = click.option("--pheno-name", metavar="COLUMN", help="The trait, if the table has several.")
    many = click.option(
        "--pheno-name",
        multiple=True,
        callback=lambda *given: ",".join(_split_commas(*given)),
        metavar="COLUMNS",
        help="The traits, such as ldl,hdl.",
    )
    return _together(
        click.option("--pheno", type=FILE, required=required, metavar="FILE", help="A table of traits, by id."),
        many if several else one,
        click.option("--covar", type=FILE, multiple=True, metavar="FILE", help="Covariates, by id; repeatable."),
        click.option(
            "--covar-name",
            multiple=True,
            callback=_split_commas,
            metavar="COLUMNS",
            help="The covariates to use, such as age,PC1, from --covar or --pheno.  [default: all in --covar]",
        ),
        _bundled(PhenoFiles),
    )


chain = click.option(
    "--chain", type=FILE, metavar="FILE", help="Lift the weights or studies to the genotypes' build with this."
)


def lifted(files: tuple[StudyFile, ...], chain: Path | None) -> tuple[StudyFile, ...]:
    """Hand --chain to each study that has no chain= of its own."""
    return tuple(replace(file, chain=file.chain or chain) for file in files)


def _with_chain(command: Command) -> Command:
    @wraps(command)
    def gather(sumstats: tuple[StudyFile, ...], chain: Path | None, **given: Any) -> Any:
        if chain and not sumstats:
            raise click.UsageError("--chain needs --sumstats")
        return command(sumstats=lifted(sumstats, chain), **given)

    return gather


def sumstats(required: bool = False, chain_too: bool = True) -> Decorator:
    """--sumstats, any number of times, and --chain, as the argument `sumstats`."""
    option = click.option(
        "--sumstats",
        type=_StudyFileType(),
        multiple=True,
        required=required,
        help="GWAS summary statistics, as downloaded; repeat it for each study. After the file, give what it "
        "lacks: n=5000, cases= and controls=, name=, ld=PATH for another ancestry, chain=FILE for another "
        "build, or the column that holds a quantity, as in beta=EFFECT.",
    )
    return _together(option, chain, _with_chain) if chain_too else option


def ld(required: bool = False) -> Decorator:
    """--ld."""
    return click.option(
        "--ld", required=required, metavar="PATH", help="A folder made by `betahat ld`, or any genotypes."
    )


annotations = click.option(
    "--annotations",
    type=FILE,
    multiple=True,
    metavar="FILE",
    help="Categories of variants: a BED or ldsc .annot file; repeatable.",
)


def prevalence(gives: str) -> Decorator:
    """--prevalence, and what it adds to this command."""
    share = click.FloatRange(0, 1, min_open=True, max_open=True)
    return click.option("--prevalence", type=share, metavar="SHARE", help=f"Of the disease in the population; {gives}.")


inference = click.option(
    "--inference",
    type=click.Choice(["mcmc", "vb"], case_sensitive=False),
    help="vb is the fast route to weights, but overstates PIPs.  [default: mcmc; vb in IGESS]",
)
seed = click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="N", help="Seeds every random choice."
)
running = _together(
    click.option(
        "--threads",
        type=click.IntRange(1, 1024),
        metavar="N",
        help="No result depends on it.  [default: the cores granted]",
    ),
    click.option("--quiet", is_flag=True, help="Show no progress and no account of the input."),
)
overwrite = click.option("--overwrite", is_flag=True, help="Replace an earlier result.")
_OUT = click.Path(path_type=Path)
out_folder = _together(
    click.option("--out", type=_OUT, required=True, metavar="DIR", help="The folder to write."), overwrite
)
out_file = _together(
    click.option("--out", type=_OUT, required=True, metavar="FILE", help="The file to write."), overwrite
)
