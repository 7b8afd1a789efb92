"""Texts and their labels, read from a user's file or a public dataset."""

import hashlib
import json
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import regex

from explaincheck.errors import InputError
from explaincheck.text import limits
from explaincheck.text.beer import beer_corpus, has_beer_columns
from explaincheck.text.cebab import cebab_corpus, has_cebab_columns
from explaincheck.text.columns import choose_label, choose_text, find_column
from explaincheck.text.corpus import Corpus
from explaincheck.text.demo import demo_corpus
from explaincheck.text.formats import read_table
from explaincheck.text.labels import Label, Task, read_label
from explaincheck.text.sources import DEMO, file_name, list_files
from explaincheck.text.table import Column, Table, fold, quote, quote_all

__all__ = ["Dataset", "Label", "Task", "read_dataset", "read_pool"]

_VISIBLE = regex.compile(r"[^\s\p{Cc}\p{Cf}]")


@dataclass(frozen=True, slots=True)
class Dataset:
    """The usable rows of a source. `ids`, `texts`, `groups` and label values are aligned."""

    source: str
    text_column: str
    ids: tuple[str, ...]
    texts: tuple[str, ...]
    # Equal for rows that must stay in one split.
    groups: tuple[str, ...]
    labels: tuple[Label, ...]
    # How many rows were left out, by reason.
    skipped: Mapping[str, int]
    notes: tuple[str, ...]
    # The sha256 of the texts and labels, whatever the format and the column names.
    digest: str


def read_dataset(
    source: str | Path,
    *,
    text: str | None = None,
    labels: Sequence[str] = (),
    group: str | None = None,
    task: Task = "auto",
) -> Dataset:
    """Read labelled texts. Columns that are not named are chosen, unless that would be a guess."""
    if task not in get_args(Task):
        raise InputError(f"{task!r} is not a task. Give --task classes or --task rating.")
    labels = [labels] if isinstance(labels, str) else labels
    corpus = _load(source, [name for name in (text, *labels, group) if name])
    table = corpus.table
    if len(table.columns) == 1:
        raise InputError(
            f"{table.path} has only one column, {quote(table.columns[0].name)}, but texts and "
            "labels are both needed. Add a column, or check the separator (comma, semicolon or "
            "tab). Texts without labels go to --pool."
        )
    group = group or corpus.group
    group_column = find_column(table, group, "--group") if group else None
    found = [find_column(table, name, "--label") for name in labels or corpus.labels]
    label_columns = list({column.name: column for column in found}.values())
    taken = [*label_columns, *filter(None, [group_column])]
    text_column, notes = _text_column(table, text or corpus.text, taken)
    if any(column is text_column for column in label_columns):
        raise InputError(
            f"{quote(text_column.name)} cannot be both the text and a label. "
            "Name different columns with --text and --label."
        )
    if not label_columns:
        label_column, label_notes = choose_label(table, [text_column, *taken])
        label_columns, notes = [label_column], notes + label_notes
    texts = _texts(table, text_column)
    read = []
    for column in label_columns:
        label, label_notes = read_label(table, column, list(texts), task, corpus.scale)
        read.append(label)
        notes += label_notes
    return _assemble(str(source), table, text_column, texts, read, group_column, notes)


def read_pool(source: str | Path, *, text: str | None = None) -> Dataset:
    """Read texts without labels, from any dataset or from a .txt file with one text a line."""
    corpus = _load(source, [text] if text else [], plain_lines=True)
    table = corpus.table
    # With one column there is no choice, and any --text was meant for the labelled file.
    if len(table.columns) == 1:
        text = table.columns[0].name
    column, notes = _text_column(table, text or corpus.text, [])
    group_column = find_column(table, corpus.group, "--group") if corpus.group else None
    return _assemble(str(source), table, column, _texts(table, column), [], group_column, notes)


def _load(source: str | Path, wanted: Sequence[str], *, plain_lines: bool = False) -> Corpus:
    paths = list_files(source)
    if str(source) == DEMO:
        return demo_corpus(paths[0])
    tables = [read_table(path, wanted, plain_lines=plain_lines) for path in paths]
    if all(map(has_cebab_columns, tables)):
        return cebab_corpus(str(source), tables)
    if all(map(has_beer_columns, tables)):
        return beer_corpus(str(source), tables)
    if len(tables) > 1:
        raise InputError(
            f"{source} is a folder, and only those of CEBaB and BeerAdvocate are read whole. "
            f"Name one file in it: {quote_all(map(file_name, paths))}."
        )
    return Corpus(tables[0])


def _text_column(
    table: Table, name: str | None, taken: Sequence[Column]
) -> tuple[Column, list[str]]:
    return (find_column(table, name, "--text"), []) if name else choose_text(table, taken)


def _texts(table: Table, column: Column) -> dict[int, str]:
    """The texts that are not blank, by row."""
    texts = {}
    for row, cell in enumerate(column.cells):
        if not cell or not _VISIBLE.search(cell):
            continue
        if len(cell) > limits.MAX_TEXT_CHARACTERS:
            raise InputError(
                f"{table.place(row)}: the text has {len(cell):,} characters, over the limit of "
                f"{limits.MAX_TEXT_CHARACTERS:,}. Shorten or remove it."
            )
        texts[row] = _plain(cell)
    if not texts:
        raise InputError(
            f"{table.path}: every text in {quote(column.name)} is empty. "
            "Name another column with --text."
        )
    return texts


def _plain(text: str) -> str:
    """One spelling for what looks the same: line ends, no-break spaces and accents."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", text.replace("\u00a0", " ").replace("\u202f", " "))


def _assemble(
    source: str,
    table: Table,
    text_column: Column,
    texts: Mapping[int, str],
    labels: Sequence[Label],
    group_column: Column | None,
    notes: Sequence[str],
) -> Dataset:
    """Leave out the rows that have no label at all, and give the rest their ids and groups."""
    kept = {
        index: row
        for index, row in enumerate(texts)
        if not labels or any(label.values[index] is not None for label in labels)
    }
    rows = list(kept.values())
    labels = [replace(label, values=tuple(label.values[i] for i in kept)) for label in labels]
    skipped = Counter(table.skipped)
    skipped["empty text"] = len(table.positions) - len(texts)
    skipped["no label"] = len(texts) - len(rows)
    ids = _ids(table, rows)
    groups = [group_column.cells[row] if group_column else None for row in rows]
    kept_texts = tuple(texts[row] for row in rows)
    return Dataset(
        source=source,
        text_column=text_column.name,
        ids=ids,
        texts=kept_texts,
        groups=tuple(group or own for group, own in zip(groups, ids, strict=True)),
        labels=tuple(labels),
        skipped=dict(+skipped),
        notes=(*table.notes, *notes),
        digest=_digest(kept_texts, labels),
    )


def _ids(table: Table, rows: Sequence[int]) -> tuple[str, ...]:
    """The file's own ids where every row has a different one, or else the rows' positions."""
    for column in table.columns:
        if fold(column.name) == "id":
            ids = tuple(column.cells[row] or "" for row in rows)
            if len(set(ids) - {""}) == len(rows):
                return ids
    return tuple(map(str, rows))


def _digest(texts: Sequence[str], labels: Sequence[Label]) -> str:
    digest = hashlib.sha256()
    for text in texts:
        digest.update(json.dumps(text).encode())
    for label in labels:
        digest.update(json.dumps([label.task, label.classes, label.scale, label.values]).encode())
    return digest.hexdigest()
