"""The one reader of text tables: it finds the separator and the header, and yields cells as text.

Polars decompresses and splits, but is handed whole lines, because its own parser pads short rows silently.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from betahat.data.variants import chromosomes as chromosomes
from betahat.errors import InputError
from betahat.formats import sniff
from betahat.formats.sniff import MISSING as MISSING
from betahat.formats.sniff import key as key

MAX_LINE_BYTES = 2**22
MAX_COLUMNS = 50_000
_HEAD_LINES = 500
"""Lines below the opening comments from which the layout is found."""
_BATCH_LINES = 2**17
_FILLER = ' \t\r"\u00a0'
_THOUSANDS = ",' \u00a0\u202f"
_BGZIP_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_COMMENT = r"^\s*#(?:[^N]|N[^A/]|N?$)"


def find_column(columns: Iterable[str], *wanted: str) -> str | None:
    """The column with the first of the wanted names that is there, whatever its case and punctuation."""
    columns = list(columns)
    by_key = {key(column): column for column in reversed(columns)}
    return next((name if name in columns else by_key[key(name)] for name in wanted if key(name) in by_key), None)


def require_column(columns: Iterable[str], *wanted: str, source: str | Path) -> str:
    """As `find_column`, but absence is an error that lists the columns."""
    columns = list(columns)
    found = find_column(columns, *wanted)
    if found is None:
        raise InputError(f"{source}: no column is named {' or '.join(wanted)}; it has {listing(columns)}")
    return found


def listing(names: Sequence[str], most: int = 20) -> str:
    """The first few names, for a one-line message."""
    shown = ", ".join(name[:40] if name.isprintable() else repr(name[:40]) for name in names[:most])
    return shown + (", …" if len(names) > most else "")


def text(cells: pl.Series) -> pl.Series:
    """Cells with every spelling of a missing value as null."""
    missing = cells.is_in(MISSING)
    return cells.set(missing, None) if missing.any() else cells


def numbers(cells: pl.Series, source: str | Path, *, counts: bool = False) -> pl.Series:
    """Cells as floats, null where missing. Anything else is an error. In `counts`, 1,234 is not ambiguous."""
    values = cells.cast(pl.Float64, strict=False)
    if values.null_count() > cells.null_count():
        odd = cells.filter(values.is_null())
        if not odd.is_in(MISSING).all():
            values = _respelled(text(cells), source, counts)
    return values.fill_nan(None) if values.is_nan().any() else values


def _respelled(cells: pl.Series, source: str | Path, counts: bool) -> pl.Series:
    """Numbers with decimal commas, thousands marks, a typographic minus or Fortran's exponent."""
    plain = cells.str.replace_all("−", "-").str.replace(r"(\d)[dD]([-+]?\d+)$", "${1}e${2}")
    commas = plain.str.contains(sniff.GROUPED % "," + r"(?:\.\d+)?$")
    if (plain.str.contains(r"^[-+]?\d*,\d+(?:[eE][-+]?\d+)?$") & ~commas).any():
        plain = plain.str.replace(",", ".", literal=True)
    elif commas.any() and not counts and not plain.str.contains(r"\.|,.*,").any():
        raise InputError(
            f"{source}: in column {cells.name}, the comma of {plain.filter(commas)[0]!r} may mark decimals "
            "or thousands; write it with a decimal point or with no comma"
        )
    elif counts and plain.str.contains(r"^\d+\.\d{3}\.\d{3}").any():
        plain = plain.str.replace_all(".", "", literal=True).zip_with(
            plain.str.contains(sniff.GROUPED % "." + "$").fill_null(False), plain
        )
    grouped = plain.str.contains(sniff.GROUPED % _THOUSANDS + r"(?:\.\d+)?$")
    plain = plain.str.replace_all(f"[{_THOUSANDS}]", "").zip_with(grouped.fill_null(False), plain)
    values = plain.cast(pl.Float64, strict=False)
    wrong = cells.filter(values.is_null()).drop_nulls()
    if len(wrong):
        raise InputError(
            f"{source}: column {cells.name} holds {wrong[0][:40]!r}, which is not a number; "
            "correct it, or write NA if it is missing"
        )
    return values


def integers(cells: pl.Series, source: str | Path) -> pl.Series:
    """Cells as whole numbers, null where missing. 1e+05, as R writes it, is one."""
    values = cells.cast(pl.Int64, strict=False)
    if values.null_count() == cells.null_count():
        return values
    floats = numbers(cells, source, counts=True)
    wrong = cells.filter((floats != floats.round()) | (floats.abs() > 2**53))
    if len(wrong):
        raise InputError(f"{source}: column {cells.name} holds {wrong[0][:40]!r}; expected a whole number")
    return floats.cast(pl.Int64)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Turn what Polars raises on a damaged file into an error that names it."""
    try:
        yield
    except pl.exceptions.NoDataError as error:
        raise InputError(f"{path}: the file is empty") from error
    except (pl.exceptions.PolarsError, OSError) as error:
        raise InputError(
            f"{path}: cannot be read as text; it is truncated, corrupt or in another format. "
            "Fetch it again, or save it as UTF-8 text"
        ) from error


def check_bgzip(path: Path) -> None:
    """Refuse a bgzip file that was cut between two blocks, which its readers take for a whole one."""
    with path.open("rb") as file:
        start = file.read(14)
        if start[:4] + start[12:] == _BGZIP_END[:4] + b"BC":
            file.seek(max(0, path.stat().st_size - len(_BGZIP_END)))
            if file.read() != _BGZIP_END:
                raise InputError(f"{path}: truncated, as it lacks bgzip's end marker; fetch it again")


def _scan(path: Path) -> pl.LazyFrame:
    """The column `line`, which is null for an empty line, and its `number`."""
    try:
        with path.open("rb") as file:
            start = file.read(4096)
            source = path if file.seekable() else start + file.read()
        if source is path:
            check_bgzip(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    only_returns = b"\r" in start and b"\n" not in start and not start.startswith((b"\x1f\x8b", b"(\xb5"))
    return pl.scan_csv(
        source,
        has_header=False,
        schema={"line": pl.String},
        separator="\0",
        quote_char=None,
        eol_char="\r" if only_returns else "\n",
        encoding="utf8-lossy",
        glob=False,
        raise_if_empty=True,
    ).with_row_index("number", offset=1)


def _check_length(lines: pl.DataFrame, path: Path) -> pl.DataFrame:
    long = lines["number"].filter(lines["line"].str.len_bytes() > MAX_LINE_BYTES)
    if len(long):
        raise InputError(f"{path}: line {long[0]} is over the limit of {MAX_LINE_BYTES >> 20} MB; is it a table?")
    return lines


def read_lines(path: str | Path) -> list[str]:
    """The lines that are not blank, for a small file that is no table."""
    scan = _scan(Path(path))
    with _naming(Path(path)):
        lines = _check_length(scan.collect(), Path(path))["line"].str.strip_chars()
    return [line for line in lines if line]


@dataclass(frozen=True, eq=False)
class Table:
    """A file whose layout is known and whose rows are yet to be read. Make one with `open_table`."""

    path: Path
    columns: tuple[str, ...]
    has_header: bool
    preamble: tuple[str, ...]
    """The comment and title lines above the table."""
    separator: str
    decimal_comma: bool
    verbatim: bool
    ragged: bool
    _lines: pl.LazyFrame

    def batches(self, columns: Iterable[str] | None = None) -> Iterator[pl.DataFrame]:
        """The rows, some at a time, as text. Missing values keep their spelling: see `text` and `numbers`."""
        columns = list(dict.fromkeys(self.columns if columns is None else columns))
        with _naming(self.path), ThreadPoolExecutor(1) as ahead:  # It splits while the caller parses.
            pieces = (self._split(lines, columns) for lines in self._lines.collect_batches(chunk_size=_BATCH_LINES))
            coming = ahead.submit(next, pieces, None)
            while (cells := coming.result()) is not None:
                coming = ahead.submit(next, pieces, None)
                if len(cells):
                    yield cells

    def read(self, columns: Iterable[str] | None = None) -> pl.DataFrame:
        """All rows of these columns as text, with null for what is missing."""
        batches = list(self.batches(columns))
        if not batches:
            raise InputError(f"{self.path}: there is a header but no rows")
        cells = pl.concat(batches).rechunk()
        return cells if self.verbatim else pl.DataFrame([text(column) for column in cells])

    def _rows_only(self, lines: pl.DataFrame) -> pl.DataFrame:
        """Without comments and empty rows."""
        line = lines["line"]
        if not (line.has_nulls() or (line < "$").any() or line.str.starts_with(self.separator).any()):
            return lines
        filled = line.str.strip_chars_start(self.separator + _FILLER) != ""
        return lines.filter(filled if self.verbatim else filled & ~line.str.contains(_COMMENT))

    def _split(self, lines: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
        """Split all lines at each separator, and then redo the few for which that is wrong."""
        lines = self._rows_only(_check_length(lines, self.path))
        if lines.is_empty():
            return pl.DataFrame()
        line, separator, gaps = lines["line"], self.separator, len(self.columns) - 1
        place_of = {name: place for place, name in enumerate(self.columns)}
        places, block = {name: place_of[name] for name in columns}, _block(line)
        marks = (b'"', b"\r", b"\xa0", *((b"\t", b"  ", b"\n ") if separator == " " else (b" ",)))
        untidy = block.startswith(b" ") or any(mark in block for mark in marks)
        if untidy:
            line = line.str.replace_all('"', "", literal=True)
            if separator == " ":
                line = line.str.strip_chars().str.replace_all(r"\s{2,}|\t", " ")
            block = _block(line)
        cells = (
            pl.scan_csv(
                block,
                has_header=False,
                schema=dict.fromkeys(self.columns, pl.String),
                separator=separator,
                quote_char=None,
                truncate_ragged_lines=True,
                extra_columns="ignore",
                missing_columns="insert",
            )
            .select(pl.nth(sorted({gaps, *places.values()})))
            .collect()
            .rechunk()
        )
        separators = np.count_nonzero(np.frombuffer(block, np.uint8) == ord(separator))
        uneven = pl.repeat(False, len(line), eager=True)
        if cells[self.columns[-1]].has_nulls() or separators != gaps * len(line):
            found = line.str.count_matches(separator, literal=True)
            needed = line.str.strip_chars_end(separator + _FILLER).str.count_matches(separator, literal=True)
            uneven = (needed != gaps) if separator == " " else (found < gaps) | (needed > gaps)
        cells = pl.DataFrame([cells[name].str.strip_chars() if untidy else cells[name] for name in columns])
        if untidy:
            uneven |= lines["line"].str.contains(rf'(?:^|[{separator}\s])"[^"{separator}]*[{separator}]')
        if uneven.any():
            rows = [self._full_row(number, whole) for number, whole in lines.filter(uneven).iter_rows()]
            at = uneven.arg_true()
            cells = pl.DataFrame([cells[c].scatter(at, [row[i] for row in rows]) for c, i in places.items()])
        return pl.DataFrame([_decimal_point(column) for column in cells]) if self.decimal_comma else cells

    def _full_row(self, number: int, line: str) -> list[str]:
        """A line that a plain split cannot take: it has a separator inside quotes, or is uneven."""
        row, width = sniff.split_line(line, self.separator), len(self.columns)
        if not self.ragged and (len(row) < width or any(row[width:])):
            raise InputError(
                f"{self.path}: line {number} has {len(row)} fields where {width} are expected; "
                "the file is truncated, or that line needs correcting"
            )
        return row + [""] * (width - len(row))


def _block(lines: pl.Series) -> bytes:
    return lines.str.join("\n").cast(pl.Binary).item() + b"\n"


def _decimal_point(cells: pl.Series) -> pl.Series:
    numeric = r"^[-+−]?(?:\d*|[1-9]\d{0,2}(?:[. \u00a0\u202f]\d{3})+)(?:,\d+)?(?:[eE][-+]?\d+)?$"
    return cells.str.replace_many([".", ","], ["", "."]).zip_with(cells.str.contains(numeric), cells)


def open_table(
    path: str | Path,
    *,
    header: bool | None = True,
    known: Collection[str] = (),
    names: Sequence[str] = (),
    verbatim: bool = False,
    ragged: bool = False,
) -> Table:
    """Find a table's layout from its first lines. It may be compressed with gzip, bgzip or zstd.

    `header` None means that there may be one. `known` column names help to tell it from titles and data.
    A leading # is not part of a name. Without a header the columns take `names`, then column_3, column_4….
    `verbatim` is for files that only programs write, such as a bim: blanks separate, no line is a title or
    a comment, and NA is text. `ragged` lets rows be shorter or longer than the usual one.
    """
    path = Path(path)
    scan = _scan(path)
    with _naming(path):
        head = _check_length(scan.head(_HEAD_LINES).collect(), path)
        while len(head) % _HEAD_LINES == 0 and head["line"].tail(20).str.starts_with("#").any():
            longer = _check_length(scan.head(4 * len(head)).collect(), path)
            if len(longer) == len(head):
                break
            head = longer
    head = head.filter(pl.col("line").str.contains(r'[^\s,;"]'))
    lines = head["line"].to_list()
    comment = [not verbatim and bool(re.match(_COMMENT, line)) for line in lines]
    body = [line for line, skip in zip(lines, comment, strict=True) if not skip]
    if not body:
        raise InputError(f"{path}: the file has no rows")
    if re.search(r"[\x00-\x08\x0e-\x19]", body[0]):
        raise InputError(f"{path}: this is not a text table; save it as UTF-8 text, with tabs or commas")
    sample = body[: max(20, 200_000 // len(body[-1]))]
    separator = sniff.find_separator(sample)
    if verbatim and separator != "\t":
        separator = " "
    width = sniff.usual_width(sample, separator)[0]
    if width > MAX_COLUMNS:
        raise InputError(f"{path}: {width:,} columns are over the limit of {MAX_COLUMNS:,}; keep those you need")
    rows = [sniff.split_line(line, separator) for line in lines[: len(lines) - len(body) + len(sample)]]
    for i, (line, below) in enumerate(zip(lines, rows[1:20], strict=False)):
        if len(rows[i]) == 1 and len(line.split()) == width and any(map(sniff.NUMBER.fullmatch, below)):
            rows[i] = line.split()  # Some programs put blanks in the header and tabs in the rows.
    plain = [i for i in range(len(rows)) if not comment[i]]
    even = (i for i in plain if sum(map(bool, rows[i])) >= min(width, 2) and len(rows[i]) == width)
    start = plain[0] if verbatim or ragged else next(even, plain[0])
    top = None if header is False else sniff.header_row(rows, comment, start, header, known)
    if top is None:
        columns = [*names[:width], *(f"column_{i + 1}" for i in range(len(names), width))]
    else:
        columns = sniff.column_names(rows[top], rows[start], path)
    first = head["number"][start] - 1 if top is None else head["number"][top]
    return Table(
        path,
        tuple(columns),
        top is not None,
        tuple(lines[: start if top is None else top]),
        separator,
        not verbatim and sniff.has_decimal_commas(rows[start:]),
        verbatim,
        ragged,
        scan.filter(pl.col("number") > first),
    )


def read_table(
    path: str | Path,
    *,
    header: bool | None = True,
    known: Collection[str] = (),
    names: Sequence[str] = (),
    verbatim: bool = False,
    ragged: bool = False,
) -> pl.DataFrame:
    """A whole table as text, with null for what is missing. The options are those of `open_table`."""
    return open_table(path, header=header, known=known, names=names, verbatim=verbatim, ragged=ragged).read()
