"""How a file is read, before any work is spent on it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from explaincheck.text.columns import text_and_second
from explaincheck.text.dataset import Dataset, Label, Task, read_dataset
from explaincheck.text.split import duplicate_key, training_problems
from explaincheck.text.tokens import split_tokens

_EXAMPLES = 3


@dataclass(frozen=True, slots=True)
class LabelSummary:
    name: str
    task: str
    # Rows in each class; empty for ratings, which have a scale instead.
    counts: dict[str, int]
    scale: tuple[float, float] | None
    # Usable rows that have no label in this column.
    missing: int


@dataclass(frozen=True, slots=True)
class Lengths:
    """Tokens in a text."""

    min: int
    median: float
    max: int


@dataclass(frozen=True, slots=True)
class Example:
    """A row as read, with class names, and ratings on the file's own scale."""

    id: str
    text: str
    labels: dict[str, str | float | None]
    second: str | None = None


@dataclass(frozen=True, slots=True)
class Inspection:
    rows: int
    skipped: int
    skipped_reasons: dict[str, int]
    text_columns: list[str]
    label_columns: list[str]
    # The task of the first label.
    task: str
    digest: str
    labels: list[LabelSummary]
    lengths: Lengths
    # Rows whose text repeats an earlier one, ignoring case and spacing.
    duplicates: int
    notes: list[str]
    # Why training would be refused; empty when it would not.
    problems: list[str]
    examples: list[Example]


def inspect(
    data: str | Path,
    *,
    text: str | Sequence[str] | None = None,
    labels: Sequence[str] = (),
    group: str | None = None,
    task: Task = "auto",
) -> Inspection:
    """Read a dataset as a run would, and describe it. A file too small to train on is accepted."""
    first, second = text_and_second(text)
    dataset = read_dataset(data, text=first, second=second, labels=labels, group=group, task=task)
    rows = len(dataset.texts)
    lengths = [len(split_tokens(text)) for text in dataset.whole_texts]
    return Inspection(
        rows=rows,
        skipped=sum(dataset.skipped.values()),
        skipped_reasons=dict(dataset.skipped),
        text_columns=[dataset.text_column, *filter(None, [dataset.second_column])],
        label_columns=[label.name for label in dataset.labels],
        task=dataset.labels[0].task,
        digest=dataset.digest,
        labels=[_summarize(label) for label in dataset.labels],
        lengths=Lengths(min(lengths), float(median(lengths)), max(lengths)),
        duplicates=rows - len(set(map(duplicate_key, dataset.whole_texts))),
        notes=list(dataset.notes),
        problems=training_problems(dataset),
        examples=[_example(dataset, row) for row in range(min(rows, _EXAMPLES))],
    )


def _summarize(label: Label) -> LabelSummary:
    tally = Counter(label.values)
    counts = {name: tally[index] for index, name in enumerate(label.classes)}
    return LabelSummary(label.name, label.task, counts, label.scale, tally[None])


def _example(dataset: Dataset, row: int) -> Example:
    labels = {label.name: _as_written(label, label.values[row]) for label in dataset.labels}
    return Example(
        dataset.ids[row],
        dataset.texts[row],
        labels,
        dataset.seconds[row] if dataset.seconds else None,
    )


def _as_written(label: Label, value: float | None) -> str | float | None:
    if value is None:
        return None
    if label.scale is None:
        return label.classes[int(value)]
    low, high = label.scale
    return round(low + value * (high - low), 10)
