"""SST-2, SNLI, IMSyPP-sl, SentiNews and XNLI5, by section 5.1 of Matej Klemen's master's thesis."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from explaincheck.errors import InputError
from explaincheck.seeds import derive_seed
from explaincheck.text.columns import bare_name
from explaincheck.text.corpus import TEST, TRAIN, VALIDATION, Corpus
from explaincheck.text.formats import read_table
from explaincheck.text.sources import file_name
from explaincheck.text.table import Column, Table, fold, quote

XNLI5 = ("en", "fr", "ur", "tr", "ru")
_INFERENCE = ("entailment", "neutral", "contradiction")


class _Row(NamedTuple):
    split: str
    text: str
    label: str
    second: str = ""
    group: str = ""


_Files = Sequence[tuple[str, Table]]


def published_corpus(name: str, source: str, paths: Sequence[str]) -> Corpus:
    files = [(_split_of(path), read_table(path, ())) for path in paths]
    skipped = sum((Counter(table.skipped) for _, table in files), Counter[str]())
    rows = list(_LOADERS[name](files, skipped))
    if not rows:
        raise InputError(f"{source} has no usable row. Skipped: {dict(skipped)}.")
    cells = dict(zip(_Row._fields, zip(*rows, strict=True), strict=True))
    sizes = ", ".join(f"{count:,} {split}" for split, count in Counter(cells["split"]).items())
    table = Table(
        source,
        tuple(Column(key, values) for key, values in cells.items() if any(values)),
        tuple(range(1, len(rows) + 1)),
        notes=(f"Its splits have {sizes} rows.",),
        skipped=dict(skipped),
    )
    group, second = (key if any(cells[key]) else None for key in ("group", "second"))
    return Corpus(table, "text", ("label",), group, second=second, splits=cells["split"])


def _split_of(path: str) -> str:
    """Empty for a file that holds the whole dataset."""
    names = {TRAIN: "train", TEST: "test|eval", VALIDATION: "dev|val"}
    return next((s for s, word in names.items() if re.search(word, file_name(path).lower())), "")


def _cells(table: Table, *names: str) -> Iterator[tuple[str, ...]]:
    """Bars part the names that one column may have. One that ends in a bar may be absent."""
    columns = {bare_name(column.name): column.cells for column in table.columns}
    columns[""] = ("",) * len(table.positions)
    chosen = []
    for choices in names:
        if not (found := [columns[n] for n in map(bare_name, choices.split("|")) if n in columns]):
            raise InputError(f"{table.path} has no column {choices.partition('|')[0]!r}.")
        chosen.append([cell or "" for cell in found[0]])
    return zip(*chosen, strict=True)


def _set_aside(rows: Sequence[_Row], split: str, total: int) -> list[_Row]:
    """A tenth of `total` rows move from training to `split`, each with the others of its group."""
    keys = [row.group or row.text for row in rows if row.split == TRAIN]
    sizes, chosen, left = Counter(keys), set(), round(total / 10)
    for key in sorted(sizes, key=lambda key: derive_seed(split, key)):
        if sizes[key] <= left:
            chosen.add(key)
            left -= sizes[key]
    moved = (row.split == TRAIN and (row.group or row.text) in chosen for row in rows)
    return [row._replace(split=split) if go else row for row, go in zip(rows, moved, strict=True)]


def _sst2(files: _Files, skipped: Counter[str]) -> list[_Row]:
    """GLUE's test labels are secret, so its validation set is the test."""
    rows = []
    for split, table in files:
        for text, label in _cells(table, "sentence|column 1", "label|column 2"):
            if label not in ("0", "1"):
                raise InputError(f"{table.path} has the label {quote(label)}, not 0 or 1.")
            name = "positive" if label == "1" else "negative"
            rows.append(_Row(TRAIN if split == TRAIN else TEST, text, name))
    return _set_aside(rows, VALIDATION, sum(row.split == TRAIN for row in rows))


def _inference(
    files: _Files, skipped: Counter[str], languages: Sequence[str] = ()
) -> Iterator[_Row]:
    names = ("sentence1|premise", "sentence2|hypothesis|hypo", "gold_label|label", "language|")
    for split, table in files:
        for first, second, label, language in _cells(table, *names):
            label = fold(label).replace("contradictory", "contradiction")
            if languages and language and language not in languages:
                skipped["another language"] += 1
            elif label not in _INFERENCE:
                skipped["no consensus" if label == "-" else "no label"] += 1
            else:
                yield _Row(split, first, label, second)


def _imsypp(files: _Files, skipped: Counter[str]) -> list[_Row]:
    """A tweet counts if its annotations agree. All but the appropriate ones are hateful."""
    rows = []
    for split, table in files:
        tweets = defaultdict[str, list[tuple[str, str]]](list)
        for name, text, kind in _cells(table, "ID", "besedilo", "vrsta"):
            tweets[name].append((text, kind[:1]))
        for annotations in tweets.values():
            kinds = {kind for _, kind in annotations}
            if len(annotations) < 2 or not kinds <= set("0123"):
                skipped["fewer than two annotations"] += 1
            elif len(kinds) > 1:
                skipped["annotations disagree"] += 1
            else:
                label = "appropriate" if kinds == {"0"} else "hateful"
                rows.append(_Row(split, annotations[0][0], label))
    return _set_aside(rows, VALIDATION, sum(row.split == TRAIN for row in rows))


def _sentinews(files: _Files, skipped: Counter[str]) -> list[_Row]:
    """One file is split 80, 10 and 10, by article."""
    rows = []
    for split, table in files:
        for text, mean, article in _cells(table, "content", "avg_sentiment", "nid|"):
            try:
                value = float(mean.replace(",", "."))
            except ValueError:
                value = 0
            if 1 <= value <= 5:
                label = "negative" if value <= 2.4 else "positive" if value >= 3.6 else "neutral"
                rows.append(_Row(split or TRAIN, text, label, group=article))
            else:
                skipped["no label"] += 1
    if any(split for split, _ in files):
        return rows
    return _set_aside(_set_aside(rows, TEST, len(rows)), VALIDATION, len(rows))


_LOADERS: dict[str, Callable[[_Files, Counter[str]], Iterator[_Row] | list[_Row]]] = {
    "sst2": _sst2,
    "snli": _inference,
    "imsypp": _imsypp,
    "sentinews": _sentinews,
    "xnli5": lambda files, skipped: _inference(files, skipped, XNLI5),
}
