"""KernelSHAP from the `shap` library.

Lundberg and Lee, "A Unified Approach to Interpreting Model Predictions".
"""

import warnings
from typing import Any

import numpy as np
from pydantic import Field

from explaincheck.explainers.base import (
    UNDERDETERMINED,
    Explainer,
    ExplainerOptions,
    Explanation,
    Specification,
)
from explaincheck.game import Game

LIBRARIES = ("shap", "scikit-learn", "scipy")


class Shap(Explainer):
    specification = Specification(
        summary="The shap library's KernelExplainer, with feature selection off.",
        view="neighbourhood",
        aims_at_shapley=True,
        limits="Exact only when the budget covers every subset. Otherwise sampling noise puts "
        "some weight on every word.",
        libraries=LIBRARIES,
    )
    imports = ("shap",)

    class Options(ExplainerOptions):
        features: int | None = Field(default=None, ge=1, description="Default: no selection.")

    @property
    def settings(self) -> dict[str, Any]:
        most = self.options.features
        return {"l1_reg": f"num_features({most})" if most else False}

    def explain(self, game: Game, budget: int, rng: np.random.Generator) -> Explanation:
        from shap import KernelExplainer

        n = game.n_features
        if not n:
            return Explanation(np.zeros(0))
        underdetermined = budget < min(2 * n, 2**n - 2)
        # The library has no generator of its own; `run_explainer` puts this state back.
        np.random.seed(rng.integers(2**32))
        with warnings.catch_warnings():
            if underdetermined:
                warnings.simplefilter("ignore")  # its singular system is what the note says
            explainer = KernelExplainer(lambda masks: game(masks != 0), np.zeros((1, n)))
            scores = explainer.shap_values(
                np.ones(n), nsamples=budget, silent=True, **self.settings
            )
        return Explanation(scores, notes=(UNDERDETERMINED,) if underdetermined else ())


class ShapDefaults(Shap):
    specification = Specification(
        summary="The shap library's KernelExplainer as it comes, at the run's budget.",
        view="neighbourhood",
        aims_at_shapley=True,
        limits="Scores ten tokens and gives the rest zero.",
        libraries=LIBRARIES,
    )
    Options = ExplainerOptions  # type: ignore[assignment]

    @property
    def settings(self) -> dict[str, Any]:
        return {}
