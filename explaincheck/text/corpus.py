"""A table together with what is known about it beforehand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from explaincheck.text.table import Table

# Which of a text's words, as spaces part them, people gave as their reasons. None if unknown.
Marks = frozenset[int] | None
TRAIN, VALIDATION, TEST = "train", "validation", "test"


@dataclass(frozen=True, slots=True)
class Corpus:
    """The loaders of public datasets fill in these defaults. A user's own file has none."""

    table: Table
    text: str | None = None
    labels: tuple[str, ...] = ()
    group: str | None = None
    scale: tuple[float, float] | None = None
    second: str | None = None
    # For each row, the part that the dataset's publisher puts it in.
    splits: Sequence[str] = ()
    # By the name of a text column.
    marks: Mapping[str, Sequence[Marks]] = field(default_factory=dict)
