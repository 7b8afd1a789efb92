"""Which reader a file needs. The content decides where it can, since extensions often lie."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from explaincheck.errors import InputError
from explaincheck.text.beer import is_beer, read_beer
from explaincheck.text.decoding import decode
from explaincheck.text.delimited import read_delimited
from explaincheck.text.parquet import read_parquet
from explaincheck.text.records import read_json
from explaincheck.text.sources import read_bytes
from explaincheck.text.table import Column, Table, trim
from explaincheck.text.workbook import read_workbook

_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')
_WEB_PAGE_START = re.compile(r"\s*<(!doctype html|html|\?xml)", re.IGNORECASE)
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an xls or password-protected workbook. Save it as plain xlsx or CSV",
    b"%PDF-": "a PDF. Export the data as CSV",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or use gzip",
    b"BZh91AY": "compressed with bzip2. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it, or use gzip",
    b"version https://git-lfs": "a Git LFS pointer. Run `git lfs pull` to get the data",
}


def read_table(path: str, wanted: Sequence[str], *, plain_lines: bool = False) -> Table:
    """Read one file.

    `wanted` holds the column names that the user gave. With `plain_lines`, a .txt file is one
    text a line rather than a table.
    """
    table = _read_content(path, read_bytes(path), wanted, plain_lines)
    if not table.positions:
        raise InputError(f"{path} has no rows of data. Give a file with one text a row.")
    return table


def _read_content(path: str, content: bytes, wanted: Sequence[str], plain_lines: bool) -> Table:
    if content.startswith(b"PAR1"):
        return read_parquet(path, content)
    if content.startswith(b"PK\x03\x04"):
        return read_workbook(path, content, wanted)
    for signature, description in _OTHER_FORMATS.items():
        if content.startswith(signature):
            raise InputError(f"{path} is {description}.")
    text, notes = decode(path, content)
    suffix = PurePosixPath(path.lower().removesuffix(".gz")).suffix
    if _WEB_PAGE_START.match(text):
        raise InputError(f"{path} is a web page or XML. Export the data as CSV.")
    if is_beer(path, text):
        table = read_beer(path, text)
    elif suffix in (".json", ".jsonl", ".ndjson") or _JSON_START.match(text):
        table = read_json(path, text)
    elif plain_lines and suffix == ".txt":
        lines = tuple(map(trim, text.removesuffix("\n").split("\n")))
        table = Table(path, (Column("text", lines),), tuple(range(1, len(lines) + 1)), "line")
    else:
        table = read_delimited(path, text, wanted)
    return replace(table, notes=notes + table.notes)
