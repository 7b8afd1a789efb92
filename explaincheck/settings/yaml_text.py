"""Reads YAML within stated limits, and writes the defaults with their comments."""

import json
from collections.abc import Iterator
from typing import Any

import yaml
from pydantic import BaseModel

from explaincheck.errors import InputError
from explaincheck.settings.schema import Settings

MAX_BYTES, MAX_DEPTH, MAX_VALUES = 1 << 20, 32, 100_000


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        names = [key.value for key, _ in node.value if isinstance(key.value, str)]
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise yaml.YAMLError(f"{twice!r} is given twice")
        return super().construct_mapping(node, deep)


# A label column may well be called 2024-01-01.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_yaml_str)


def parse_yaml(text: bytes | str, place: str) -> Any:
    if len(text) > MAX_BYTES:
        raise InputError(f"{place} is over the limit of {MAX_BYTES:,} bytes.")
    try:
        _check_size(text, place)
        value = yaml.load(text, _Loader)
        json.dumps(value)
    except (yaml.YAMLError, TypeError) as error:
        raise InputError(f"{place} is not valid YAML: {' '.join(str(error).split())}") from None
    return value


def _check_size(text: bytes | str, place: str) -> None:
    """Counts an alias as all that it stands for, before anything is built."""
    count = 0
    opened: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = count - start
        elif isinstance(event, yaml.AliasEvent):
            inside_itself = any(anchor == event.anchor for anchor, _ in opened)
            count += MAX_VALUES if inside_itself else sizes.get(event.anchor, 1)
        count += 1
        if len(opened) > MAX_DEPTH or count > MAX_VALUES:
            raise InputError(
                f"{place} is over the limit of {MAX_DEPTH} levels or {MAX_VALUES:,} values."
            )


def default_params() -> str:
    heading = "# The settings of this workspace. Flags override them for one run."
    return "\n".join([heading, *_lines(Settings(), "")]) + "\n"


def _lines(section: BaseModel, indent: str) -> Iterator[str]:
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        if isinstance(value, BaseModel):
            yield from ("", f"{name}:", *_lines(value, "  "))
        else:
            shown = yaml.safe_dump([value], default_flow_style=True).strip()[1:-1]
            yield f"{f'{indent}{name}: {shown}':<32} # {field.description}"
