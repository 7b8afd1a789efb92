"""CEBaB (Abraham et al., 2022): restaurant reviews with a rating and four aspects."""

from collections.abc import Sequence

from explaincheck.text.corpus import Corpus
from explaincheck.text.table import Column, Table, fold

_LABELS = {
    "overall": "review_majority",
    "food": "food_aspect_majority",
    "service": "service_aspect_majority",
    "ambiance": "ambiance_aspect_majority",
    "noise": "noise_aspect_majority",
}
_REQUIRED = {"id", "original_id", "description", *_LABELS.values()}


def has_cebab_columns(table: Table) -> bool:
    return {fold(column.name) for column in table.columns} >= _REQUIRED


def cebab_corpus(source: str, tables: Sequence[Table]) -> Corpus:
    """Join the files, taking each id once: the publisher's training sets overlap."""
    files = [{fold(column.name): column.cells for column in table.columns} for table in tables]
    first_seen: dict[tuple[str | None, str | None], tuple[int, int]] = {}
    for index, file in enumerate(files):
        for row, review in enumerate(zip(file["id"], file["description"], strict=True)):
            first_seen.setdefault(review, (index, row))
    rows = first_seen.values()
    cells = {
        name: tuple(files[index][name][row] for index, row in rows)
        for name in files[0]
        if all(name in file for file in files)
    }
    for short, full in _LABELS.items():
        cells[short] = cells[full] = tuple(
            "" if fold(cell or "") == "no majority" else cell for cell in cells[full]
        )
    repeats = sum(len(table.positions) for table in tables) - len(rows)
    table = Table(
        source,
        tuple(Column(name, cells[name]) for name in {**_LABELS, **cells}),
        tuple(tables[index].positions[row] for index, row in rows),
        tables[0].unit,
        notes=(f"This is CEBaB. Its labels are {', '.join(_LABELS)}.",),
        skipped={"repeated review": repeats} if repeats else {},
    )
    return Corpus(table, "description", ("overall",), "original_id")
