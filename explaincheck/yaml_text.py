"""Reads YAML within stated limits."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import yaml

from explaincheck.errors import InputError

MAX_BYTES, MAX_DEPTH, MAX_VALUES = 1 << 20, 32, 100_000


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        names = Counter(key.value for key, _ in node.value if isinstance(key.value, str))
        for name, count in names.items():
            if count > 1:
                raise yaml.YAMLError(f"{name!r} is given twice")
        return super().construct_mapping(node, deep)


# A label column may well be called 2024-01-01.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
# PyYAML reads 1e-3 as text, and a plug-in would receive it so.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d\d?$"), "-+0123456789"
)


def parse_yaml(text: bytes | str, place: str) -> Any:
    if len(text) > MAX_BYTES:
        raise InputError(f"{place} is over the limit of {MAX_BYTES:,} bytes.")
    try:
        _check_size(text, place)
        # Through JSON, so that aliases become copies and changing one leaves the others.
        return json.loads(json.dumps(yaml.load(text, _Loader)))
    except InputError:
        raise
    except (yaml.YAMLError, TypeError, ValueError, LookupError) as error:
        raise InputError(f"{place} is not valid YAML: {' '.join(str(error).split())}") from None


@dataclass
class _Size:
    values: int = 0
    characters: int = 0
    depth: int = 0


def _check_size(text: bytes | str, place: str) -> None:
    """Counts an alias as all that it stands for, before anything is built."""
    total = _Size()
    opened: list[tuple[str | None, _Size]] = [(None, total)]
    anchored: dict[str | None, _Size] = {}
    for event in yaml.parse(text, yaml.SafeLoader):
        added = _Size()
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, _Size()))
            added = _Size(values=1)
            # An alias inside its own anchor has no end.
            anchored[event.anchor] = _Size(depth=MAX_DEPTH + 1)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, size = opened.pop()
            anchored[anchor] = size
        elif isinstance(event, yaml.ScalarEvent):
            added = anchored[event.anchor] = _Size(values=1, characters=len(event.value))
        elif isinstance(event, yaml.AliasEvent):
            added = anchored.get(event.anchor, added)
        for level, (_, size) in enumerate(opened):
            size.values += added.values
            size.characters += added.characters
            size.depth = max(size.depth, len(opened) - max(level, 1) + added.depth)
        if total.depth > MAX_DEPTH or total.values > MAX_VALUES or total.characters > MAX_BYTES:
            raise InputError(
                f"{place} is over the limit of {MAX_DEPTH} levels, {MAX_VALUES:,} values or "
                f"{MAX_BYTES:,} characters, counting what its aliases stand for."
            )
