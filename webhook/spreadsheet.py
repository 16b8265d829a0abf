"""CSV that is safe to open in a spreadsheet."""

import codecs
import csv
from collections.abc import Iterable, Sequence
from typing import IO

_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def write_csv(headers: Sequence[str], rows: Iterable[Iterable[str]], out: IO[bytes]) -> None:
    """UTF-8 whatever the locale."""
    # Quoted throughout: where the list separator is `;`, a bare cell could be split at one.
    writer = csv.writer(codecs.getwriter("utf-8")(out), lineterminator="\n", quoting=csv.QUOTE_ALL)
    writer.writerow(headers)
    writer.writerows(map(_escape_formula, row) for row in rows)


def _escape_formula(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) else cell
