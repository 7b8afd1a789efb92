"""Files that are never half-written, and that say which format they have."""

import hashlib
import json
import os
import shutil
import uuid
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, WrapValidator

from explaincheck.errors import InputError

FORMAT_VERSION = 1
# Unfinished files and folders begin with this, so that a later run can clear them away.
PARTIAL = ".partial-"


class Record(BaseModel):
    """Data at a file boundary. Fields that a later release adds are ignored."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Versioned(Record):
    format_version: int = FORMAT_VERSION


R = TypeVar("R", bound=BaseModel)


def _or_none(value: object, validate: Callable[[object], object]) -> object:
    try:
        return validate(value)
    except ValidationError:
        return None


T = TypeVar("T")
# For a field that is newer than its file's format, whose name users may have put to another use.
Lenient = Annotated[T | None, WrapValidator(_or_none)]


def _partial(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(PARTIAL + uuid.uuid4().hex)


def write_bytes(path: Path, content: bytes | Iterable[bytes]) -> None:
    """Write by atomic rename."""
    partial = _partial(path)
    try:
        with partial.open("wb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    partial = _partial(parent / "scratch")
    partial.mkdir()
    try:
        yield partial
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def replace_folder(filled: Path, path: Path) -> None:
    old = path.rename(_partial(path)) if path.exists() else None
    try:
        filled.rename(path)
    except OSError:
        if old:
            old.rename(path)
        raise
    if old:
        shutil.rmtree(old)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, which becomes `path` only once the block has ended well."""
    with scratch_folder(path.parent) as folder:
        yield folder
        replace_folder(folder, path)


def _plain(value: object) -> object:
    return value.model_dump(mode="json") if isinstance(value, BaseModel) else value


def as_json(value: object) -> Any:
    """`value` as it would be after a trip through a JSON file."""
    return json.loads(json.dumps(value, default=_plain))


def write_json(path: Path, value: object) -> None:
    write_bytes(path, json.dumps(value, indent=1, default=_plain, allow_nan=False).encode() + b"\n")


def json_line(value: object) -> str:
    if isinstance(value, BaseModel):
        value = value.model_dump(mode="json", exclude_none=True)
    return json.dumps(value, separators=(",", ":"), allow_nan=False) + "\n"


def write_lines(path: Path, rows: Iterable[object]) -> None:
    write_bytes(path, (json_line(row).encode() for row in rows))


def describe(error: ValidationError) -> str:
    """The first fault that Pydantic found, in one line."""
    fault = error.errors()[0]
    place = ".".join(map(str, fault["loc"]))
    message = fault["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message


def parse(content: bytes, kind: type[R], place: str) -> R:
    """One JSON document as `kind`. `place` says in messages where it came from."""
    content = content.removeprefix(BOM_UTF8)
    try:
        if issubclass(kind, Versioned):
            version = Versioned.model_validate_json(content).format_version
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{place} has format version {version}, and this explaincheck reads up to "
                    f"{FORMAT_VERSION}. Upgrade explaincheck."
                )
        return kind.model_validate_json(content)
    except ValidationError as error:
        if content.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise InputError(f"{place} is UTF-16. Save it as UTF-8.") from None
        raise InputError(f"{place} cannot be used. {describe(error)}.") from None


@contextmanager
def reading(path: Path) -> Iterator[Any]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    with file:
        yield file


def read_json(path: Path, kind: type[R]) -> R:
    with reading(path) as file:
        return parse(file.read(), kind, str(path))


def read_placed_lines(path: Path, kind: type[R]) -> Iterator[tuple[int, int, R]]:
    """Each row of a JSON Lines file, after its line number and its offset in bytes."""
    offset = 0
    with reading(path) as file:
        for number, line in enumerate(file, 1):
            if line.removeprefix(BOM_UTF8).strip():
                yield number, offset, parse(line, kind, f"Line {number} of {path}")
            offset += len(line)


def read_lines(path: Path, kind: type[R]) -> Iterator[R]:
    return (row for _, _, row in read_placed_lines(path, kind))


def read_line_at(path: Path, offset: int, kind: type[R]) -> R:
    with reading(path) as file:
        file.seek(offset)
        return parse(file.readline(), kind, f"A line of {path}")


def file_digest(path: Path) -> str:
    with reading(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def bytes_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def digest(*parts: object) -> str:
    """The SHA-256 of JSON values and records."""
    return bytes_digest(json.dumps(parts, sort_keys=True, default=_plain).encode())


def file_digests(folder: Path) -> dict[str, str]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): file_digest(path) for path in files}
