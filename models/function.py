"""A user's model: a function from a list of texts to a number, or a row of classes, for each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from numpy.typing import ArrayLike

from explaincheck.errors import ModelError
from explaincheck.game import Masks, Removal, Responder

PLACEHOLDER = "[MASK]"


@dataclass(frozen=True)
class FunctionModel:
    """The function receives the kept tokens, joined by spaces."""

    function: Callable[[list[str]], ArrayLike]
    name: str = "function"
    batch_size: int = 256

    def responder(self, tokens: Sequence[str], removal: Removal) -> Responder:
        def respond(masks: Masks) -> ArrayLike:
            texts = [
                " ".join(
                    token if kept else PLACEHOLDER
                    for token, kept in zip(tokens, mask, strict=True)
                    if kept or removal == "occlude"
                )
                for mask in masks.tolist()
            ]
            try:
                return self.function(texts)
            except Exception as error:
                raise ModelError(f"Model {self.name} failed: {error!r}") from error

        return respond
