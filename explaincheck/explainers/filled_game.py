"""A game in which other words take the place of those removed."""

import zlib
from collections import Counter
from copy import copy

import numpy as np
from numpy.typing import NDArray

from explaincheck.game import Draws, Floats, Game, Masks, Model, distinct_rows, row_keys
from explaincheck.models.capabilities import outputs_of
from explaincheck.models.filling import Filler
from explaincheck.text.passage import Passage

REMEMBERED = 100_000


class FilledGame(Game):
    """A row without a draw number gets one from its mask and from how often that has been asked.

    Rows of a call that share a number are filled in together, around the words that all keep.
    """

    is_random = True

    def __init__(
        self,
        model: Model,
        tokens: Passage,
        filler: Filler,
        seed: int,
        *,
        instance: str | None = None,
        target: int | None = None,
    ) -> None:
        super().__init__(model, tokens, instance=instance, target=target)
        self.removal, self._fill = filler.removal, filler.bind(self.tokens, seed)
        self._filled: dict[tuple[bytes, int, bool], list[str]] = {}
        self._asked = Counter[int]()

    def anew(self) -> "FilledGame":
        """For another explainer, which then finds the fill-ins of the masks that it shares."""
        other = copy(self)
        other._asked = Counter()
        return other

    def _draw(self, key: bytes) -> int:
        self._asked[code := zlib.crc32(key)] += 1
        return zlib.crc32(self._asked[code].to_bytes(4), code)

    def answer(self, rows: Masks, draws: Draws | None, *, classes: bool) -> Floats:
        contexts, differ = rows, draws is None
        if draws is None:
            draws = np.array(list(map(self._draw, row_keys(rows).tolist())), np.int64)
        numbers, which = np.unique(draws.astype(np.int64), return_inverse=True)
        if not differ:
            shared = np.ones((len(numbers), self.n_features), bool)
            np.logical_and.at(shared, which, rows)
            contexts = shared[which]
        bits = np.unpackbits(which.astype(">u4").view(np.uint8).reshape(-1, 4), axis=1)
        first, inverse = distinct_rows(np.hstack([bits.astype(bool), rows]))
        self.queries += len(rows)

        def ask(batch: NDArray[np.intp]) -> Floats:
            fills = self._fills(contexts[batch], numbers[which[batch]], differ)
            texts = [
                self.tokens.rewritten(np.where(row, self.tokens, words).tolist())
                for row, words in zip(rows[batch], fills, strict=True)
            ]
            return outputs_of(self.model, texts, self.instance)

        return self._in_batches(first, ask, classes)[inverse]

    def _fills(self, contexts: Masks, draws: Draws, differ: bool) -> list[list[str]]:
        if len(self._filled) > REMEMBERED:
            self._filled.clear()
        pairs = zip(row_keys(contexts).tolist(), draws.tolist(), strict=True)
        keys = [(context, draw, differ) for context, draw in pairs]
        new = {key: row for row, key in enumerate(keys) if key not in self._filled}
        rows = list(new.values())
        self._filled.update(zip(new, self._fill(contexts[rows], draws[rows], differ), strict=True))
        return [self._filled[key] for key in keys]
