"""A trained selector-predictor: a folder of safetensors and JSON, and a model for games."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors import numpy as safetensors

from explaincheck import storage
from explaincheck.errors import InputError
from explaincheck.game import Floats, Masks, Removal, Responder
from explaincheck.models.device import Device, torch_device
from explaincheck.models.quality import Quality
from explaincheck.models.recipe import Kind, Recipe
from explaincheck.models.vocabulary import Vocabulary

if TYPE_CHECKING:
    from explaincheck.models.engine.text import EngineWeights
    from explaincheck.models.network import SelectorPredictor

CARD, WEIGHTS, WORDS = "testbed.json", "weights.safetensors", "vocabulary.json"


class Epoch(storage.Record):
    """Measured on a sample of the training texts."""

    training_error: float
    selected_share: float


class Card(storage.Versioned):
    kind: Kind
    label: str
    classes: tuple[str, ...]
    removal: Removal
    seed: int
    recipe: Recipe
    quality: Quality
    curve: list[Epoch]


class _Words(storage.Record):
    words: tuple[str, ...]


class BoundText(Protocol):
    """The two halves of a selector-predictor on one text, over arrays of shape (rows, tokens)."""

    def select(self, masks: Masks) -> Masks: ...

    def predict_from(self, selections: Masks) -> Floats: ...


class Testbed:
    """A model whose relevant words are known. With `engine=False` it runs as plain torch."""

    __test__ = False  # pytest would collect it by its name

    def __init__(
        self,
        card: Card,
        vocabulary: Vocabulary,
        weights: Mapping[str, NDArray[Any]],
        *,
        engine: bool = True,
        device: Device = "cpu",
    ) -> None:
        self.card, self.vocabulary, self.weights, self.engine = card, vocabulary, weights, engine
        self.device = device
        self.name = f"{card.kind} ({card.label})"
        self.batch_size = 1 << 14 if engine else 256

    @classmethod
    def load(cls, folder: str | Path, *, engine: bool = True, device: Device = "cpu") -> "Testbed":
        folder = Path(folder)
        card = storage.read_json(folder / CARD, Card)
        vocabulary = Vocabulary(storage.read_json(folder / WORDS, _Words).words)
        try:
            with storage.reading(folder / WEIGHTS) as file:
                weights = safetensors.load(file.read())
        except SafetensorError as error:
            raise InputError(f"{folder / WEIGHTS} is damaged: {error}.") from None
        _check_weights(folder / WEIGHTS, weights, card, len(vocabulary))
        return cls(card, vocabulary, weights, engine=engine, device=device)

    def save(self, folder: Path) -> None:
        storage.write_json(folder / CARD, self.card)
        storage.write_lines(folder / WORDS, [_Words(words=self.vocabulary.words)])
        storage.write_bytes(folder / WEIGHTS, safetensors.save(dict(self.weights)))

    @cached_property
    def network(self) -> "SelectorPredictor":
        """The torch module, in evaluation mode."""
        import torch

        from explaincheck.models.network import SelectorPredictor

        card, state = self.card, {name: torch.tensor(w) for name, w in self.weights.items()}
        with torch.random.fork_rng(devices=[]):
            network = SelectorPredictor(
                card.kind, state["vectors"], card.recipe.size, len(card.classes) or 1
            )
        network.load_state_dict(state)
        return network.eval()

    @cached_property
    def _network_on_device(self) -> "SelectorPredictor":
        return copy.deepcopy(self.network).to(torch_device(self.device))

    @cached_property
    def _engine_weights(self) -> "EngineWeights":
        from explaincheck.models.engine.text import EngineWeights

        return EngineWeights(self.weights)

    def bind(self, tokens: Sequence[str], removal: Removal) -> BoundText:
        ids = self.vocabulary.encode(tokens)
        if self.engine and self.device != "cpu":
            from explaincheck.models.tensor_engine import TensorText

            return TensorText(self._network_on_device, ids, removal)
        if self.engine:
            from explaincheck.models.engine.text import EngineText

            return EngineText(self._engine_weights, ids, removal)
        from explaincheck.models.plain import PlainText

        return PlainText(self.network, ids, removal)

    def responder(self, tokens: Sequence[str], removal: Removal) -> Responder:
        text = self.bind(tokens, removal)
        return lambda masks: text.predict_from(text.select(masks))

    def __getstate__(self) -> dict[str, Any]:
        # The cached forms stay behind: a copy would lose the engine's alignment.
        return {name: value for name, value in vars(self).items() if not hasattr(Testbed, name)}


def _check_weights(path: Path, weights: Mapping[str, NDArray[Any]], card: Card, words: int) -> None:
    """The engine checks no bounds, so a file from elsewhere must have exactly these shapes."""
    size, outputs = card.recipe.size, len(card.classes) or 1
    inputs = (weights["vectors"].shape or (0,))[-1] if "vectors" in weights else 0
    cells = {"predictor.lower": inputs, "predictor.upper": size}
    shapes: dict[str, tuple[int, ...]] = {
        "vectors": (words, inputs),
        "predictor.output.weight": (outputs, 2 * size),
        "predictor.output.bias": (outputs,),
    }
    if card.kind == "sealed":
        shapes["selector.chosen"] = (words,)
    else:
        cells |= {"selector.rightward": inputs, "selector.leftward": inputs}
        shapes |= {"selector.output.weight": (1, 2 * size), "selector.output.bias": (1,)}
    for cell, width in cells.items():
        shapes[f"{cell}.project.weight"] = (3 * size, width)
        shapes[f"{cell}.recurrent.weight"] = (size, size)
        shapes[f"{cell}.gate_bias"] = shapes[f"{cell}.state_bias"] = (size,)
    for name in sorted(shapes.keys() | weights.keys()):
        found, dtype = weights.get(name), bool if name == "selector.chosen" else np.float32
        if found is None or found.shape != shapes.get(name) or found.dtype != dtype:
            raise InputError(f"{path} does not belong to the {CARD} beside it: {name} differs.")
        if not np.isfinite(found).all():
            raise InputError(f"{path} is damaged: {name} holds NaN or infinity.")
