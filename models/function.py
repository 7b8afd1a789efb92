"""A user's model: a function from a list of texts to a number, or a row of classes, for each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from numpy.typing import ArrayLike

from explaincheck.errors import ModelError
from explaincheck.game import Masks, Removal, Responder
from explaincheck.text.passage import Passage

PLACEHOLDER = "[MASK]"


@dataclass(frozen=True)
class FunctionModel:
    """The function receives the kept tokens as strings; for pairs, as tuples of two strings."""

    function: Callable[[list[Any]], ArrayLike]
    name: str = "function"
    batch_size: int = 256
    kind: ClassVar[str] = "function"

    def responder(self, tokens: Sequence[str], removal: Removal) -> Responder:
        passage = Passage.of(tokens)

        def respond(masks: Masks) -> ArrayLike:
            rows = spelled(passage, masks, PLACEHOLDER if removal == "occlude" else None)
            texts = [fields if len(fields) == 2 else fields[0] for fields in rows]
            try:
                return self.function(texts)
            except Exception as error:
                raise ModelError(f"Model {self.name} failed: {error!r}") from error

        return respond


def spelled(passage: Passage, masks: Masks, placeholder: str | None) -> Iterator[tuple[str, ...]]:
    """Each mask's one or two texts. Without a placeholder, removed tokens are deleted."""
    fields = passage.fields
    for mask in masks.tolist():
        if placeholder is None:
            yield tuple(passage.spell(p for p in field if mask[p]) for field in fields)
        else:
            words = [t if kept else placeholder for t, kept in zip(passage, mask, strict=True)]
            yield tuple(passage.spell(field, words) for field in fields)
