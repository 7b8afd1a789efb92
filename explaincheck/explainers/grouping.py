"""A game over groups of another game's features."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from explaincheck.game import Differentiable, Floats, Game, Masks, Removal, Responder
from explaincheck.text.passage import Passage
from explaincheck.text.units import Units


class _Groups:
    def __init__(self, game: Game, units: Units) -> None:
        self._game, self.name, self.batch_size = game, game.model.name, game.batch_size
        self._owner = np.empty(game.n_features, np.intp)
        for number, unit in enumerate(units):
            self._owner[unit] = number

    def responder(self, tokens: Sequence[str], removal: Removal) -> Responder:
        return self._respond

    def _respond(self, masks: Masks) -> Floats:
        return self._game.outputs(masks[:, self._owner])

    def differentiable(self, tokens: Sequence[str], target: int) -> Differentiable:
        view = self._game.differentiable()
        return replace(view, owners=np.append(self._owner, -1)[view.owners])


def grouped(game: Game, units: Units) -> Game:
    """`units` partition the game's features, and become the new game's, in their order."""
    if units == [[position] for position in range(game.n_features)]:
        return game
    passage = game.tokens
    boundary = None if passage.boundary is None else sum(u[0] < passage.boundary for u in units)
    tokens = Passage(map(passage.spell, units), boundary)
    return Game(
        _Groups(game, units), tokens, game.removal, instance=game.instance, target=game.target
    )
