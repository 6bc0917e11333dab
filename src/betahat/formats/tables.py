"""The one reader of text tables: it finds the separator and the header, and yields cells as text.

Polars decompresses and splits, but is handed whole lines, because its own parser pads short rows silently.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from betahat.data.variants import chromosomes as chromosomes
from betahat.errors import InputError

MAX_LINE_BYTES = 2**22
MAX_COLUMNS = 50_000
MISSING = [
    spelling
    for word in ("", ".", "NA", "#NA", "N/A", "#N/A", "<NA>", "NaN", "-NaN", "NULL", "None")
    for spelling in dict.fromkeys((word, word.lower(), word.upper(), word.title()))
]
_HEAD_LINES = 500
"""Lines below the opening comments from which the layout is found."""
_BATCH_LINES = 250_000
_BGZIP_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_COMMENT = r"^\s*#(?:[^N]|N[^A/]|N?$)"
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
_GROUPED = r"^[-+]?[1-9]\d{0,2}(?:[%s]\d{3})+"
"""Digits in groups of three, given the mark between them."""


def key(name: str) -> str:
    """A column name without its letter case and punctuation: P-value, p.value and P_VALUE are one."""
    return re.sub(r"[\W_]+", "", name.casefold())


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
    """Numbers with thousands marks, a typographic minus or Fortran's exponent."""
    plain = cells.str.replace_all("−", "-").str.replace(r"(\d)[dD]([-+]?\d+)$", "${1}e${2}")
    commas = plain.str.contains(_GROUPED % "," + r"(?:\.\d+)?$")
    if commas.any() and not counts and not plain.str.contains(r"\.|,.*,").any():
        raise InputError(
            f"{source}: in column {cells.name}, the comma of {plain.filter(commas)[0]!r} may mark decimals "
            "or thousands; write it with a decimal point or with no comma"
        )
    grouped = commas | plain.str.contains(_GROUPED % "' \u00a0\u202f" + r"(?:\.\d+)?$")
    plain = plain.str.replace_all("[,' \u00a0\u202f]", "").zip_with(grouped.fill_null(False), plain)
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


def _scan(path: Path) -> pl.LazyFrame:
    """The column `line`, which is null for an empty line, and its `number`."""
    try:
        with path.open("rb") as file:
            start = file.read(4096)
            source = path if file.seekable() else start + file.read()
            if source is path and start[:4] + start[12:14] == _BGZIP_END[:4] + b"BC":
                file.seek(max(0, path.stat().st_size - len(_BGZIP_END)))
                if file.read() != _BGZIP_END:
                    raise InputError(f"{path}: truncated, as it lacks bgzip's end marker; fetch it again")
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


def _cells(line: str, separator: str) -> list[str]:
    """One line's cells. The separator " " stands for any run of blanks."""
    if separator == " ":
        return [cell.strip('"') for cell in re.findall(r'"[^"]*"(?!\S)|\S+', line)]
    if '"' not in line or len(line) > csv.field_size_limit():
        return [cell.strip() for cell in line.split(separator)]
    row = next(csv.reader([line.replace("\r", "")], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in row]


def _usual_width(lines: Sequence[str], separator: str) -> tuple[int, int]:
    """The commonest number of cells, the greater if two tie, and the lines that have it."""
    widths = Counter(len(_cells(line, separator)) for line in lines)
    return max(widths.items(), key=lambda item: item[::-1])


def _separator(lines: Sequence[str]) -> str:
    blank_width, blank_lines = _usual_width(lines, " ")
    for mark in "\t;,|":
        width, agreeing = _usual_width(lines, mark)
        if width == 1:
            continue
        if blank_width > 1 and blank_lines >= agreeing:
            # Blanks split as evenly, and win if the mark is a decimal comma or sits inside a cell.
            inner = [any(" " in cell for cell in _cells(line, mark)) for line in lines if mark in line]
            if all(inner) and (mark == "\t" or not any(re.search(r"\D,|,\D|;", line) for line in lines)):
                continue
            if mark == "\t" and any(inner) and blank_lines > agreeing + 1:
                continue
        return mark
    return " "


def _has_decimal_commas(rows: Iterable[Sequence[str]]) -> bool:
    numeric = [cell for row in rows for cell in row[:100] if _NUMBER.fullmatch(cell)]

    def marks_decimals(mark: str) -> bool:
        return any(
            mark in cell[max(cell.rfind(","), cell.rfind(".")) :] and not re.match(_GROUPED % mark + "$", cell)
            for cell in numeric
        )

    return marks_decimals(",") and not marks_decimals(".")


def _header_row(
    rows: Sequence[list[str]],
    comment: Sequence[bool],
    start: int,
    header: bool | None,
    known: Collection[str],
) -> int | None:
    """Which row names the columns, given the first full row that is no comment."""
    keys = {key(name) for name in known}
    width = len(rows[start])
    scores = {
        i: len({key(cell) for cell in rows[i]} & keys)
        for i in range(max(0, start - 1), min(len(rows), start + 10))
        if len(rows[i]) - (rows[i][0] == "#") == width or (not comment[i] and len(rows[i]) >= width - 1 > 0)
    }
    best = max(scores, key=lambda i: (scores[i], len(rows[i]) == width, not comment[i]))
    if scores[best]:
        return best
    first, below = rows[start], rows[start + 1 :]
    for column, cell in enumerate(first[:100]):
        under = [row[column] for row in below if len(row) > column and row[column] not in MISSING]
        if under and all(map(_NUMBER.fullmatch, under)) and not (_NUMBER.fullmatch(cell) or cell in MISSING):
            return start
    if header and start - 1 in scores and any(map(_NUMBER.fullmatch, first)):
        return start - 1
    return start if header else None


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
        with _naming(self.path):
            for lines in self._lines.collect_batches(chunk_size=_BATCH_LINES):
                cells = self._split(_check_length(lines, self.path), columns)
                if len(cells):
                    yield cells

    def read(self, columns: Iterable[str] | None = None) -> pl.DataFrame:
        """All rows of these columns as text, with null for what is missing."""
        batches = list(self.batches(columns))
        if not batches:
            raise InputError(f"{self.path}: there is a header but no rows")
        cells = pl.concat(batches).rechunk()
        return cells if self.verbatim else pl.DataFrame([text(column) for column in cells])

    def _split(self, lines: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
        line, separator, width = pl.col("line"), self.separator, len(self.columns)
        filler = separator + ' \t\r"'
        if lines["line"].has_nulls() or (lines["line"] < "$").any() or lines["line"].str.starts_with(separator).any():
            comment = pl.lit(False) if self.verbatim else line.str.contains(_COMMENT)
            lines = lines.filter(line.str.strip_chars_start(filler) != "", ~comment)
        tidy = lines["line"]
        untidy = tidy.str.contains(r'["\t\r]|  |^ ' if separator == " " else '[" \r\u00a0]').any()
        if untidy:
            tidy = tidy.str.replace_all('"', "", literal=True)
            if separator == " ":
                tidy = tidy.str.strip_chars().str.replace_all(r"\s{2,}|\t", " ")
        fields = tidy.str.splitn(separator, width + 1).struct.unnest()
        cells = pl.DataFrame({name: fields.to_series(self.columns.index(name)) for name in columns})
        last, rest = fields.to_series(width - 1), fields.to_series(width)
        uneven = last.is_null() | (rest.str.strip_chars(filler) != "").fill_null(False)
        if separator == " ":
            uneven |= (last == "").fill_null(False)
        if untidy:
            cells = cells.select(pl.all().str.strip_chars())
            quoted = rf'(?:^|[{separator}\s])"[^"{separator}]*[{separator}]'
            uneven |= lines["line"].str.contains(quoted)
        if uneven.any():
            rows = [self._full_row(number, line) for number, line in lines.filter(uneven).iter_rows()]
            places = {name: self.columns.index(name) for name in columns}
            at = uneven.arg_true()
            cells = pl.DataFrame([cells[c].scatter(at, [row[i] for row in rows]) for c, i in places.items()])
        return cells.select(map(_decimal_point, columns)) if self.decimal_comma else cells

    def _full_row(self, number: int, line: str) -> list[str]:
        """A line that a plain split cannot take: it has a separator inside quotes, or is uneven."""
        row, width = _cells(line, self.separator), len(self.columns)
        if not self.ragged and (len(row) < width or any(row[width:])):
            raise InputError(
                f"{self.path}: line {number} has {len(row)} fields where {width} are expected; "
                "the file is truncated, or that line needs correcting"
            )
        return row + [""] * (width - len(row))


def _decimal_point(column: str) -> pl.Expr:
    cell = pl.col(column)
    numeric = cell.str.contains(r"^[-+−]?(?:\d*|[1-9]\d{0,2}(?:[. \u00a0\u202f]\d{3})+)(?:,\d+)?(?:[eE][-+]?\d+)?$")
    return pl.when(numeric).then(cell.str.replace_many([".", ","], ["", "."])).otherwise(cell)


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
    separator = _separator(sample)
    if verbatim and separator != "\t":
        separator = " "
    width = _usual_width(sample, separator)[0]
    if width > MAX_COLUMNS:
        raise InputError(f"{path}: {width:,} columns are over the limit of {MAX_COLUMNS:,}; keep those you need")
    rows = [_cells(line, separator) for line in lines[: len(lines) - len(body) + len(sample)]]
    if header is not False:  # Some programs put blanks in the header and tabs in the rows.
        rows = [
            line.split() if len(row) == 1 and len(line.split()) == width else row
            for line, row in zip(lines, rows, strict=False)
        ]
    plain = [i for i in range(len(rows)) if not comment[i]]
    even = (i for i in plain if sum(map(bool, rows[i])) >= min(width, 2) and len(rows[i]) == width)
    start = plain[0] if verbatim or ragged else next(even, plain[0])
    top = None if header is False else _header_row(rows, comment, start, header, known)
    if top is None:
        columns = [*names[:width], *(f"column_{i + 1}" for i in range(len(names), width))]
    else:
        columns = _column_names(rows[top], rows[start], path)
    first = head["number"][start] - 1 if top is None else head["number"][top]
    return Table(
        path,
        tuple(columns),
        top is not None,
        tuple(lines[: start if top is None else top]),
        separator,
        not verbatim and _has_decimal_commas(rows[start:]),
        verbatim,
        ragged,
        scan.filter(pl.col("number") > first),
    )


def _column_names(row: list[str], below: list[str], path: Path) -> list[str]:
    row = [row[0].lstrip("# "), *row[1:]] if row[0] != "#" else row[1:]
    if len(row) == len(below) - 1 and below[-1]:  # R gives its row names no heading.
        row = ["", *row]
    while len(row) > 1 and not row[-1]:
        row = row[:-1]
    names = [name or f"column_{i + 1}" for i, name in enumerate(row)]
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(f"{path}: two columns are named {repeated[0][:40]!r}; rename one, or add a header")
    return names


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
