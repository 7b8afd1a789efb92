"""The game: a model, a text and a way of removing words, seen as a function of masks."""

from collections.abc import Callable, Sequence
from typing import Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from explaincheck.errors import InputError, ModelError

Masks = NDArray[np.bool_]
Floats = NDArray[np.float64]
Removal = Literal["delete", "occlude"]
Responder = Callable[[Masks], ArrayLike]

# Batches of different sizes may round differently; dropout moves outputs by far more.
REPEAT_TOLERANCE = 1e-4
MAX_BATCH_CELLS = 1 << 24


class Model(Protocol):
    """What a game needs of a model."""

    @property
    def name(self) -> str:
        """How messages refer to the model."""

    @property
    def batch_size(self) -> int:
        """The most rows that the model should be asked for at once."""

    def responder(self, tokens: Sequence[str], removal: Removal) -> Responder:
        """A function from masks over `tokens` to one number, or one row of classes, per mask."""


class Game:
    """Maps a Boolean matrix (a row per perturbation, true means kept) to a prediction per row.

    With classes, the prediction is the probability of the class predicted on the whole text.
    `queries` counts the rows asked for, and `model_calls` the rows that reached the model.
    """

    def __init__(
        self,
        model: Model,
        tokens: Sequence[str],
        removal: Removal = "delete",
        *,
        instance: str | None = None,
        batch_size: int | None = None,
    ) -> None:
        if removal not in ("delete", "occlude"):
            raise InputError(f"Unknown removal {removal!r}. Use 'delete' or 'occlude'.")
        if isinstance(tokens, str):
            raise InputError("A game takes a list of tokens, not a text.")
        batch_size = model.batch_size if batch_size is None else batch_size
        if batch_size < 1:
            raise InputError(f"A batch size must be at least 1, not {batch_size}.")
        self.tokens = tuple(tokens)
        self.instance = instance
        self.n_features = len(self.tokens)
        self.removal = removal
        self.queries = 0
        self.model_calls = 0
        self._respond = model.responder(self.tokens, removal)
        self._model_name = model.name
        rows_that_fit = max(1, MAX_BATCH_CELLS // max(1, self.n_features))
        self._batch_size = min(batch_size, rows_that_fit)

        whole = np.ones((1, self.n_features), dtype=bool)
        outputs, again = self._outputs(whole)[0], self._outputs(whole)[0]
        if outputs.shape != again.shape or np.abs(outputs - again).max() > REPEAT_TOLERANCE:
            raise ModelError(
                f"{self._subject} gave two answers to the same text. "
                "Put it in evaluation mode, so that dropout is off."
            )
        self._width = len(outputs)
        self.target = int(outputs.argmax())
        self.prediction = float(outputs[self.target])

    def __call__(self, masks: ArrayLike) -> Floats:
        """Predictions of shape (rows,) for masks of shape (rows, n_features)."""
        rows = self._checked(masks)
        first, inverse = distinct_rows(rows)
        self.queries += len(rows)
        self.model_calls += len(first)
        values = np.empty(len(first))
        for start in range(0, len(first), self._batch_size):
            batch = slice(start, start + self._batch_size)
            outputs = self._outputs(rows[first[batch]])
            if outputs.shape[1] != self._width:
                raise ModelError(
                    f"{self._subject} returned {outputs.shape[1]} columns after {self._width}."
                )
            values[batch] = outputs[:, self.target]
        return values[inverse]

    @property
    def _subject(self) -> str:
        place = f", on instance {self.instance}," if self.instance else ""
        return f"Model {self._model_name}{place}"

    def _checked(self, masks: ArrayLike) -> Masks:
        expected = f"Masks must have shape (rows, {self.n_features})"
        try:
            rows = np.asarray(masks)
        except ValueError:
            raise InputError(f"{expected}, but their rows differ in length.") from None
        if rows.shape == (0,):
            return np.zeros((0, self.n_features), dtype=bool)
        if rows.ndim != 2 or rows.shape[1] != self.n_features:
            raise InputError(f"{expected}, but have shape {rows.shape}.")
        if rows.dtype == bool:
            return rows
        if rows.dtype.kind not in "iuf" or not ((rows == 0) | (rows == 1)).all():
            raise InputError("Masks may hold only 0 and 1, or false and true.")
        return rows.astype(bool)

    def _outputs(self, masks: Masks) -> Floats:
        try:
            answer = self._respond(masks)
        except ModelError as error:
            if not self.instance:
                raise
            raise ModelError(f"On instance {self.instance}: {error}") from error
        expected = f"({len(masks)},) or ({len(masks)}, classes)"
        try:
            # A copy, because a model may write its next answer into the same array.
            outputs = np.asarray(answer, dtype=np.float64).copy()
        except (TypeError, ValueError, RuntimeError):
            raise ModelError(f"{self._subject} must return numbers of shape {expected}.") from None
        if outputs.ndim not in (1, 2) or len(outputs) != len(masks) or not outputs.size:
            raise ModelError(f"{self._subject} returned shape {outputs.shape}, not {expected}.")
        if not np.isfinite(outputs).all():
            raise ModelError(f"{self._subject} returned NaN or infinity.")
        return outputs.reshape(len(masks), -1)


def row_keys(masks: Masks) -> NDArray[np.void]:
    """One sortable value per row. Rows that begin alike sort next to each other."""
    packed = np.packbits(masks, axis=1) if masks.shape[1] else np.zeros((len(masks), 1), np.uint8)
    return np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel()


def distinct_rows(masks: Masks) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The index of each distinct row, in sorted order, and each row's place among those."""
    _, first, inverse = np.unique(row_keys(masks), return_index=True, return_inverse=True)
    return first, inverse
