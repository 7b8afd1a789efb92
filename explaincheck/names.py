"""Names that are safe as files, as MLflow keys and in DVC, whatever the user typed."""

import re
from collections.abc import Iterable

from explaincheck import storage
from explaincheck.errors import InputError

MAX_LENGTH = 40


def safe_name(name: str) -> str:
    """The name itself if it is plain; otherwise what is plain of it, and a digest of it."""
    plain = re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[-MAX_LENGTH:].strip("-")
    return name if name == plain and name else f"{plain or 'x'}-{storage.digest(name)[:6]}"


def check_distinct(names: Iterable[str], what: str) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(safe_name(name), name)) != name:
            raise InputError(f"The {what} {other!r} and {name!r} would share files. Rename one.")
