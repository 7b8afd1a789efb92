"""A table together with what is known about it beforehand."""

from dataclasses import dataclass

from explaincheck.text.table import Table


@dataclass(frozen=True, slots=True)
class Corpus:
    """The loaders of public datasets fill in these defaults. A user's own file has none."""

    table: Table
    text: str | None = None
    labels: tuple[str, ...] = ()
    group: str | None = None
    scale: tuple[float, float] | None = None
