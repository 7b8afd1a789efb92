"""A user's model: a function from a list of texts to a number, or a row of classes, for each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from numpy.typing import ArrayLike

from explaincheck.errors import ModelError
from explaincheck.game import Masks, Removal, Responder, checked_outputs
from explaincheck.text.passage import Passage

PLACEHOLDER = "[MASK]"


@dataclass(frozen=True)
class FunctionModel:
    """The function receives the kept tokens as strings; for pairs, as tuples of two strings."""

    function: Callable[[list[Any]], ArrayLike]
    name: str = "function"
    batch_size: int = 256
    # The names of its columns, where they are known.
    classes: tuple[str, ...] = ()
    kind: ClassVar[str] = "function"

    def responder(self, tokens: Sequence[str], removal: Removal) -> Responder:
        passage = Passage.of(tokens)

        placeholder = PLACEHOLDER if removal == "occlude" else None
        return lambda masks: self._outputs(list(spelled(passage, masks, placeholder)))

    def answers(self, passages: Sequence[Passage]) -> ArrayLike:
        return self._outputs([passage.texts for passage in passages])

    def _outputs(self, texts: Sequence[tuple[str, ...]]) -> ArrayLike:
        distinct, places = distinct_texts(texts)

        def ask() -> ArrayLike:
            try:
                return self.function([one if len(one) == 2 else one[0] for one in distinct])
            except Exception as error:
                raise ModelError(f"Model {self.name} failed: {error!r}") from error

        return checked_outputs(ask, len(distinct), self)[places]


def distinct_texts(texts: Sequence[tuple[str, ...]]) -> tuple[list[tuple[str, ...]], list[int]]:
    """Each text once, the shortest first, and each given text's place among those."""
    distinct = sorted(dict.fromkeys(texts), key=lambda fields: sum(map(len, fields)))
    places = {text: place for place, text in enumerate(distinct)}
    return distinct, [places[text] for text in texts]


def spelled(passage: Passage, masks: Masks, placeholder: str | None) -> Iterator[tuple[str, ...]]:
    """Each mask's one or two texts. Without a placeholder, removed tokens are deleted."""
    fields = passage.fields
    for mask in masks.tolist():
        if placeholder is None:
            yield tuple(passage.spell(p for p in field if mask[p]) for field in fields)
        else:
            words = [t if kept else placeholder for t, kept in zip(passage, mask, strict=True)]
            yield tuple(passage.spell(field, words) for field in fields)
