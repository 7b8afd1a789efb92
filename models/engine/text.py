"""A selector-predictor bound to one text."""

from collections.abc import Mapping

import numpy as np

from explaincheck.game import Floats, Masks, Removal, distinct_rows, row_keys
from explaincheck.models.engine import walk
from explaincheck.models.engine.cell import CellWeights
from explaincheck.models.engine.lanes import HAS_PAIRS
from explaincheck.models.engine.product import TILE_ROWS, Array, aligned_zeros, padded
from explaincheck.models.vocabulary import OCCLUDED, Ids

# Below these, a draft saves less than its checks cost.
MIN_DRAFT_ROWS, MIN_DRAFT_SIZE = 1024, 48
PROBE_ROWS = 48
# A logit is done again if it is within SAFETY times the largest error seen.
SAFETY, LEAST_ERROR = 4.0, 1e-5


class EngineWeights:
    """The state dict of a `network.SelectorPredictor`, laid out for the engine."""

    def __init__(self, weights: Mapping[str, Array]) -> None:
        self.vectors = weights["vectors"]
        self.lower = CellWeights.read(weights, "predictor.lower")
        self.upper = CellWeights.read(weights, "predictor.upper")
        output = weights["predictor.output.weight"]
        self.output = padded(output.reshape(len(output), 2, -1))
        self.output_bias = weights["predictor.output.bias"]
        self.chosen = weights.get("selector.chosen")
        if self.chosen is None:
            names = ("selector.rightward", "selector.leftward")
            self.directions = [CellWeights.read(weights, name) for name in names]
            self.drafts = [CellWeights.read(weights, name, draft=True) for name in names]
            self.selector_output = padded(weights["selector.output.weight"].reshape(2, -1))
            self.selector_bias = weights["selector.output.bias"][0]


class EngineText:
    """Projects the text's tokens once, then answers any masks of shape (rows, tokens)."""

    def __init__(self, weights: EngineWeights, ids: Ids, removal: Removal) -> None:
        self._weights, self._ids, self._occlude = weights, ids, removal == "occlude"
        vectors = weights.vectors[np.append(ids, OCCLUDED)]
        self._predictor_inputs = weights.lower.inputs(vectors)
        if weights.chosen is None:
            self._selector_inputs = [cell.inputs(vectors) for cell in weights.directions]

    def selection_logits(self, masks: Masks, *, draft: bool = False) -> Array:
        """Meaningful where `masks` is true. A draft multiplies in 16-bit integers."""
        if (chosen := self._weights.chosen) is not None:
            logits = np.where(chosen[self._ids], np.float32(1), np.float32(-1))
            return np.broadcast_to(logits, masks.shape)
        return self._read(masks, masks, draft)

    def _read(self, rightward: Masks, leftward: Masks, draft: bool) -> Array:
        """Each of the selector's directions reads masks of its own."""
        weights, size = self._weights, len(self._weights.lower.gate_bias)
        logits = np.full((len(rightward), len(self._ids) + 1), weights.selector_bias, np.float32)
        states, mixed = aligned_zeros(walk.BLOCK, 3 * size), aligned_zeros(TILE_ROWS, size)
        for side, (masks, reverse) in enumerate(((rightward, False), (leftward, True))):
            walk.add_selection_logits(
                np.require(masks, bool, ["C", "W"]),
                np.argsort(row_keys(masks[:, ::-1] if reverse else masks)),
                self._occlude,
                reverse,
                draft,
                (weights.drafts if draft else weights.directions)[side],
                self._selector_inputs[side],
                weights.selector_output[side],
                states,
                mixed,
                logits,
            )
        return logits[:, :-1]

    def select(self, masks: Masks) -> Masks:
        size = len(self._weights.lower.gate_bias)
        pays = len(masks) >= MIN_DRAFT_ROWS and size >= MIN_DRAFT_SIZE
        if self._weights.chosen is None and HAS_PAIRS and pays:
            return masks & (self._checked_draft(masks) >= 0)
        return masks & (self.selection_logits(masks) >= 0)

    def _checked_draft(self, masks: Masks) -> Array:
        """Only a logit's sign counts, so only those near the threshold need full precision.

        How near is measured, not assumed: on evenly spread rows, and on all that is done again.
        """
        logits = self.selection_logits(masks, draft=True)
        nearness = np.where(masks, np.abs(logits), np.float32(np.inf))
        rows, error = np.linspace(0, len(masks) - 1, PROBE_ROWS).astype(int), LEAST_ERROR
        doubted = masks[rows]
        while len(rows):
            # Neither direction need read past the last token in doubt.
            rightward = masks[rows] & np.logical_or.accumulate(doubted[:, ::-1], 1)[:, ::-1]
            leftward = masks[rows] & np.logical_or.accumulate(doubted, 1)
            exact, known = self._read(rightward, leftward, draft=False), rightward & leftward
            error = max(error, float(np.abs(exact - logits[rows])[known].max(initial=0)))
            logits[rows] = np.where(known, exact, logits[rows])
            nearness[rows] = np.where(known, np.inf, nearness[rows])
            doubted = ~(nearness > min(SAFETY * error, 1e30))
            rows = np.flatnonzero(doubted.any(1))
            doubted = doubted[rows]
        return logits

    def predict_from(self, selections: Masks) -> Floats:
        """The predictor alone: a rating, or the classes' probabilities, for each selection."""
        weights, size = self._weights, len(self._weights.lower.gate_bias)
        first, inverse = distinct_rows(selections)
        logits = walk.prediction_logits(
            np.ascontiguousarray(selections[first]),
            weights.lower,
            weights.upper,
            self._predictor_inputs,
            weights.output,
            aligned_zeros(walk.BLOCK, 6 * size),
            aligned_zeros(TILE_ROWS, size),
            aligned_zeros(TILE_ROWS, 3 * size),
        )
        return _probabilities(logits.astype(np.float64) + weights.output_bias)[inverse]


def _probabilities(logits: Floats) -> Floats:
    if logits.shape[1] == 1:
        return np.asarray(0.5 + 0.5 * np.tanh(0.5 * logits))
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return np.asarray(odds / odds.sum(1, keepdims=True))
