"""From the rows of a CSV file or a sheet to a table: finding the header among them."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

from explaincheck.errors import InputError
from explaincheck.text import limits
from explaincheck.text.columns import LABEL_NAMES, TEXT_NAMES, bare_name
from explaincheck.text.numerals import parse_number
from explaincheck.text.table import Column, Table, fold, quote, trim

# A row's number in the file, and its cells.
Row = tuple[int, list[str]]

_MOST_TITLE_ROWS = 30
_SAMPLE_ROWS = 500
_TOTALS = ("total", "totals", "grand total", "sum")


def table_from_rows(path: str, rows: Sequence[Row], unit: str, wanted: Sequence[str]) -> Table:
    """`wanted` holds the column names that the user gave, which help to find the header."""
    trimmed = ((position, [trim(cell) for cell in cells]) for position, cells in rows)
    rows = [row for row in trimmed if any(row[1])]
    if not rows:
        raise InputError(f"{path} is empty. Give a file with a header and one text a row.")
    sample = [cells for _, cells in rows[:_SAMPLE_ROWS]]
    known = TEXT_NAMES | LABEL_NAMES | {bare_name(name) for name in wanted}
    start = _first_table_row(sample, known)
    notes = [f"The table starts on {unit} {rows[start][0]}, below a title."] if start else []
    names, body = sample[start], rows[start + 1 :]
    skipped = {}
    if _is_data(names, sample[start + 1 :], known):
        notes.append("There is no header, so the columns are named 'column 1' and so on.")
        body = rows[start:]
        names = [""] * Counter(len(cells) for _, cells in body).most_common(1)[0][0]
    else:
        # Files that were joined end to end repeat their header.
        kept = [row for row in body if row[1] != names or len(names) == 1]
        skipped = {"repeated header": len(body) - len(kept)} if len(kept) < len(body) else {}
        body = kept
    if body and _is_total(body[-1][1]):
        skipped["row of totals"] = 1
        body = body[:-1]
    limits.check_shape(path, len(body), len(names))
    _refuse_extra_cells(path, body, unit, names)
    columns = []
    for index, name in enumerate(names):
        column = tuple(cells[index] if index < len(cells) else "" for _, cells in body)
        if name or any(column):
            unnamed = "index" if index == 0 and any(names) else f"column {index + 1}"
            columns.append(Column(" ".join(name.split()) or unnamed, column))
    positions = tuple(position for position, _ in body)
    return Table(path, tuple(columns), positions, unit, tuple(notes), skipped)


def _first_table_row(rows: Sequence[list[str]], known: frozenset[str]) -> int:
    """Known names mark the header even below titles as wide as the table. Failing that, width."""
    filled = [sum(map(bool, cells)) for cells in rows]
    width = max(Counter(filled).items(), key=lambda item: (item[1], item[0]))[0]
    top = rows[:_MOST_TITLE_ROWS]
    matches = [len({bare_name(cell) for cell in cells} & known) for cells in top]
    by_evidence = (
        (index for index, count in enumerate(matches) if count > 1),
        (
            index
            for index, count in enumerate(matches)
            if count and filled[index] > 1 and not _holds_values(rows[index], rows[index + 1 :])
        ),
        (
            index
            for index, cells in enumerate(top)
            if 2 * filled[index] > width and not cells[0].endswith(":")
        ),
    )
    return next(chain(*by_evidence), 0)


def _is_data(first: list[str], below: Sequence[list[str]], known: frozenset[str]) -> bool:
    if first == [str(index) for index in range(len(first))]:
        return False  # The header that pandas writes for unnamed columns.
    if any(bare_name(cell) in known for cell in first):
        return False
    return len(first[0].split()) > 3 if len(first) == 1 else _holds_values(first, below)


def _holds_values(cells: list[str], below: Sequence[list[str]]) -> bool:
    """A header holds no numbers, and no name that comes back as a value in its column."""
    others = [row for row in below if row != cells]
    return any(
        parse_number(cell) or any(fold(row[index]) == cell for row in others if index < len(row))
        for index, cell in enumerate(map(fold, cells))
        if cell
    )


def _is_total(cells: list[str]) -> bool:
    first, *rest = (fold(cell) for cell in cells if cell)
    return first.rstrip(":") in _TOTALS and bool(rest) and all(map(parse_number, rest))


def _refuse_extra_cells(path: str, body: Sequence[Row], unit: str, names: list[str]) -> None:
    for position, cells in body:
        if extra := next(filter(None, cells[len(names) :]), None):
            raise InputError(
                f"{path}, {unit} {position}: there are {len(cells)} cells for {len(names)} "
                f"columns, and {quote(extra)} is left over. Put double quotes around any text or "
                "number that contains the separator."
            )
