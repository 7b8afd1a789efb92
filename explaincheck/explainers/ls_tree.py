"""LS-Tree (Chen and Jordan, "LS-Tree: Model Interpretation When the Data Are Linguistic")."""

import numpy as np

from explaincheck.errors import InputError
from explaincheck.explainers.base import Explainer, Explanation, Specification
from explaincheck.game import Floats, Game, Masks
from explaincheck.text.trees import subtrees


class LsTree(Explainer):
    specification = Specification(
        summary="LS-Tree: least squares over the words and the subtrees of a parse.",
        view="neighbourhood",
        limits="It shows the model only single words and whole phrases, so it misses what reaches "
        "across them. Its authors used constituency trees; these are dependency trees.",
        uses_budget=False,
        uses_tree=True,
    )

    def explain(self, game: Game, budget: int, rng: np.random.Generator) -> Explanation:
        """A phrase's interaction is how far the scores move when it joins the fit.

        The phrases that hold it are left out of both fits.
        """
        if game.heads is None:
            raise InputError("ls-tree needs a dependency tree. Give one with --parse.")
        n = game.n_features
        phrases = [nodes for nodes in subtrees(game.heads) if len(nodes) > 1]
        if n > 1 and list(range(n)) not in phrases:
            phrases.append(list(range(n)))  # several sentences meet in one root
        spans = np.array([np.isin(np.arange(n), one) for one in phrases], bool).reshape(
            len(phrases), n
        )
        masks = np.vstack([np.eye(n, dtype=bool), spans])
        values = game(np.vstack([masks, np.zeros((1, n), bool)]))
        alone, together = values[:n] - values[-1], values[n:-1] - values[-1]
        excess = together - spans @ alone

        def fit(used: Masks) -> Floats:
            # Each word has a row of its own, so only a system over the phrases is left to solve.
            rows = spans[used].astype(float)
            moves = np.linalg.solve(np.eye(len(rows)) + rows @ rows.T, excess[used])
            return np.asarray(alone + moves @ rows)

        interactions = []
        for number, phrase in enumerate(phrases):
            others = np.array(~spans[:, phrase].all(1))
            without, others[number] = fit(others).sum(), True
            interactions.append((phrase, float(fit(others).sum() - without)))
        return Explanation(fit(np.ones(len(spans), bool)), interactions=interactions)
