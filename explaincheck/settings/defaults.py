"""The default settings as YAML, with their comments."""

from collections.abc import Iterator

import yaml
from pydantic import BaseModel

from explaincheck.settings.schema import Settings


def default_params() -> str:
    heading = "# The settings of this workspace. Flags override them for one run."
    return "\n".join([heading, *_lines(Settings(), "")]) + "\n"


def _lines(section: BaseModel, indent: str) -> Iterator[str]:
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        if isinstance(value, BaseModel):
            yield from ("", f"{name}:", *_lines(value, "  "))
        else:
            shown = _one_line(value)
            yield f"{f'{indent}{name}: {shown}':<32} # {field.description}"


def _one_line(value: object) -> str:
    style = '"' if isinstance(value, str) and "\n" in value else None
    dumped = yaml.safe_dump([value], default_flow_style=True, default_style=style, width=10_000)
    return dumped.strip()[1:-1]
