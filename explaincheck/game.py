"""The game: a model, a text and a way of removing words, seen as a function of masks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from explaincheck.errors import InputError, ModelError
from explaincheck.text.passage import Passage

if TYPE_CHECKING:
    from torch import Tensor, nn

Masks = NDArray[np.bool_]
Floats = NDArray[np.float64]
Draws = NDArray[np.int64]
Removal = Literal["delete", "occlude"]
# Or by filling in: from a data sample, from a language model, or from a sample that one has made.
AnyRemoval = Literal["delete", "occlude", "sample", "lm", "lm-sample"]
REMOVALS: tuple[Removal, ...] = ("delete", "occlude")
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


@dataclass(frozen=True)
class Differentiable:
    """A model on one text, as a function of word vectors, in evaluation mode.

    `inputs` and `baseline` have shape (1, vectors, size). `owners` gives each vector's feature,
    or -1 for one that is no feature. `forward` maps a batch of inputs to a prediction for each.
    """

    inputs: "Tensor"
    baseline: "Tensor"
    owners: NDArray[np.intp]
    forward: Callable[["Tensor"], "Tensor"]
    # True when features without a vector were dropped by a selection that has no gradient.
    hard_selection: bool = False
    # The network as modules that are each used once, for the rules of "deeplift" or "lrp".
    layered: Callable[[Literal["deeplift", "lrp"]], "nn.Module"] | None = None


class Game:
    """Maps a Boolean matrix (a row per perturbation, true means kept) to a prediction per row.

    With classes, the prediction is the probability of the class predicted on the whole text,
    or of `target`. `queries` counts the rows asked for, and `model_calls` those that reached
    the model.
    """

    # Whether removed words are filled in at random.
    is_random = False
    # Each feature's head in a dependency tree, or -1; given to an explainer that asks for it.
    heads: Sequence[int] | None = None

    def __init__(
        self,
        model: Model,
        tokens: Sequence[str],
        removal: Removal = "delete",
        *,
        instance: str | None = None,
        batch_size: int | None = None,
        target: int | None = None,
    ) -> None:
        if removal not in REMOVALS:
            raise InputError(f"Unknown removal {removal!r}. Use 'delete' or 'occlude'.")
        if isinstance(tokens, str):
            raise InputError("A game takes a list of tokens, not a text.")
        batch_size = model.batch_size if batch_size is None else batch_size
        if batch_size < 1:
            raise InputError(f"A batch size must be at least 1, not {batch_size}.")
        self.tokens = Passage.of(tokens)
        self.instance = instance
        self.n_features = len(self.tokens)
        self.removal: AnyRemoval = removal
        self.queries = 0
        self.model_calls = 0
        self._respond = model.responder(self.tokens, removal)
        self.model = model
        rows_that_fit = max(1, MAX_BATCH_CELLS // max(1, self.n_features))
        self.batch_size = min(batch_size, rows_that_fit)

        whole = np.ones((1, self.n_features), dtype=bool)
        outputs, again = self.outputs(whole)[0], self.outputs(whole)[0]
        if outputs.shape != again.shape or np.abs(outputs - again).max() > REPEAT_TOLERANCE:
            raise ModelError(
                f"{self._subject} gave two answers to the same text. "
                "Put it in evaluation mode, so that dropout is off."
            )
        self.n_outputs = len(outputs)
        if target is not None and not 0 <= target < self.n_outputs:
            raise InputError(f"{self._subject} has outputs 0 to {len(outputs) - 1}, not {target}.")
        self.target = int(outputs.argmax()) if target is None else target
        self.prediction = float(outputs[self.target])

    def __call__(self, masks: ArrayLike, draws: ArrayLike | None = None) -> Floats:
        """Predictions of shape (rows,) for masks of shape (rows, n_features).

        Where removal is random, rows of one call with equal `draws` get equal fill-ins.
        """
        rows = self._checked(masks)
        numbers = None if draws is None else np.asarray(draws)
        if numbers is not None and (
            numbers.shape != (len(rows),) or numbers.dtype.kind not in "iu"
        ):
            raise InputError(f"Draws must be whole numbers of shape ({len(rows)},).")
        return self.answer(rows, numbers if self.is_random else None, classes=False)

    def classes_of(self, masks: ArrayLike) -> Floats:
        """The number of the likeliest class for each mask."""
        return self.answer(self._checked(masks), None, classes=True)

    def answer(self, rows: Masks, draws: Draws | None, *, classes: bool) -> Floats:
        """What games that are built on this one call, with rows that they have checked."""
        first, inverse = distinct_rows(rows)
        if hasattr(self.model, "answers"):  # it reads texts, and pads a batch to its longest
            order = np.argsort(rows[first].sum(1), kind="stable")
            first, inverse = first[order], order.argsort()[inverse]
        self.queries += len(rows)
        return self._in_batches(first, lambda batch: self.outputs(rows[batch]), classes)[inverse]

    def _in_batches(
        self, rows: NDArray[np.intp], ask: Callable[[NDArray[np.intp]], Floats], classes: bool
    ) -> Floats:
        self.model_calls += len(rows)
        values = np.empty(len(rows))
        for start in range(0, len(rows), self.batch_size):
            batch = slice(start, start + self.batch_size)
            outputs = ask(rows[batch])
            if outputs.shape[1] != self.n_outputs:
                raise ModelError(
                    f"{self._subject} returned {outputs.shape[1]} columns after {self.n_outputs}."
                )
            values[batch] = outputs.argmax(1) if classes else outputs[:, self.target]
        return values

    def pieces(self) -> tuple[Passage, NDArray[np.intp]]:
        """The text's own tokens, and the feature that each belongs to."""
        return self.tokens, np.arange(self.n_features)

    def differentiable(self) -> Differentiable:
        """For gradient methods. They add the passes that they make to `model_calls`."""
        if not hasattr(self.model, "differentiable"):
            raise InputError(f"{self._subject} gives only predictions, and no gradients.")
        view: Differentiable = self.model.differentiable(self.tokens, self.target)
        return view

    @property
    def _subject(self) -> str:
        return _subject(self.model, self.instance)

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

    def outputs(self, masks: Masks) -> Floats:
        """The model's checked answer to one batch, of shape (rows, outputs). It is not counted."""
        return checked_outputs(lambda: self._respond(masks), len(masks), self.model, self.instance)


def _subject(model: Model, instance: str | None) -> str:
    return f"Model {model.name}" + (f", on instance {instance}," if instance else "")


def checked_outputs(
    ask: Callable[[], ArrayLike], rows: int, model: Model, instance: str | None = None
) -> Floats:
    """Shape (rows, outputs)."""
    try:
        answer = ask()
    except ModelError as error:
        if not instance:
            raise
        raise ModelError(f"On instance {instance}: {error}") from error
    subject, expected = _subject(model, instance), f"({rows},) or ({rows}, classes)"
    try:
        # A copy, because a model may write its next answer into the same array.
        outputs = np.asarray(answer, dtype=np.float64).copy()
    except (TypeError, ValueError, RuntimeError):
        raise ModelError(f"{subject} must return numbers of shape {expected}.") from None
    if outputs.ndim not in (1, 2) or len(outputs) != rows or not outputs.size:
        raise ModelError(f"{subject} returned shape {outputs.shape}, not {expected}.")
    if not np.isfinite(outputs).all():
        raise ModelError(f"{subject} returned NaN or infinity.")
    return outputs.reshape(rows, -1)


def row_keys(masks: Masks) -> NDArray[np.void]:
    """One sortable value per row. Rows that begin alike sort next to each other."""
    packed = np.packbits(masks, axis=1) if masks.shape[1] else np.zeros((len(masks), 1), np.uint8)
    return np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel()


def distinct_rows(masks: Masks) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The index of each distinct row, in sorted order, and each row's place among those."""
    _, first, inverse = np.unique(row_keys(masks), return_index=True, return_inverse=True)
    return first, inverse
