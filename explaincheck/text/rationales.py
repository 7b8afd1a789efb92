"""Words that people gave as reasons: e-SNLI's highlights, and files in ERASER's format."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from explaincheck import storage
from explaincheck.errors import InputError
from explaincheck.text.columns import bare_name
from explaincheck.text.corpus import TEST, TRAIN, VALIDATION, Corpus, Marks
from explaincheck.text.decoding import decode
from explaincheck.text.passage import Passage
from explaincheck.text.sources import file_name, read_bytes
from explaincheck.text.table import Column, Table
from explaincheck.text.units import units_of

_SPLITS = {"train.jsonl": TRAIN, "val.jsonl": VALIDATION, "test.jsonl": TEST}


def highlights(table: Table) -> dict[str, list[Marks]]:
    """A word counts if any of the `_marked_` columns has it between stars."""
    found = {}
    for column in table.columns:
        pattern = re.compile(re.escape(bare_name(column.name)) + r"marked\d")
        if copies := [c.cells for c in table.columns if pattern.fullmatch(bare_name(c.name))]:
            rows = zip(column.cells, *copies, strict=True)
            found[column.name] = [_starred(text or "", marked) for text, *marked in rows]
    return found


def _starred(text: str, copies: Sequence[str | None]) -> Marks:
    plain = text.replace("*", "").split()
    usable = [c.split() for c in copies if c and c.replace("*", "").split() == plain]
    starred = (n for words in usable for n, w in enumerate(words) if w[0] == w[-1] == "*")
    return frozenset(starred) if usable else None


def marked_tokens(passage: Passage, marks: Sequence[Marks]) -> list[int] | None:
    """Punctuation that merely clings to a marked word is left out."""
    if not any(marks) or None in marks:
        return None
    words, positions = units_of(passage, "word"), list[int]()
    for field, chosen in zip(passage.fields, marks, strict=True):
        for number, word in enumerate(word for word in words if word[0] in field):
            if chosen and number in chosen:
                positions += [p for p in word if any(map(str.isalnum, passage[p]))] or word
    return positions or None


class _Evidence(storage.Record):
    docid: str
    start_token: int
    end_token: int


class _Annotation(storage.Record):
    annotation_id: str
    classification: str
    query: str = ""
    docids: list[str] | None = None
    evidences: list[list[_Evidence]]

    @property
    def documents(self) -> list[str]:
        named = self.docids or sorted({one.docid for group in self.evidences for one in group})
        return sorted(named or [self.annotation_id], key=lambda name: "premise" not in name)

    def marks(self, document: str) -> Marks:
        spans = (one for group in self.evidences for one in group if one.docid == document)
        return frozenset(n for one in spans for n in range(max(0, one.start_token), one.end_token))


class _Document(storage.Record):
    docid: str
    document: str


def eraser_corpus(source: str, paths: Sequence[str]) -> Corpus:
    """DeYoung et al., "ERASER". Two documents make a pair, as does one with its own query."""
    documents, rows = dict[str, str](), list[tuple[_Annotation, str]]()
    for path in paths:
        text, name = decode(path, read_bytes(path))[0], file_name(path)
        if PurePosixPath(path).parent.name == "docs":
            documents[name] = text
            continue
        lines = [
            (f"Line {n} of {path}", x.encode()) for n, x in enumerate(text.split("\n"), 1) if x
        ]
        if name in _SPLITS:
            rows += [(storage.parse(line, _Annotation, at), _SPLITS[name]) for at, line in lines]
        else:
            read = (storage.parse(line, _Document, at) for at, line in lines)
            documents |= {one.docid: one.document for one in read}
    asks = len({one.query for one, _ in rows}) > 1
    texts, marks = [], []
    for one, _ in rows:
        if len(one.documents) > 2 or not all(name in documents for name in one.documents):
            raise InputError(
                f"{source}: {one.annotation_id} must name one or two documents that are in docs."
            )
        texts.append([*(" ".join(documents[n].split()) for n in one.documents), one.query * asks])
        marks.append([*map(one.marks, one.documents), frozenset[int]()])
    if not rows:
        raise InputError(f"{source} has no row in {', '.join(_SPLITS)}.")
    paired = any(fields[1] for fields in texts)
    cells = {
        "id": [one.annotation_id for one, _ in rows],
        "label": [one.classification for one, _ in rows],
        "text": [fields[0] for fields in texts],
        "second": [fields[1] for fields in texts],
    }
    columns = tuple(Column(name, tuple(values)) for name, values in cells.items())
    return Corpus(
        Table(source, columns, tuple(range(1, len(rows) + 1))),
        "text",
        ("label",),
        second="second" if paired else None,
        splits=[split for _, split in rows],
        marks={name: [row[n] for row in marks] for n, name in enumerate(("text", "second"))},
    )
