"""A model's labels and explanations, as JSON Lines."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import ConfigDict, Field, field_validator

from explaincheck import storage
from explaincheck.errors import InputError
from explaincheck.nle.pairs import Pair
from explaincheck.text.table import fold


class Prediction(storage.Record):
    """A model may give only a label, or only an explanation."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str
    label: str | None = None
    explanation: str | None = None
    # For perplexity: the negative log-likelihood of the data's explanations, and their tokens.
    loss: storage.Lenient[Annotated[float, Field(ge=0)]] = None
    tokens: storage.Lenient[Annotated[int, Field(gt=0)]] = None

    @field_validator("label")
    @classmethod
    def _folded(cls, label: str | None) -> str | None:
        return label and fold(label)


def read_predictions(path: str | Path, pairs: Sequence[Pair]) -> dict[str, Prediction]:
    rows: dict[str, Prediction] = {}
    for number, _, row in storage.read_placed_lines(Path(path).expanduser(), Prediction):
        if rows.setdefault(row.id, row) is not row:
            raise InputError(f"Line {number} of {path} repeats the id {row.id!r}.")
    if not any(pair.id in rows for pair in pairs):
        raise InputError(f"No id of {path} is one of the data's, such as {pairs[0].id!r}.")
    return rows
