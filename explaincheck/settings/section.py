"""What all sections of the settings share."""

from typing import Annotated, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict

T = TypeVar("T")


def _listed(value: object) -> object:
    """One value stands for a list of one, and a repeated value counts once."""
    values = [] if value is None else value if isinstance(value, list | tuple) else [value]
    return [v for index, v in enumerate(values) if v not in values[:index]]


Several = Annotated[list[T], BeforeValidator(_listed)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )
