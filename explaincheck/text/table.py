"""The one shape that every file format is brought to: named columns of strings."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Column:
    """Cells are stripped strings, empty where there is no value and None for a list or object."""

    name: str
    cells: tuple[str | None, ...]


@dataclass(frozen=True, slots=True)
class Table:
    path: str
    columns: tuple[Column, ...]
    # Where each row is in the file, for messages: a number from 1, and what it counts.
    positions: tuple[int, ...]
    unit: str = "row"
    notes: tuple[str, ...] = ()
    skipped: Mapping[str, int] = field(default_factory=dict)
    # Whether 3,125 is known to be a fraction, as it is in a file separated by semicolons.
    decimal_comma: bool = False

    def place(self, row: int) -> str:
        return f"{self.path}, {self.unit} {self.positions[row]}"


def fold(text: str) -> str:
    """The spelling under which names are compared: lower case, single spaces, plain letters."""
    return " ".join(unicodedata.normalize("NFKC", text).lower().split())


def trim(cell: str) -> str:
    """Strip spaces, and the invisible characters that copying and pasting leaves at the ends."""
    return cell.strip().strip("\0\ufeff\u200b\u200e\u200f").strip()


def quote(value: str) -> str:
    """A user's value as a message shows it: short, with control characters escaped."""
    return repr(value if len(value) <= 60 else value[:57] + "...")


def quote_all(values: Iterable[str]) -> str:
    quoted = [quote(value) for value in values]
    more = f" and {len(quoted) - 20:,} more" if len(quoted) > 20 else ""
    return ", ".join(quoted[:20]) + more
