"""A report is one HTML page that opens offline. Its findings come first, and then sections of plots and tables.

    Page("Height", ["Three loci were found."], [Section("Loci", [Plot(figure, "Caption."), Table(loci)])])

Every string is text, never markup. Make figures with `report.canvas`.
"""

import base64
import hashlib
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Self

import jinja2
import polars as pl
from matplotlib.figure import Figure

from betahat import __version__
from betahat.arguments import check_type
from betahat.data.dropped import Dropped
from betahat.display import Displayed
from betahat.report.canvas import HALF
from betahat.report.citations import references
from betahat.report.saving import image

_FOLDERS = re.compile(r"(?<![^\s(=,'\"])(?:~|\.\.?|[A-Z]:)?[/\\](?:[^\s/\\<>]+[/\\])+")
"""The folders of a path in a sentence. They often name a user, so a page leaves them out."""
_MOST_ROWS = 3000
_LONGEST_CELL = 300
_HEADINGS = {
    "mean": "Estimate",
    "low": "95% from",
    "high": "to",
    "se": "SE",
    "id": "Variant",
    "chrom": "Chr.",
    "pos": "Position",
    "lead": "Lead variant",
    "pip": "PIP",
    "lead_r2": "r² with lead",
    "nearest_gene": "Nearest gene",
    "lead_pip": "Lead PIP",
    "size": "Variants in set",
    "strained": "LD mismatch",
    "beta": "Effect",
    "joint_beta": "Joint effect",
    "neg_log10_p": "−log₁₀\u00a0p",
    "joint_neg_log10_p": "Joint −log₁₀\u00a0p",
    "lead_neg_log10_p": "Lead −log₁₀\u00a0p",
    "log10_bf": "log₁₀ Bayes factor",
    "mean_chi2": "Mean χ²",
    "n": "Sample size",
    "z": "z",
    "alpha": "α",
}


@dataclass(frozen=True)
class Plot:
    """A figure and its caption. Consecutive plots of half width are set side by side."""

    figure: Figure
    caption: str
    name: str = ""
    """What `betahat plot` calls it. The default is its section's title."""

    @property
    def wide(self) -> bool:
        """Whether it takes the page's whole width."""
        return self.figure.get_figwidth() > HALF

    @property
    def data_url(self) -> str:
        """The figure as SVG in a data URL, where it can run no script."""
        return "data:image/svg+xml;base64," + base64.b64encode(image(self.figure, "svg", dpi=144)).decode()


@dataclass(frozen=True)
class Table:
    """A frame and its caption. The first `limit` rows show until the reader sorts, searches or asks for more."""

    frame: pl.DataFrame
    caption: str = ""
    limit: int = 50

    def __post_init__(self) -> None:
        """Leave out the ends of intervals, and the probabilities of sets, if the method gave none."""
        optional = self.frame.select(name for name in ("low", "high", "probability") if name in self.frame)
        empty = [column.name for column in optional.fill_nan(None) if len(column) and column.is_null().all()]
        object.__setattr__(self, "frame", self.frame.drop(empty))

    @property
    def headings(self) -> list[str]:
        """The column names, in words."""
        return [_heading(name) for name in self.frame.columns]

    @property
    def numeric(self) -> list[bool]:
        """Which columns are numbers."""
        return [kind.is_numeric() for kind in self.frame.dtypes]

    @property
    def rows(self) -> list[list[str]]:
        """The cells as they are shown."""
        return [[format_value(value) for value in row] for row in self.frame.head(_MOST_ROWS).iter_rows()]


def _heading(name: str) -> str:
    """Put a column's name into words. An interval or standard error follows its estimate, so omits that name."""
    key = re.sub(r".*_(low|high|se)$", r"\1", name)
    if key in _HEADINGS:
        return _HEADINGS[key]
    return name.replace("_", " ").capitalize() if name.islower() else name


def spaced_list(column: str) -> pl.Expr:
    """Put a space after each comma in a column of joined names, so that its cells can wrap."""
    return pl.col(column).str.replace_all(",", ", ")


@dataclass(frozen=True)
class Bullets:
    """A list of sentences."""

    items: Sequence[str]


Element = str | Bullets | Plot | Table
"""A string is a paragraph."""


@dataclass(frozen=True)
class Section:
    """A heading and what stands under it. A section with no elements is left out."""

    title: str
    elements: Sequence[Element]


@dataclass(frozen=True, repr=False)
class Page(Displayed):
    """A report, which can be saved as one HTML file.

    Attributes:
        title: The heading of the page.
        findings: The main results, as sentences.
        sections: The plots and tables, under their headings.
        cautions: Sentences on what puts the findings in doubt. The page shows them first.
        data: Sentences on the samples, covariates and studies that were analysed.
        command: The command that made the result, with nothing in it that could name a person.
        methods: A paragraph for a paper. The page ends with it, and with the references that it cites.
    """

    title: str
    findings: Sequence[str]
    sections: Sequence[Section]
    cautions: Sequence[str] = ()
    data: Sequence[str] = ()
    command: str = ""
    methods: str = ""

    def plots(self) -> dict[str, Plot]:
        """Give the plots in order, by names that differ and that suit a file."""
        named: dict[str, Plot] = {}
        for section in self.sections:
            for plot in (element for element in section.elements if isinstance(element, Plot)):
                name = stem = "-".join(re.findall(r"\w+", plot.name or section.title)).lower()[:60] or "figure"
                number = 1
                while name in named:
                    number += 1
                    name = f"{stem}-{number}"
                named[name] = plot
        return named

    def html(self) -> str:
        """Render the whole page, which refers to no other file."""
        script = _resource("tables.js")
        return _template().render(
            page=self,
            version=__version__,
            names={plot.figure: name for name, plot in self.plots().items()},
            references=references(self.methods),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )

    def text(self) -> str:
        """Give the findings and then the cautions, each on its own line, for a terminal."""
        return "\n".join([*self.findings, *(f"Warning: {caution}" for caution in self.cautions)])

    def write(self, path: str | Path) -> Self:
        """Save the page as an HTML file, and return it."""
        check_type("path", path, str, Path)
        Path(path).write_text(self.html(), encoding="utf-8", errors="replace")
        return self

    def _facts(self) -> dict[str, object]:
        return {"title": self.title, "findings": len(self.findings), "cautions": len(self.cautions)}


def _resource(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


@cache
def _template() -> jinja2.Template:
    def without_folders(value: object) -> object:
        return _FOLDERS.sub("", value) if type(value) is str and ("/" in value or "\\" in value) else value

    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined, finalize=without_folders
    )
    return environment.from_string(_resource("page.html"))


def dropped_section(dropped: Dropped, caption: str = "dropped.tsv lists each of them.") -> Section:
    """Count the samples and variants left out for each reason. The section names no individual and no folder."""
    if dropped.is_empty():
        return Section("Left out", ["No variant or sample was left out."])
    counts = dropped.group_by("kind", "source", "reason", maintain_order=True).len()
    table = counts.select(
        What=pl.col("kind").replace({"person": "Samples", "variant": "Variants"}),
        From=pl.col("source").str.replace(r"^.*[/\\]", ""),
        Why="reason",
        Number="len",
    )
    return Section("Left out", [Table(table, caption, limit=200)])


def notes_section(items: Sequence[str]) -> Section:
    """List a result's notes, such as how the input was read."""
    return Section("Notes", [Bullets(items)] if items else [])


def two_decimals(value: float) -> float:
    """Round to two decimal places. Adding 0.0 turns −0.0 into 0.0, which would otherwise print with its sign."""
    return round(value, 2) + 0.0


def format_value(value: object) -> str:
    """Write a value for a reader, with three significant digits, grouped thousands, and a dash if it is missing."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,.0f}" if isinstance(value, int) or 999 < abs(value) < 1e12 else f"{value:.3g}"
    text = str(value)
    return text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "…"
