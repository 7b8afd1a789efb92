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
from explaincheck.text.columns import choose_label, choose_text, find_column, usual_pair
from explaincheck.text.corpus import Corpus, Marks
from explaincheck.text.demo import demo_corpus
from explaincheck.text.formats import read_table
from explaincheck.text.labels import Label, Task, read_label
from explaincheck.text.passage import Passage
from explaincheck.text.published import published_corpus
from explaincheck.text.rationales import eraser_corpus, highlights
from explaincheck.text.sources import DEMOS, file_name, list_files, published_name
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
    # For pairs, the second text of each row and their column.
    seconds: tuple[str, ...] = ()
    second_column: str | None = None
    # For each row, where the source has them: its publisher's split, and each text's marks.
    splits: tuple[str, ...] = ()
    marks: tuple[tuple[Marks, ...], ...] = ()

    @property
    def whole_texts(self) -> Sequence[str]:
        """A pair's two texts are joined."""
        return list(map(" ".join, zip(self.texts, self.seconds, strict=False))) or self.texts

    def passages(self) -> list[Passage]:
        return [Passage.read(t, *self.seconds[row : row + 1]) for row, t in enumerate(self.texts)]


def read_dataset(
    source: str | Path,
    *,
    text: str | None = None,
    second: str | None = None,
    labels: Sequence[str] = (),
    group: str | None = None,
    task: Task = "auto",
) -> Dataset:
    """Read labelled texts. Columns that are not named are chosen, unless that would be a guess."""
    if task not in get_args(Task):
        raise InputError(f"{task!r} is not a task. Give --task classes or --task rating.")
    labels = [labels] if isinstance(labels, str) else labels
    corpus = _load(source, [name for name in (text, second, *labels, group) if name])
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
    columns, notes = _text_columns(table, text or corpus.text, _second(corpus, text, second), taken)
    for column in columns:
        if any(column is label for label in label_columns):
            raise InputError(
                f"{quote(column.name)} cannot be both the text and a label. "
                "Name different columns with --text and --label."
            )
    if not label_columns:
        label_column, label_notes = choose_label(table, [*columns, *taken])
        label_columns, notes = [label_column], notes + label_notes
    texts = _rows(table, columns)
    read = []
    for column in label_columns:
        label, label_notes = read_label(table, column, list(texts), task, corpus.scale)
        read.append(label)
        notes += label_notes
    return _assemble(str(source), corpus, columns, texts, read, group_column, notes)


def given_texts(rows: Sequence[tuple[str, ...]]) -> Dataset:
    """Texts or pairs that a caller holds in memory."""
    if len(widths := set(map(len, rows))) != 1:
        raise InputError("Give at least one text, and either only texts or only pairs.")
    names = ("text", "second")[: widths.pop()]
    columns = tuple(map(Column, names, zip(*rows, strict=True)))
    table = Table("the given texts", columns, tuple(range(1, len(rows) + 1)))
    return _assemble(table.path, Corpus(table), columns, _rows(table, columns), [], None, [])


def read_pool(
    source: str | Path,
    *,
    text: str | None = None,
    second: str | None = None,
    pairs: bool | None = False,
    group: str | None = None,
) -> Dataset:
    """Read texts without labels, from any dataset or from a .txt file with one text a line.

    `pairs` says whether the rows must be pairs. With None they may be.
    """
    corpus = _load(source, [name for name in (text, second) if name], plain_lines=True)
    table = corpus.table
    # With one column there is no choice, and any --text was meant for the labelled file.
    if len(table.columns) == 1:
        text = table.columns[0].name
    columns, notes = _text_columns(table, text or corpus.text, _second(corpus, text, second), [])
    if pairs is not None and pairs != (len(columns) == 2):
        raise InputError(
            f"{source} and the labelled file must both hold pairs, or both single texts. Give "
            "their columns the same names, and name those with --text."
        )
    group = group or corpus.group
    group_column = find_column(table, group, "--group") if group else None
    return _assemble(str(source), corpus, columns, _rows(table, columns), [], group_column, notes)


def _load(source: str | Path, wanted: Sequence[str], *, plain_lines: bool = False) -> Corpus:
    paths = list_files(source)
    if str(source) in DEMOS:
        return demo_corpus(paths[0], str(source))
    if (name := published_name(source)) == "eraser":
        return eraser_corpus(str(source), paths)
    if name:
        return published_corpus(name, str(source), paths)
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
    return Corpus(tables[0], marks=highlights(tables[0]))


def _second(corpus: Corpus, text: str | None, second: str | None) -> str | None:
    return second or (None if text else corpus.second)


def _text_columns(
    table: Table, name: str | None, second: str | None, taken: Sequence[Column]
) -> tuple[list[Column], list[str]]:
    """One column, or the two of a pair."""
    if second:
        columns = [find_column(table, one, "--text") for one in (name, second) if one]
        if len(columns) < 2 or columns[0] is columns[1]:
            raise InputError("A pair needs two different columns. Give --text once for each.")
        return columns, []
    if name:
        return [find_column(table, name, "--text")], []
    if pair := usual_pair(table, taken):
        return pair, [f"Each row is a pair: {quote_all(column.name for column in pair)}."]
    column, notes = choose_text(table, taken)
    return [column], notes


def _rows(table: Table, columns: Sequence[Column]) -> dict[int, tuple[str, ...]]:
    """The rows in which no text is blank."""
    parts = [_texts(table, column) for column in columns]
    rows = {row: tuple(p[row] for p in parts) for row in parts[0] if all(row in p for p in parts)}
    if not rows:
        raise InputError(f"{table.path}: no row has both texts. Check the columns of --text.")
    return rows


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
    corpus: Corpus,
    columns: Sequence[Column],
    texts: Mapping[int, tuple[str, ...]],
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
    rows, table = list(kept.values()), corpus.table
    labels = [replace(label, values=tuple(label.values[i] for i in kept)) for label in labels]
    skipped = Counter(table.skipped)
    skipped["empty text"] = len(table.positions) - len(texts)
    skipped["no label"] = len(texts) - len(rows)
    paired = len(columns) == 2
    ids = _ids(table, rows, ("id", "pairid", "pair_id") if paired else ("id",))
    groups = [group_column.cells[row] if group_column else None for row in rows]
    kept_texts, *seconds = zip(*(texts[row] for row in rows), strict=True) if rows else [()]
    if paired and not group_column:
        groups = list(kept_texts)  # pairs that share their first text are related
    marks = [corpus.marks.get(column.name, ()) for column in columns]
    return Dataset(
        source=source,
        text_column=columns[0].name,
        seconds=seconds[0] if seconds else (),
        second_column=columns[1].name if paired else None,
        splits=tuple(corpus.splits[row] for row in rows if corpus.splits),
        marks=tuple(tuple(one[row] for one in marks) for row in rows if all(marks)),
        ids=ids,
        texts=kept_texts,
        groups=tuple(group or own for group, own in zip(groups, ids, strict=True)),
        labels=tuple(labels),
        skipped=dict(+skipped),
        notes=(*table.notes, *notes),
        digest=_digest([text for row in rows for text in texts[row]], labels),
    )


def _ids(table: Table, rows: Sequence[int], names: Sequence[str]) -> tuple[str, ...]:
    """The file's own ids where every row has a different one, or else the rows' positions."""
    for column in table.columns:
        if fold(column.name) in names:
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
