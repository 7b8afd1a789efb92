"""Sentence pairs with their labels and explanations: e-SNLI, SNLI, MultiNLI and SICK."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from explaincheck.errors import InputError
from explaincheck.models.free_text.recipe import Example
from explaincheck.text.columns import PAIR_NAMES, bare_name
from explaincheck.text.decoding import decode
from explaincheck.text.formats import read_table
from explaincheck.text.sources import file_name, list_files, read_bytes
from explaincheck.text.table import Table, fold

_LABELS = ("goldlabel", "label", "entailmentjudgment")
# The publisher's tokenised files hold one column each, and are named by that of the premises.
_PREMISE_LINES = re.compile(r"s1(\.(?:train|dev|test)(?:\.gz)?)")


class Reason(NamedTuple):
    text: str
    # The premise and the hypothesis with stars around the highlighted words, where they are given.
    marked: tuple[str, str] | None = None


class Pair(NamedTuple):
    id: str
    premise: str
    hypothesis: str
    label: str
    reasons: tuple[Reason, ...] = ()

    def examples(self) -> list[Example]:
        """One for each explanation, and at least one."""
        texts = [reason.text for reason in self.reasons if reason.text] or [""]
        return [Example(self.premise, self.hypothesis, self.label, text) for text in texts]


class Pairs(NamedTuple):
    rows: list[Pair]
    skipped: dict[str, int]
    # True for the publisher's line files, whose words are already apart.
    tokenised: bool = False


def read_pairs(source: str | Path, *, inputs_only: bool = False) -> Pairs:
    """A pair without an id of its own is known by its position, from 0.

    With `inputs_only`, a label and a premise may be absent.
    """
    if len(paths := list_files(source)) != 1:
        raise InputError(f"{source} holds several files. Name one of them.")
    lines = _PREMISE_LINES.fullmatch(file_name(paths[0]))
    table = None if lines else read_table(paths[0], ())
    rows = (
        _table_rows(table, inputs_only)
        if table
        else _line_rows(paths[0], lines[1] if lines else "")
    )
    skipped, kept = Counter(table.skipped if table else {}), []
    for row in rows:
        if not ((row.premise or inputs_only) and row.hypothesis):
            skipped["empty text"] += 1
        elif row.label in ("", "-") and not inputs_only:
            skipped["no consensus" if row.label else "no label"] += 1
        else:
            kept.append(row)
    if not kept:
        raise InputError(f"{source} has no usable pair. Skipped: {dict(skipped)}.")
    return Pairs(kept, dict(skipped), tokenised=bool(lines))


def _table_rows(table: Table, inputs_only: bool) -> list[Pair]:
    columns = {bare_name(one.name): [cell or "" for cell in one.cells] for one in table.columns}

    def first_of(*names: str) -> list[str] | None:
        return next((columns[name] for name in names if name in columns), None)

    premises, hypotheses = (first_of(*side) for side in zip(*PAIR_NAMES, strict=True))
    labels = first_of(*_LABELS)
    if inputs_only and (hypotheses := hypotheses or first_of("text")):
        blank = [""] * len(hypotheses)
        premises, labels = premises or blank, labels or blank
    if not (premises and hypotheses and labels):
        raise InputError(
            f"{table.path} needs the columns premise, hypothesis and label, or those of e-SNLI, "
            f"SNLI or SICK. It has: {', '.join(one.name for one in table.columns)}."
        )
    ids = first_of("pairid", "id") or []
    if len(set(ids) - {""}) < len(labels):
        ids = list(map(str, range(len(labels))))
    numbers = sorted(m[1] for name in columns if (m := re.fullmatch(r"explanation(\d*)", name)))

    def reason(row: int, number: str) -> Reason:
        marked = [columns.get(f"sentence{side}marked{number}") for side in "12"]
        first, second = (one[row] if one else "" for one in marked)
        return Reason(
            columns[f"explanation{number}"][row], (first, second) if first or second else None
        )

    return [
        Pair(
            ids[row],
            premises[row],
            hypotheses[row],
            fold(label),
            tuple(reason(row, n) for n in numbers),
        )
        for row, label in enumerate(labels)
    ]


def _line_rows(path: str, ending: str) -> list[Pair]:
    def lines(stem: str) -> Sequence[str]:
        sibling = f"{path.rpartition('/')[0]}/{stem}{ending}"
        return [x.strip() for x in decode(sibling, read_bytes(sibling))[0].rstrip("\n").split("\n")]

    explanations = [f"preproc1_expl_{n}" for n in ("1" if "train" in ending else "123")]
    columns = list(map(lines, ["s1", "s2", "labels", *explanations]))
    if len(set(map(len, columns))) > 1:
        raise InputError(f"The files beside {path} differ in their number of lines.")
    return [
        Pair(str(number), premise, hypothesis, fold(label), tuple(map(Reason, reasons)))
        for number, (premise, hypothesis, label, *reasons) in enumerate(zip(*columns, strict=True))
    ]
