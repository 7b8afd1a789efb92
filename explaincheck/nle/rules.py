"""The rules of a task, which are data."""

import re
from functools import cache
from itertools import product
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from explaincheck import storage
from explaincheck.errors import InputError
from explaincheck.yaml_text import parse_yaml

ANYTHING, MOST_FORMS = "[...]", 1000
Side = Literal["premise", "hypothesis"]
_CHOICE = re.compile(r"\{([^{}]*)\}")


class Highlights(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    needed: list[Side] = []
    barred: list[Side] = []


class Rules(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    negations: list[str] = []
    templates: dict[str, list[str]] = {}
    relative: list[str] = []
    verbs: list[str] = []
    affirming: str | None = None
    hedges: list[str] = []
    antonyms: list[tuple[str, str]] = []
    articles: list[str] = []
    insertions: list[str] = []
    distance: int = Field(default=10, ge=0)
    uninformative: dict[str, list[str]] = {}
    least_tokens: int = 3
    highlights: dict[str, Highlights] = {}

    @model_validator(mode="after")
    def _usable(self) -> Self:
        for template in (one for listed in self.templates.values() for one in listed):
            for form in forms_of(template):
                if (form.count("X"), form.count("Y")) != (1, 1) or len(form) < 3:
                    raise ValueError(f"{template!r} needs X and Y once each, and a word of its own")
        return self


@cache
def forms_of(template: str) -> list[tuple[str, ...]]:
    """The words of each choice of its alternatives."""
    parts = _CHOICE.split(template)
    choices = [part.split("|") if number % 2 else [part] for number, part in enumerate(parts)]
    forms = [
        tuple("".join(one).split())
        for one, _ in zip(product(*choices), range(MOST_FORMS + 1), strict=False)
    ]
    if len(forms) > MOST_FORMS or any("{" in part or "}" in part for part in parts):
        raise ValueError(f"{template!r} has a stray brace, or over {MOST_FORMS:,} forms")
    return forms


def read_rules(path: str | Path | None = None) -> Rules:
    """By default, those of e-SNLI."""
    file = Path(path).expanduser() if path else Path(__file__).with_name("esnli.yaml")
    with storage.reading(file) as opened:
        content = parse_yaml(opened.read(), str(file))
    try:
        return Rules.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{file} cannot be used. {storage.describe(error)}.") from None
