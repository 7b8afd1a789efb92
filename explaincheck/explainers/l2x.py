"""L2X (Chen, Song, Wainwright and Jordan, "Learning to Explain")."""

import json

import numpy as np
from pydantic import Field

from explaincheck.explainers.base import Explainer, ExplainerOptions, Specification, State, Training
from explaincheck.game import Floats, Game
from explaincheck.models.testbed import Testbed
from explaincheck.models.vocabulary import Vocabulary

DEFAULT_K = 10


class L2X(Explainer):
    """The fit costs one model call per training text; an explanation costs none."""

    specification = Specification(
        summary="L2X: a network that learns which K tokens best predict the model's output.",
        view="pointwise",
        removal="zeroes word vectors in a network of its own; the model sees only whole texts",
        limits="K is the same for every text. It learns what correlates with the model's output, "
        "which need not be what the model uses.",
        uses_budget=False,
        libraries=("torch",),
    )

    class Options(ExplainerOptions):
        k: int | None = Field(default=None, ge=1, description="Default: the mean selection size.")
        size: int = Field(default=48, ge=2)
        epochs: int = Field(default=5, ge=1)
        min_epoch_steps: int = Field(default=50, ge=1)
        temperature: float = Field(default=0.5, gt=0)

    def fit(self, training: Training, rng: np.random.Generator) -> State:
        from explaincheck.explainers.l2x_network import train_scorer

        k = self.options.k or DEFAULT_K
        if self.options.k is None and isinstance(training.model, Testbed):
            k = max(1, round(training.model.card.quality.mean_selected))
        vocabulary = Vocabulary.count(training.texts)
        outputs = np.concatenate([training.outputs(tokens) for tokens in training.texts])
        if outputs.shape[1] == 1:
            outputs = np.hstack([1 - outputs, outputs]).clip(0, 1)
        texts = [vocabulary.encode(tokens) for tokens in training.texts]
        settings = self.options.model_dump() | {"k": k}
        weights = train_scorer(texts, outputs, len(vocabulary), rng, **settings)
        words = np.frombuffer(json.dumps(vocabulary.words).encode(), np.uint8)
        return {**weights, "words": words}

    def restore(self, state: State) -> None:
        from explaincheck.explainers.l2x_network import Scorer

        self._vocabulary = Vocabulary(json.loads(state["words"].tobytes()))
        self._scorer = Scorer.restore({k: v for k, v in state.items() if k != "words"})

    def explain(self, game: Game, budget: int, rng: np.random.Generator) -> Floats:
        return self._scorer.chances(self._vocabulary.encode(game.tokens))
