"""CSV and TSV, with the separator and the quoting taken from the content."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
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
    rows = _tab_rows(path, text) if separator == "\t" else _quoted_rows(path, text, separator)
    return replace(table_from_rows(path, rows, "line", wanted), decimal_comma=separator == ";")


def _find_separator(text: str, known: frozenset[str]) -> str:
    """The separator that uncovers a known column name, or else cuts the most rows alike."""
    head = text[: 4 * limits.MAX_TEXT_CHARACTERS]
    fits = {}
    for separator in _SEPARATORS:
        quoting = csv.QUOTE_NONE if separator == "\t" and '\t"' not in head else csv.QUOTE_MINIMAL
        reader = csv.reader(
            io.StringIO(head), delimiter=separator, quoting=quoting, skipinitialspace=True
        )
        rows = list(islice((row for row in reader if "".join(row).strip()), _SAMPLE_ROWS))
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths:
            continue
        share = max(widths.values()) / len(rows)
        first = next(row for row in rows if len(row) > 1 and widths[len(row)] > 0)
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


def _tab_rows(path: str, text: str) -> list[Row]:
    """Spreadsheets quote their TSV. Research corpora do not, and their quotes are text."""
    plain = [(number, line.split("\t")) for number, line in enumerate(text.split("\n"), 1)]
    if '"' not in text:
        return plain
    widths = [len(cells) for _, cells in plain if "".join(cells).strip()]
    start = next((index for index, width in enumerate(widths) if width > 1), 0)
    regular = len(set(widths[start:])) == 1
    try:
        quoted = _quoted_rows(path, text, "\t")
    except InputError:
        return plain
    merges_lines = sum(bool("".join(cells).strip()) for _, cells in quoted) < len(widths)
    # A program that quotes would have quoted these cells too.
    bare_quotes = any(
        '"' in cell and not cell.lstrip().startswith('"') for _, cells in plain for cell in cells
    )
    return plain if regular and (merges_lines or bare_quotes) else quoted
