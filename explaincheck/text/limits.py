"""Limits on what is read. They are far above real use, and stop a wrong file early."""

from explaincheck.errors import InputError

MAX_FILE_BYTES = 2**30
MAX_TEXT_CHARACTERS = 100_000
MAX_JSON_DEPTH = 100
MAX_COLUMNS = 2_000
MAX_CELLS = 100_000_000


def check_size(path: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"{path} is over the limit of {MAX_FILE_BYTES / 2**20:,.0f} MiB, which also applies "
            "after decompression. Use a sample of its rows."
        )


def check_shape(path: str, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{path} is over the limit of {MAX_COLUMNS:,} columns. "
            "Keep only the texts and their labels, one text a row."
        )
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{path} is over the limit of {MAX_CELLS:,} cells. Use a sample of its rows."
        )
