"""Working out from a table's first lines how it is separated and which line is its header."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from betahat.errors import InputError

MISSING = [
    spelling
    for word in ("", ".", "NA", "#NA", "N/A", "#N/A", "<NA>", "NaN", "-NaN", "NULL", "None")
    for spelling in dict.fromkeys((word, word.lower(), word.upper(), word.title()))
]
NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
GROUPED = r"^[-+]?[1-9]\d{0,2}(?:[%s]\d{3})+"
"""Digits in groups of three, given the mark between them."""


def key(name: str) -> str:
    """A column name without its letter case and punctuation: P-value, p.value and P_VALUE are one."""
    return re.sub(r"[\W_]+", "", name.casefold())


def split_line(line: str, separator: str) -> list[str]:
    """One line's cells. The separator " " stands for any run of blanks."""
    if separator == " ":
        return [cell.strip('"') for cell in re.findall(r'"[^"]*"(?!\S)|\S+', line)]
    if '"' not in line or len(line) > csv.field_size_limit():
        return [cell.strip() for cell in line.split(separator)]
    row = next(csv.reader([line.replace("\r", "")], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in row]


def usual_width(lines: Sequence[str], separator: str) -> tuple[int, int]:
    """The commonest number of cells, the greater if two tie, and the lines that have it."""
    widths = Counter(len(split_line(line, separator)) for line in lines)
    return max(widths.items(), key=lambda item: item[::-1])


def find_separator(lines: Sequence[str]) -> str:
    """The mark that splits most lines evenly, or " " for blanks."""
    blank_width, blank_lines = usual_width(lines, " ")
    for mark in "\t;,|":
        width, agreeing = usual_width(lines, mark)
        if width == 1:
            continue
        if blank_width > 1 and blank_lines >= agreeing:
            # Blanks split as evenly, and win if the mark is a decimal comma or sits inside a cell.
            inner = [any(" " in cell for cell in split_line(line, mark)) for line in lines if mark in line]
            if all(inner) and (mark == "\t" or not any(re.search(r"\D,|,\D|;", line) for line in lines)):
                continue
            if mark == "\t" and any(inner) and blank_lines > agreeing + 1:
                continue
        return mark
    return " "


def has_decimal_commas(rows: Iterable[Sequence[str]]) -> bool:
    """Whether some number can only have a decimal comma, and none a decimal point."""
    numeric = [cell for row in rows for cell in row[:100] if NUMBER.fullmatch(cell)]

    def marks_decimals(mark: str) -> bool:
        return any(
            mark in cell[max(cell.rfind(","), cell.rfind(".")) :] and not re.match(GROUPED % mark + "$", cell)
            for cell in numeric
        )

    return marks_decimals(",") and not marks_decimals(".")


def header_row(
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
        if under and all(map(NUMBER.fullmatch, under)) and not (NUMBER.fullmatch(cell) or cell in MISSING):
            return start
    if header and start - 1 in scores and any(map(NUMBER.fullmatch, first)):
        return start - 1
    return start if header else None


def column_names(row: list[str], below: list[str], path: Path) -> list[str]:
    """A header's names, given a full row below it."""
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
