"""JSON and JSON Lines."""

import json
import re
from collections.abc import Sequence
from typing import Any

from explaincheck.errors import InputError
from explaincheck.text import limits
from explaincheck.text.table import Column, Table, fold, quote, quote_all, trim

_NOT_SPACE = re.compile(r"[^\s\ufeff]")
_HALF_CHARACTER = re.compile(r"[\ud800-\udfff]")


def read_json(path: str, text: str) -> Table:
    """A list of objects, one object a line, an object around such a list, or one of columns."""
    documents = _documents(path, text)
    if len(documents) == 1:
        records = _unwrap(path, documents[0][1])
        return _table(path, list(enumerate(records, 1)), "record")
    return _table(path, documents, "line")


def _documents(path: str, text: str) -> list[tuple[int, Any]]:
    """Each top-level value, with the line that it starts on."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members = dict(pairs)
        if len(members) < len(pairs):
            for key, value in pairs:
                if value != members[key]:
                    raise InputError(
                        f"{path}, from line {line}: an object has two values for {quote(key)}. "
                        "Keep one."
                    )
        return members

    # Numbers stay as they were written, like the cells of any other format.
    decoder = json.JSONDecoder(
        object_pairs_hook=without_repeats,
        parse_float=str,
        parse_int=str,
        parse_constant=lambda constant: None if constant == "NaN" else constant,
        strict=False,
    )
    documents = []
    line, counted, end = 1, 0, 0
    while start := _NOT_SPACE.search(text, end):
        line += text.count("\n", counted, start.start())
        counted = start.start()
        try:
            document, end = decoder.raw_decode(text, counted)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {error.lineno}, column {error.colno}: this is not valid JSON "
                f"({error.msg}) at {quote(text[error.pos : error.pos + 20])}. "
                "Correct it, or export the file again."
            ) from error
        except RecursionError:
            raise _too_deep(path) from None
        _check_depth(path, document)
        documents.append((line, document))
    return documents


def _check_depth(path: str, document: Any) -> None:
    level = [document] if isinstance(document, dict | list) else []
    for _ in range(limits.MAX_JSON_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not level:
            return
    raise _too_deep(path)


def _too_deep(path: str) -> InputError:
    return InputError(
        f"{path} is nested deeper than the limit of {limits.MAX_JSON_DEPTH} levels. "
        "Give one flat object for each text."
    )


def _unwrap(path: str, document: Any) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    values = list(document.values())
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    tables = [key for key, value in lists.items() if isinstance(value[0], dict)]
    if len(tables) > 1:
        raise InputError(
            f"{path} holds several lists of records: {quote_all(tables)}. "
            "Join them, or save one as a file of its own."
        )
    if tables:
        return lists[tables[0]]
    if {"columns", "data"} <= lists.keys():  # As pandas writes with orient="split".
        return [_record(path, lists["columns"], row) for row in lists["data"]]
    if values and len(lists) == len(values):
        if len(set(map(len, values))) > 1:
            raise InputError(
                f"{path}: the lists {quote_all(lists)} differ in length. Give one entry a text."
            )
        return [dict(zip(lists, row, strict=True)) for row in zip(*values, strict=True)]
    if values and all(isinstance(value, dict) for value in values):
        if not all(key.isdigit() for key in values[0]):
            return values
        rows = dict.fromkeys(key for value in values for key in value)  # The default of pandas.
        limits.check_shape(path, len(rows), len(values))
        return [{name: cells.get(row) for name, cells in document.items()} for row in rows]
    return [document]


def _record(path: str, names: list[Any], row: Any) -> dict[str, Any]:
    if not isinstance(row, list) or len(row) != len(names):
        raise InputError(f"{path}: a row of 'data' does not fit 'columns'. Export it again.")
    return dict(zip(map(str, names), row, strict=True))


def _table(path: str, records: Sequence[tuple[int, Any]], unit: str) -> Table:
    records = [(position, record) for position, record in records if record not in (None, {})]
    columns: dict[str, tuple[str, list[str | None]]] = {}
    folded: dict[str, str] = {}
    for row, (position, record) in enumerate(records):
        if isinstance(record, str):
            record = {"text": record}
        if not isinstance(record, dict):
            raise InputError(
                f"{path}, {unit} {position}: this is not an object. Write each row as "
                '{"text": "...", "label": "..."}.'
            )
        for key, value in record.items():
            if key not in folded:
                name = _cell(key) or ""
                folded[key] = fold(name)
                if folded[key] not in columns:
                    limits.check_shape(path, len(records), len(columns) + 1)
                    columns[folded[key]] = (name, [""] * len(records))
            name, cells = columns[folded[key]]
            cell = _cell(value)
            if cells[row] not in ("", cell):
                raise InputError(
                    f"{path}, {unit} {position}: there are two values for {quote(name)}, under "
                    "keys that differ only in case or spacing. Rename one."
                )
            cells[row] = cell
    return Table(
        path,
        tuple(Column(name, tuple(cells)) for name, cells in columns.values()),
        tuple(position for position, _ in records),
        unit,
    )


def _cell(value: Any) -> str | None:
    if isinstance(value, str):
        # A text cut in the middle of an emoji leaves half of it, which no file could hold.
        return trim(value if value.isascii() else _HALF_CHARACTER.sub("\ufffd", value))
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else None
