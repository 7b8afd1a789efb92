"""What a trained model says of itself."""

from explaincheck import storage
from explaincheck.models.free_text.recipe import SHAPES, Kind, Recipe, Shape

CARD, WEIGHTS, LABELLER_FOLDER = "free-text.json", "weights.safetensors", "labeller"


class Epoch(storage.Record):
    """Accuracy, in percent, and perplexity are on the validation pairs."""

    loss: float
    accuracy: float | None = None
    perplexity: float | None = None

    @property
    def merit(self) -> float:
        """A model with a classifier is chosen by its accuracy alone (section 5.4.2)."""
        return -(self.perplexity or 0) if self.accuracy is None else self.accuracy


class Card(storage.Versioned):
    kind: Kind
    recipe: Recipe
    seed: int
    # How many training examples each has.
    labels: dict[str, int]
    curve: list[Epoch] = []
    words: list[str] = []
    writable: int = 0
    vector_size: int = 0

    @property
    def shape(self) -> Shape:
        return SHAPES[self.kind]

    @property
    def best(self) -> Epoch:
        """The epoch whose weights were kept."""
        return max(self.curve, key=lambda epoch: epoch.merit)
