"""BeerAdvocate reviews (McAuley et al., 2012) in the files of Lei et al. (2016)."""

import re
from collections.abc import Sequence

from explaincheck.errors import InputError
from explaincheck.text.corpus import Corpus
from explaincheck.text.sources import BEER_FILE, file_name
from explaincheck.text.table import Column, Table

ASPECTS = ("appearance", "aroma", "palate", "taste", "overall")
_RATING = r"(0(?:\.\d+)?|1(?:\.0+)?)"
_LINE = re.compile(" +".join([_RATING] * len(ASPECTS)) + r" *\t(.*)")


def is_beer(path: str, text: str) -> bool:
    return bool(BEER_FILE.match(file_name(path)) or _LINE.match(text))


def read_beer(path: str, text: str) -> Table:
    rows = {}
    for number, line in enumerate(text.split("\n"), 1):
        if match := _LINE.fullmatch(line):
            rows[number] = [cell.strip() for cell in match.groups()]
        elif line.strip():
            raise InputError(
                f"{path}, line {number}: a BeerAdvocate line has five ratings from 0 to 1, a tab "
                "and the text. Correct or remove this one."
            )
    return Table(path, _columns(list(rows.values())), tuple(rows), "line")


def has_beer_columns(table: Table) -> bool:
    return tuple(column.name for column in table.columns) == (*ASPECTS, "text")


def beer_corpus(source: str, tables: Sequence[Table]) -> Corpus:
    """Join the files, taking each review once.

    Each aspect's files hold reviews chosen so that its rating is hard to guess from the others.
    To keep that, an aspect with files of its own is labelled only for the reviews in them.
    """
    aspects_of: dict[tuple[str | None, ...], set[int]] = {}
    for table in tables:
        match = BEER_FILE.match(file_name(table.path))
        own = {int(match[1])} & set(range(len(ASPECTS))) if match else set()
        for row in zip(*(column.cells for column in table.columns), strict=True):
            aspects_of.setdefault(row, set()).update(own)
    with_files = set[int]().union(*aspects_of.values())
    labels = tuple(ASPECTS[aspect] for aspect in sorted(with_files))
    if len(tables) == 1:
        return Corpus(tables[0], "text", labels, scale=(0.0, 1.0))
    rows = [
        ["" if index in with_files - aspects else cell for index, cell in enumerate(row)]
        for row, aspects in aspects_of.items()
    ]
    repeats = sum(len(table.positions) for table in tables) - len(rows)
    skipped = {"repeated review": repeats} if repeats else {}
    joined = Table(source, _columns(rows), tuple(range(1, len(rows) + 1)), skipped=skipped)
    return Corpus(joined, "text", labels, scale=(0.0, 1.0))


def _columns(rows: Sequence[Sequence[str | None]]) -> tuple[Column, ...]:
    return tuple(
        Column(name, tuple(row[index] for row in rows))
        for index, name in enumerate((*ASPECTS, "text"))
    )
