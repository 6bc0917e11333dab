"""The options that commands share, each defined once. `cli.inputs` reads what they name.

A decorator adds a group of options, and passes the command one argument for the group:

    @click.command()
    @options.genotypes(required=True)   # genotypes: GenotypeFiles, with the keep and exclude lists
    @options.pheno()                    # pheno: PhenoFiles | None
    @options.sumstats()                 # sumstats: tuple[StudyFile, ...]
    @options.ld()                       # ld: str | None
    @options.seed                       # seed: int
    @folder_job                         # job: Job, from `cli.job`
"""

import math
import os
import re
import sys
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields, replace
from functools import partial, reduce, wraps
from pathlib import Path
from typing import Any, Literal

import click

from betahat.parallel import granted_cores

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

FILE = click.Path(path_type=Path)
"""A file to read. Its reader reports a missing one, with the exit status of any other bad input."""
_NUMBER = re.compile(r"[-+]?\d+(,\d{3})*(\.\d*)?([eE][-+]?\d+)?")
_BEFORE_KEY = re.compile(r",\s*(?=\w+=)")
_LD_KEYS: dict[str, click.ParamType] = {
    "people": click.IntRange(1),
    "variants": FILE,
    "frequencies": click.STRING,
    "counted": click.Choice(["listed", "minor"]),
    "shrink": click.FLOAT,
}


class _Option(click.Option):
    def get_help_extra(self, ctx: click.Context) -> click.types.OptionHelpExtra:
        """Omit a number's range from --help. The error for a value outside it gives the range."""
        extra = super().get_help_extra(ctx)
        extra.pop("range", None)
        return extra


option = partial(click.option, cls=_Option)


def choice(name: str, choices: str, text: str, default: str | None = None) -> Decorator:
    """An option that takes one of these words, in any letter case."""
    kind = click.Choice(choices.split(), case_sensitive=False)
    return option(name, type=kind, default=default, show_default=True, help=text)


Lists = dict[str, Path | str]
"""Those of --extract, --exclude, --regions and --exclude-regions that were given, named as `apply_lists` names them."""


@dataclass(frozen=True)
class GenotypeFiles:
    """Genotypes, and the lists that choose among their people and variants."""

    genotypes: str
    sample: Path | None = None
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
    """A file of summary statistics, and the KEY=VALUE settings that follow its name."""

    path: Path
    name: str | None = None
    n: float | None = None
    cases: float | None = None
    controls: float | None = None
    ld: str | None = None
    chain: str | Path | None = None
    overlap: Literal["none", "inside"] | float | None = None
    columns: dict[str, str] = field(default_factory=dict)
    """Maps a quantity, such as "beta", to the name of the column that holds it."""
    lists: Lists = field(default_factory=dict)
    """They are the same for every study. If the command has genotypes, the lists are theirs instead."""


def ld_settings(text: str) -> tuple[str, dict[str, Any]]:
    """Split --ld into its path and the KEY=VALUE settings that follow it, which are arguments of `import_ld`."""
    path, *facts = [text] if Path(text).exists() else _BEFORE_KEY.split(text)
    settings = {}
    for key, _, value in (fact.partition("=") for fact in facts):
        if key not in _LD_KEYS or key in settings or not value:
            raise click.UsageError(f"--ld: found {key}={value}, expected each of {'=, '.join(_LD_KEYS)}= at most once")
        try:
            settings[key] = _LD_KEYS[key](value.replace(",", "") if key == "people" else value)
        except click.BadParameter as error:
            raise click.UsageError(f"--ld: {key}: {error.message}") from error
    return path, settings


class _StudyFileType(click.ParamType):
    name = "FILE[,KEY=VALUE]..."

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> StudyFile:
        path, *facts = _BEFORE_KEY.split(value)
        study: dict[str, Any] = {"columns": {}}
        for key, _, text in (fact.partition("=") for fact in facts):
            key = key.lower()
            is_size = key in ("n", "cases", "controls") and _NUMBER.fullmatch(text)
            if not text or key in (study if is_size or key in ("name", "ld", "chain", "overlap") else study["columns"]):
                self.fail(f"{path}: give {key}= once, with a value", param, ctx)
            if key in ("name", "ld", "chain"):
                study[key] = text
            elif key in _LD_KEYS and "ld" in study:
                study["ld"] += f",{key}={text}"
            elif key == "overlap":
                study[key] = float(text.replace(",", "")) if _NUMBER.fullmatch(text) else text.lower()
                if study[key] not in ("none", "inside") and not (text[0].isdigit() and isinstance(study[key], float)):
                    self.fail(f"{path}: overlap={text} is not none, inside or a number of shared samples", param, ctx)
            elif is_size:
                study[key] = float(text.replace(",", ""))
                if not 1 <= study[key] < math.inf:
                    self.fail(f"{path}: {key}={text} is not a number of people", param, ctx)
            else:
                study["columns"][key] = text
        return StudyFile(Path(path).expanduser(), **study)


def together(*decorators: Decorator) -> Decorator:
    """Combine decorators into one, as if they were stacked in this order."""
    return lambda command: reduce(lambda inner, outer: outer(inner), reversed(decorators), command)


def gathered(name: str, bundle: type) -> Decorator:
    """Pass the options named by a dataclass's fields as the one argument `name`. Absent ones keep their default."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gather(**given: Any) -> Any:
            values = {item.name: given.pop(item.name) for item in fields(bundle) if item.name in given}
            return command(**given, **{name: bundle(**values)})

        return gather

    return decorate


def _bundled(bundle: type) -> Decorator:
    """As `gathered`, for inputs: the argument is named as the first field, and is None if no option is given."""
    first = fields(bundle)[0]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gather(**given: Any) -> Any:
            values = {item.name: given.pop(item.name, None) for item in fields(bundle)}
            named = [name for name, value in values.items() if value]
            if named and first.default is MISSING and first.name not in named:
                raise click.UsageError(f"--{named[0].replace('_', '-')} needs --{first.name}")
            return command(**given, **{first.name: bundle(**values) if named else None})

        return gather

    return decorate


def _split_commas(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name.strip() for value in values for name in value.split(",") if name.strip())


_LISTS = ("extract", "exclude", "regions", "exclude_regions")
_variant_lists = together(
    option("--extract", type=FILE, metavar="FILE", help="Use only the variants listed."),
    option("--exclude", type=FILE, metavar="FILE", help="Leave out the variants listed."),
    option("--regions", metavar="REGIONS", help="Use only these regions: a file, or a list such as 21,22:1-20000000."),
    option("--exclude-regions", metavar="REGIONS", help="Leave out these regions."),
)


def taken_lists(given: dict[str, Any]) -> Lists:
    """Take the lists of variants out of a command's arguments."""
    return {name: value for name in _LISTS if (value := given.pop(name, None))}


def _lists_to_studies(command: Command) -> Command:
    """Without genotypes, the lists of variants go with the studies."""

    @wraps(command)
    def gather(**given: Any) -> Any:
        if given.get("sumstats") and not given.get("genotypes"):
            lists = taken_lists(given)
            given["sumstats"] = tuple(replace(file, lists=lists) for file in given["sumstats"])
        return command(**given)

    return gather


def genotypes(required: bool = False) -> Decorator:
    """--genotypes and the lists, as the argument `genotypes`."""
    return together(
        option(
            "--genotypes",
            required=required,
            metavar="PATH",
            help="A bed, pgen, bgen, VCF or BCF file, a PLINK prefix, or a pattern such as 'chr{1..22}'.",
        ),
        option("--sample", type=FILE, metavar="FILE", help="The .sample file of bgen files, if it has another name."),
        option(
            "--keep",
            type=FILE,
            metavar="FILE",
            help="Use only the samples listed. FILE,pop=EUR takes those whose column pop is EUR.",
        ),
        option("--remove", type=FILE, metavar="FILE", help="Leave out the samples listed."),
        _variant_lists,
        _lists_to_studies,
        _bundled(GenotypeFiles),
    )


def pheno(several: bool = False) -> Decorator:
    """--pheno, --covar and their column names, as the argument `pheno`. `several` traits are joined by commas."""
    one = option("--pheno-name", metavar="COLUMN", help="The trait's column, if the table has several.")
    many = option(
        "--pheno-name",
        multiple=True,
        callback=lambda *given: ",".join(_split_commas(*given)),
        metavar="COLUMNS",
        help="The traits, such as ldl,hdl.",
    )
    return together(
        option("--pheno", type=FILE, metavar="FILE", help="A table of sample ids and traits."),
        many if several else one,
        option(
            "--covar",
            type=FILE,
            multiple=True,
            metavar="FILE",
            help="A table of sample ids and covariates; repeatable.",
        ),
        option(
            "--covar-name",
            multiple=True,
            callback=_split_commas,
            metavar="COLUMNS",
            help="The covariates to use, such as age,PC1, from --covar or --pheno.  [default: all in --covar]",
        ),
        _bundled(PhenoFiles),
    )


chain = option(
    "--chain", type=FILE, metavar="FILE", help="A chain file, to lift studies or weights to the genotypes' build."
)
build = option(
    "--build", metavar="NAME", help="The genome build, such as GRCh37 or hg38.  [default: inferred, or unknown]"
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
    """--sumstats, any number of times, and --chain, as the argument `sumstats`.

    A command that requires it has no --genotypes, so it gets the lists of variants here.
    """
    files = option(
        "--sumstats",
        type=_StudyFileType(),
        multiple=True,
        required=required,
        help="GWAS summary statistics, as downloaded; repeat it for each study. Settings may follow the file "
        "name, after commas: n=5000, cases= and controls=, name=, ld=PATH for another ancestry, followed by any "
        "settings of --ld, chain=FILE for another genome build, overlap=none, inside or a number for the samples known "
        "to be shared with the cohort, or the column that holds a quantity, as in beta=EFFECT.",
    )
    lists = (_variant_lists, _lists_to_studies) if required else ()
    return together(files, chain, _with_chain, *lists) if chain_too else together(files, *lists)


def ld() -> Decorator:
    """--ld, as the argument `ld`."""
    return option(
        "--ld",
        metavar="PATH[,KEY=VALUE]...",
        help="The LD reference: a folder made by `betahat ld`, genotypes, or another program's LD, such as a matrix. "
        "What its files do not say may follow its name, as the options of `betahat ld --import`: people=, variants=, "
        "frequencies=, counted= and shrink=.",
    )


annotations = option(
    "--annotations",
    type=FILE,
    multiple=True,
    metavar="FILE",
    help="A BED file, or a table of annotations or prior weights; @ stands for the chromosome; repeatable.",
)


def prevalence(gives: str) -> Decorator:
    """--prevalence, and what it adds to this command."""
    share = click.FloatRange(0, 1, min_open=True, max_open=True)
    return option("--prevalence", type=share, metavar="SHARE", help=f"The population prevalence; {gives}.")


def inference(default: str | None = None) -> Decorator:
    """--inference. With no default, the model chooses."""
    text = "vb, variational Bayes, gives score weights faster but overstates probabilities."
    return choice("--inference", "mcmc vb", text if default else f"{text}  [default: mcmc; vb in IGESS]", default)


coverage = option(
    "--coverage",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.95,
    show_default=True,
    metavar="P",
    help="The probability that each credible set holds an effect.",
)
max_iterations = option(
    "--max-iterations", type=click.IntRange(1), metavar="N", help="Stop after N iterations, even if not converged."
)
seed = option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="N", help="The random seed.  [default: 0]"
)


def _limit_polars(ctx: click.Context, param: click.Parameter, threads: int | None) -> int | None:
    """Polars sizes its pool of threads when it is imported, which no command has yet done."""
    if "polars" not in sys.modules and (threads or "POLARS_MAX_THREADS" not in os.environ):
        os.environ["POLARS_MAX_THREADS"] = str(threads or granted_cores())
    return threads


running = together(
    option(
        "--threads",
        type=click.IntRange(1, 1024),
        callback=_limit_polars,
        metavar="N",
        help="Threads to use; no result depends on it.  [default: the cores granted]",
    ),
    option("--quiet", is_flag=True, help="Print no progress and no description of the input."),
)
cluster_and_checkpoints = together(
    option("--cluster", metavar="ADDRESS", help="Run on a Dask cluster, given its scheduler's address or file."),
    option(
        "--checkpoint-every",
        type=click.FloatRange(0),
        default=60,
        show_default=True,
        metavar="SECONDS",
        help="How often to save the work in DIR.checkpoint, from which the same command resumes; inf never saves.",
    ),
)
overwrite = option("--overwrite", is_flag=True, help="Replace an earlier result.")
_OUT = click.Path(path_type=Path)
out_folder = together(option("--out", type=_OUT, required=True, metavar="DIR", help="The folder to write."), overwrite)
out_file = together(option("--out", type=_OUT, required=True, metavar="FILE", help="The file to write."), overwrite)
min_matched = option(
    "--min-matched",
    type=click.FloatRange(0, 1),
    default=0.75,
    metavar="SHARE",
    show_default=True,
    help="Stop if the variants found hold less than this share of a score's variance.",
)
absent = together(
    choice("--absent", "reference missing", "What the calls that a variant-only or merged VCF lacks stand for."),
    option(
        "--fasta", type=FILE, metavar="FILE", help="The reference genome, where a VCF does not give the REF allele."
    ),
)


def weights(required: bool = False) -> Decorator:
    """--weights, any number of times."""
    text = "A fit's folder, a PGS Catalog file, or a table of ids, alleles and weights; repeatable."
    return option("--weights", type=FILE, multiple=True, required=required, metavar="DIR_OR_FILE", help=text)
