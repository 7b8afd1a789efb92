"""Parquet files."""

from typing import Any

from explaincheck.errors import InputError
from explaincheck.text import limits
from explaincheck.text.table import Column, Table, trim

_BATCH_ROWS = 1024


def read_parquet(path: str, content: bytes) -> Table:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
        names, details = file.schema_arrow.names, file.metadata
        limits.check_shape(path, details.num_rows, len(names))
        groups = map(details.row_group, range(details.num_row_groups))
        limits.check_size(path, sum(group.total_byte_size for group in groups))
        columns: list[list[str | None]] = [[] for _ in names]
        size = 0
        # The stated size counts a repeated value once, so the real one is added up as well.
        for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
            size += batch.nbytes
            limits.check_size(path, size)
            for cells, array in zip(columns, batch.columns, strict=True):
                cells.extend(_cells(array))
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is a damaged or incomplete Parquet file ({error}). Export it again."
        ) from error
    return Table(
        path,
        tuple(Column(trim(name), tuple(cells)) for name, cells in zip(names, columns, strict=True)),
        tuple(range(1, details.num_rows + 1)),
    )


def _cells(array: Any) -> list[str | None]:
    import pyarrow

    try:
        # Arrow writes the 32-bit float 4.1 as "4.1", where Python would write 4.099999904632568.
        return [trim(cell or "") for cell in array.cast(pyarrow.large_string()).to_pylist()]
    except (pyarrow.ArrowNotImplementedError, pyarrow.ArrowInvalid):
        return [None] * len(array)
