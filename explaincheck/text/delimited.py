"""CSV and TSV, with the separator and the quoting taken from the content."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from explaincheck.errors import InputError
from explaincheck.text import limits
from explaincheck.text.columns import TEXT_NAMES, bare_name
from explaincheck.text.header import Row, table_from_rows
from explaincheck.text.table import Table

_SEPARATORS = "\t;,|"
_EXCEL_HINT = re.compile(r'"?sep=([\t;,|])"?[\t;,|]*(?=\n)', re.IGNORECASE)
_SAMPLE_ROWS = 200
# Decoded text never holds this character, so it reads a file as a single column.
_NO_SEPARATOR = "\0"


def read_delimited(path: str, text: str, wanted: Sequence[str]) -> Table:
    # The module's own limit is small and global. Ours gives a better message, later.
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_FILE_BYTES))
    if hint := _EXCEL_HINT.match(text):
        separator, text = hint[1], text[hint.end() :]
    else:
        separator = _find_separator(text, TEXT_NAMES | {bare_name(name) for name in wanted})
    if separator == "\t":
        rows, notes = _tab_rows(path, text)
    else:
        rows, notes = _quoted_rows(path, text, separator), ()
    table = table_from_rows(path, rows, "line", wanted)
    return replace(table, notes=notes + table.notes, decimal_comma=separator == ";")


def _find_separator(text: str, known: frozenset[str]) -> str:
    """The separator that uncovers a known column name, or else cuts the most rows alike."""
    head = text[: 4 * limits.MAX_TEXT_CHARACTERS]
    fits = {}
    for separator in _SEPARATORS:
        # In TSV without quoting, an open quote would swallow the rows that follow.
        sample = head.replace('"', "") if separator == "\t" else head
        reader = csv.reader(io.StringIO(sample), delimiter=separator, skipinitialspace=True)
        rows = list(islice((row for row in reader if "".join(row).strip()), _SAMPLE_ROWS))
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths:
            continue
        share = max(widths.values()) / len(rows)
        if separator == "\t" and len(rows[0]) > 1:
            share = max(share, 0.75)  # Texts with line breaks hide how regular the rows are.
        first = next(row for row in rows if len(row) > 1)
        fits[separator] = (any(bare_name(cell) in known for cell in first), share)
    best = max(fits, key=fits.__getitem__, default=_NO_SEPARATOR)
    named, share = fits.get(best, (False, 0))
    alone = bare_name(head.lstrip().partition("\n")[0].strip('"')) in known
    return best if named or (share > 0.5 and not alone) else _NO_SEPARATOR


def _quoted_rows(path: str, text: str, separator: str) -> list[Row]:
    # Spaces after a closing quote are harmless, but the strict reader stops at them.
    edge = re.escape(separator)
    padded = re.compile(rf'(?:^|(?<={edge})) *("(?:[^"]++|"")*+") *(?={edge}|$)', re.MULTILINE)
    if re.search(rf'" +(?:{edge}|$)', text, re.MULTILINE):
        text = padded.sub(r"\1", text)
    reader = csv.reader(io.StringIO(text), delimiter=separator, strict=True, skipinitialspace=True)
    rows = []
    line = 1
    try:
        for cells in reader:
            rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: a double quote opens a cell but does not close it. Put quotes "
            'around the whole cell, and write each quote inside it twice ("").'
        ) from error
    return rows


def _tab_rows(path: str, text: str) -> tuple[list[Row], tuple[str, ...]]:
    """Spreadsheets quote their TSV. Research corpora do not, and their quotes are text."""
    plain = [(number, line.split("\t")) for number, line in enumerate(text.split("\n"), 1)]
    if '"' not in text:
        return plain, ()
    with suppress(InputError):
        quoted = _quoted_rows(path, text, "\t")
        if not _quotes_are_text(plain, quoted):
            return quoted, ()
    return plain, ("Each line is read as one row, and its double quotes as part of the text.",)


def _quotes_are_text(plain: Sequence[Row], quoted: Sequence[Row]) -> bool:
    """Decide between the two readings of a file that has both."""
    width = max(len(cells) for _, cells in quoted)
    whole_rows = {line: cells for line, cells in plain if len(cells) == width}
    starts = {line for line, _ in quoted}
    # Two stray quotes join lines that are each a row, where a real line break cuts one in parts.
    joined = [line for line, cells in plain if line not in starts and "".join(cells).strip()]
    if joined:
        return all(width > 1 and {line - 1, line} <= whole_rows.keys() for line in joined)
    # A program that quotes would have quoted these cells too.
    return any(
        '"' in cell and not cell.lstrip().startswith('"')
        for cells in whole_rows.values()
        for cell in cells
    )
