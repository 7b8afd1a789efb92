"""Standard output carries the answer alone; users' text is printed as text."""

import dataclasses
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: object) -> str:
    """Escape sequences in a text must not drive the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], str(text))


@contextmanager
def answer_stream() -> Iterator[TextIO]:
    """The real standard output. Whatever plug-ins or libraries print goes to standard error.

    It is never given back, since a library may still print while the process ends.
    """
    sys.stdout.flush()
    with os.fdopen(os.dup(1), "w", errors="backslashreplace") as answer:
        os.dup2(2, 1)
        yield answer


def as_data(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    return value.model_dump(mode="json")


def print_json(out: TextIO, value: object) -> None:
    print(json.dumps(value, indent=1, default=as_data), file=out)


def print_lines(out: TextIO, *lines: object) -> None:
    for line in lines:
        print(plain(line), file=out)


def print_table(out: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in header:
        table.add_column(Text(plain(name)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    Console(file=out, width=None if out.isatty() else 200).print(table)
