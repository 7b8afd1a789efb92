"""The `lime` library (Ribeiro, Singh and Guestrin, "Why Should I Trust You?")."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from explaincheck.explainers.base import (
    UNDERDETERMINED,
    Explainer,
    ExplainerOptions,
    Explanation,
    Specification,
)
from explaincheck.game import Floats, Game

# lime perturbs a string. It is given one character per feature, from here on, and masks are read
# back from what it leaves: the same samples as with words, and nothing to parse or misalign.
FIRST_SYMBOL = 0x10000
NEVER_REMOVED = -1
# The library's own, in hundredths of a cosine distance.
KERNEL_WIDTH = 25.0
LIBRARIES = ("lime", "scikit-learn", "scipy")


class Lime(Explainer):
    specification = Specification(
        summary="The lime library, with one score for every position.",
        view="neighbourhood",
        limits="A weighted ridge regression on random removals. It does not aim at Shapley "
        "values, and sampling noise puts some weight on every word.",
        libraries=LIBRARIES,
    )
    imports = ("lime.lime_text",)

    class Options(ExplainerOptions):
        kernel_width: float = Field(default=KERNEL_WIDTH, gt=0)
        features: int | None = Field(default=None, ge=1, description="Default: no selection.")

    def explain(self, game: Game, budget: int, rng: np.random.Generator) -> Explanation:
        n, most, width = game.n_features, self.options.features, self.options.kernel_width
        selection = "auto" if most and most < n else "none"
        return _explain(game, np.arange(n), budget, rng, selection, width, num_features=most or n)


class LimeDefaults(Explainer):
    specification = Specification(
        summary="The lime library with its own choice of features, at the run's budget.",
        view="neighbourhood",
        removal="as the test does, every occurrence of a word at once",
        limits="Scores ten words and gives the rest zero. Repeated words share one score, and "
        "punctuation gets none.",
        libraries=LIBRARIES,
    )
    imports = ("lime.lime_text",)

    def explain(self, game: Game, budget: int, rng: np.random.Generator) -> Explanation:
        words: dict[str, int] = {}
        features = [
            words.setdefault(token, len(words)) if re.search(r"\w", token) else NEVER_REMOVED
            for token in game.tokens
        ]
        return _explain(game, np.array(features, dtype=np.int64), budget, rng, "auto")


def library_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**32))


def _explain(
    game: Game,
    features: NDArray[np.int64],
    budget: int,
    rng: np.random.Generator,
    feature_selection: str,
    kernel_width: float = KERNEL_WIDTH,
    **settings: Any,
) -> Explanation:
    """`features` holds, for each token, the number of the feature that it belongs to."""
    from lime.lime_text import LimeTextExplainer

    count = int(features.max(initial=NEVER_REMOVED)) + 1
    if not count:
        return Explanation(np.zeros(game.n_features), notes=("no word for lime to remove",))

    def predict(texts: Sequence[str]) -> Floats:
        symbols = np.frombuffer("".join(texts).encode("utf-32-le"), np.int32)
        kept = np.zeros((len(texts), count + 1), bool)
        kept[np.repeat(np.arange(len(texts)), list(map(len, texts))), symbols - FIRST_SYMBOL] = True
        kept[:, NEVER_REMOVED] = True
        return game(kept[:, features])[:, None]

    explainer = LimeTextExplainer(
        kernel_width,
        char_level=True,
        feature_selection=feature_selection,
        random_state=library_seed(rng),
    )
    text = "".join(map(chr, range(FIRST_SYMBOL, FIRST_SYMBOL + count)))
    found = explainer.explain_instance(text, predict, labels=(0,), num_samples=budget, **settings)
    weights = np.zeros(count + 1)
    for feature, weight in found.local_exp[0]:
        weights[feature] = weight
    return Explanation(weights[features], notes=(UNDERDETERMINED,) if budget <= count else ())
