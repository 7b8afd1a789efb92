"""A selector-predictor bound to one text, in plain torch: the reference for the engine."""

import numpy as np
import torch
from numpy.typing import NDArray

from explaincheck.game import Floats, Masks, Removal
from explaincheck.models.network import SelectorPredictor, probabilities
from explaincheck.models.ragged import Ragged
from explaincheck.models.vocabulary import Ids


class PlainText:
    def __init__(self, network: SelectorPredictor, ids: Ids, removal: Removal) -> None:
        self._network, self._text, self._removal = network, Ragged.of([ids]), removal

    @torch.no_grad()
    def selection_logits(self, masks: Masks) -> NDArray[np.float32]:
        """Meaningful where `masks` is true."""
        texts, kept = self._text.repeat(len(masks)).remove(_flat(masks), self._removal)
        logits = np.zeros(masks.shape, np.float32)
        logits[masks] = self._network.selection_logits(texts)[kept].numpy()
        return logits

    def select(self, masks: Masks) -> Masks:
        return masks & (self.selection_logits(masks) >= 0)

    @torch.no_grad()
    def predict_from(self, selections: Masks) -> Floats:
        texts = self._text.repeat(len(selections)).only(_flat(selections))
        return probabilities(self._network.prediction_logits(texts)).double().numpy()


def _flat(masks: Masks) -> torch.Tensor:
    return torch.from_numpy(masks.flatten())
