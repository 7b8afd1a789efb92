"""A column of cells as classes or ratings."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from explaincheck.errors import InputError
from explaincheck.text.numerals import Number, format_number, parse_number
from explaincheck.text.table import Column, Table, fold, quote, quote_all

Task = Literal["auto", "classes", "rating"]

MISSING = frozenset(
    {"", "na", "n/a", "n.a", "nan", "null", "<na>", "\\n", "?", "-", "--", "\u2013", "\u2014"}
    | {"#n/a", "#value!", "#div/0!", "#ref!", "#name?", "#num!", "#null!"}
)
_CLASS_CODE_NAMES = frozenset({"class", "category", "topic", "intent"})


@dataclass(frozen=True, slots=True)
class Label:
    """One thing to predict.

    A value is an index into `classes`, or a rating rescaled from `scale` to [0, 1]. It is None
    where the row has no label in this column.
    """

    name: str
    task: Literal["binary", "multiclass", "rating"]
    classes: tuple[str, ...]
    scale: tuple[float, float] | None
    values: tuple[float | None, ...]


def read_label(
    table: Table,
    column: Column,
    rows: Sequence[int],
    task: Task,
    scale: tuple[float, float] | None = None,
) -> tuple[Label, list[str]]:
    """The label of the given rows, and notes. `scale` is for data whose ratings have known ends."""
    name = quote(column.name)
    cells = [fold(column.cells[row] or "").removesuffix(".").rstrip() for row in rows]
    counts = Counter(cells)
    missing = _missing_marks(counts)
    notes = []
    if marks := sorted(missing - {""}):
        marked = sum(counts[mark] for mark in marks)
        notes.append(f"In {name}, {quote_all(marks)} is read as no label ({marked:,} rows).")
    present = [cell for cell in counts if cell not in missing]
    if not present:
        raise InputError(f"{table.path}: {name} has no labels. Name another column with --label.")

    def refuse(cell: str, problem: str) -> InputError:
        place = table.place(rows[cells.index(cell)])
        return InputError(f"{place}: {quote(cell)} in {name} {problem}")

    numbers = {cell: number for cell in present if (number := parse_number(cell))}
    if words := [cell for cell in present if cell not in numbers]:
        if task == "rating":
            raise refuse(words[0], "is not a number. Correct it, or leave out --task rating.")
        if task == "auto" and numbers:
            mostly_words = sum(counts[w] for w in words) > sum(counts[n] for n in numbers)
            raise refuse(
                next(iter(numbers)) if mostly_words else words[0],
                ("is a number among names. " if mostly_words else "is not a number like the rest. ")
                + "Correct or empty it, or pass --task classes to make each value a class.",
            )
        if rare := _rare_classes({cell: counts[cell] for cell in present}):
            notes.append(f"{name} has very rare classes, perhaps misspelt: {quote_all(rare)}.")
        return _classes(column.name, cells, {cell: cell for cell in sorted(present)}), notes

    if doubt := _doubtful_number(numbers, table.decimal_comma):
        raise refuse(*doubt)
    values = {cell: number.value for cell, number in numbers.items()}
    distinct = sorted(set(values.values()))
    if task == "auto" and scale is None:
        whole = all(value.is_integer() for value in distinct)
        if len(distinct) <= 2 or (whole and fold(column.name) in _CLASS_CODE_NAMES):
            task = "classes"
        elif whole:
            notes.append(
                f"{name} is read as ratings from {distinct[0]:g} to {distinct[-1]:g}. "
                "If its numbers stand for classes, pass --task classes."
            )
    if task == "classes":
        ordered = sorted(values, key=values.__getitem__)
        return _classes(column.name, cells, {c: format_number(values[c]) for c in ordered}), notes
    low, high = scale or (distinct[0], distinct[-1])
    if not math.isfinite(high - low):
        raise refuse(max(values, key=values.__getitem__), "is too large for a rating. Correct it.")
    rescaled = {cell: (value - low) / ((high - low) or 1) for cell, value in values.items()}
    return Label(column.name, "rating", (), (low, high), tuple(map(rescaled.get, cells))), notes


def _missing_marks(counts: Mapping[str, int]) -> set[str]:
    marks = set(MISSING & counts.keys())
    if "+" in counts:
        marks.discard("-")
    # Among names, "none" is often a class of its own, as in none, racism, sexism.
    others = counts.keys() - marks - {"none"}
    if "none" in counts and all(parse_number(cell) or cell in ("true", "false") for cell in others):
        marks.add("none")
    return marks


def _rare_classes(counts: Mapping[str, int]) -> list[str]:
    largest = max(counts.values())
    return sorted(name for name, count in counts.items() if count <= 3 and 20 * count <= largest)


def _doubtful_number(numbers: Mapping[str, Number], decimal_comma: bool) -> tuple[str, str] | None:
    """A cell that could be read in two ways, and what to say about it."""
    first_cell, first = next(iter(numbers.items()))
    sure_marks = {number.mark for number in numbers.values() if not number.may_be_thousands} - {""}
    marks = {number.mark for number in numbers.values()}
    decimal_marks = sure_marks or {"," if decimal_comma and "," in marks else "."}
    for cell, number in numbers.items():
        if number.unit != first.unit:
            return cell, f"is not on the scale of {quote(first_cell)}. Use one scale throughout."
        if number.may_be_thousands and decimal_marks != {number.mark}:
            return cell, (
                "could be a fraction or a number in the thousands. Write the column with decimal "
                "points and without thousands separators."
            )
    return None


def _classes(name: str, cells: Sequence[str], class_of: Mapping[str, str]) -> Label:
    classes = tuple(dict.fromkeys(class_of.values()))
    index = {class_name: float(position) for position, class_name in enumerate(classes)}
    values = tuple(index[class_of[cell]] if cell in class_of else None for cell in cells)
    return Label(name, "multiclass" if len(classes) > 2 else "binary", classes, None, values)
