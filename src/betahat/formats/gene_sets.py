"""Gene sets, from GMT files and their relatives."""

from pathlib import Path

from betahat.errors import InputError
from betahat.formats import sniff
from betahat.formats.tables import find_column, read_lines


def read_gene_sets(path: str | Path) -> dict[str, list[str]]:
    """Each set's genes. A line has a set's name, a description if the file is named .gmt, and one or more genes.

    Lines of one name are joined, so a table of two columns serves too.
    """
    lines = [line for line in read_lines(path) if not line.startswith("#") and line.strip(',;"')]
    separator = next((mark for mark in "\t;," if 2 * sum(mark in line for line in lines) > len(lines)), " ")
    rows = [sniff.split_line(line, separator) for line in lines]
    first = 2 if ".gmt" in Path(path).name.lower() else 1
    sets: dict[str, list[str]] = {}
    if rows and find_column(rows[0][1:3], "gene", "genes", "symbol", "gene_symbol"):
        del rows[0]
    for row in rows:
        genes = [gene for gene in row[first:] if gene]
        if row[0] and genes:
            sets.setdefault(row[0], []).extend(genes)
    if not sets:
        raise InputError(f"{path}: no line has a set's name and its genes; GMT has a name, a description and genes")
    return sets
