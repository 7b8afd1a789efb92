"""A game over groups of another game's features."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from explaincheck.game import Differentiable, Draws, Floats, Game, Masks, row_keys
from explaincheck.text.passage import Passage
from explaincheck.text.units import Units

Memory = dict[bytes, float]


class Grouped(Game):
    """Feature `owners[i]` of this game decides whether feature i of `whole` is kept.

    Games that share a `memory` ask the model about no row twice, unless removal is random.
    """

    def __init__(
        self, whole: Game, owners: Sequence[int], tokens: Passage, memory: Memory | None = None
    ) -> None:
        vars(self).update(vars(whole), is_random=whole.is_random)
        self._whole, self._owners, self._memory = whole, np.array(owners, np.intp), memory
        self.tokens, self.n_features = tokens, len(tokens)
        self.queries = self.model_calls = 0

    def answer(self, rows: Masks, draws: Draws | None, *, classes: bool) -> Floats:
        whole, memory, before = self._whole, self._memory, self._whole.model_calls
        rows = rows[:, self._owners]
        if memory is None or self.is_random or classes:
            values = whole.answer(rows, draws, classes=classes)
        else:
            keys = row_keys(rows).tolist()
            new = [row for row, key in enumerate(keys) if key not in memory]
            found = whole.answer(rows[new], None, classes=False).tolist()
            memory.update(zip((keys[row] for row in new), found, strict=True))
            values = np.array([memory[key] for key in keys])
        self.queries += len(rows)
        self.model_calls += whole.model_calls - before
        return values

    def outputs(self, masks: Masks) -> Floats:
        return self._whole.outputs(masks[:, self._owners])

    def pieces(self) -> tuple[Passage, NDArray[np.intp]]:
        tokens, owners = self._whole.pieces()
        return tokens, self._owners[owners]

    def differentiable(self) -> Differentiable:
        view = self._whole.differentiable()
        return replace(view, owners=np.append(self._owners, -1)[view.owners])


def grouped(game: Game, units: Units) -> Game:
    """`units` partition the game's features, and become the new game's, in their order."""
    if units == [[position] for position in range(game.n_features)]:
        return game
    passage, owners = game.tokens, [0] * game.n_features
    for number, unit in enumerate(units):
        for position in unit:
            owners[position] = number
    boundary = None if passage.boundary is None else sum(u[0] < passage.boundary for u in units)
    return Grouped(game, owners, Passage(map(passage.spell, units), boundary))
