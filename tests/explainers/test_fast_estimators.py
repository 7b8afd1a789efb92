import numpy as np
import pytest
from lime.lime_text import LimeTextExplainer
from shap import KernelExplainer
from synthetic import random_testbed, random_tokens

from explaincheck.explainers.lime_fast import lime_scores
from explaincheck.explainers.shap_fast import kernel_design, kernel_scores
from explaincheck.game import Game

SIZES = pytest.mark.parametrize(("n", "budget"), [(2, 50), (7, 60), (12, 700), (40, 2000)])


def library_shap(n, budget):
    game = Game(random_testbed("rcnn"), random_tokens(n))
    np.random.seed(0)
    explainer = KernelExplainer(lambda masks: game(masks != 0), np.zeros((1, n)))
    scores = explainer.shap_values(np.ones(n), nsamples=budget, l1_reg=False, silent=True)
    return game, explainer.maskMatrix.astype(bool), explainer.kernelWeights, scores


@SIZES
def test_lime_fast_gives_the_librarys_scores_from_its_samples(n, budget):
    game, drawn = Game(random_testbed("rcnn"), random_tokens(n)), []

    def predict(texts):
        drawn.extend([str(position) in text.split() for position in range(n)] for text in texts)
        return game(drawn)[:, None]

    found = LimeTextExplainer(feature_selection="none", random_state=0).explain_instance(
        " ".join(map(str, range(n))), predict, labels=(0,), num_samples=budget
    )
    expected = [weight for _, weight in sorted(found.local_exp[0])]
    scores = lime_scores(np.array(drawn), game(drawn), np.ones(budget))
    np.testing.assert_allclose(scores, expected, atol=1e-10)


@SIZES
def test_shap_fast_gives_the_librarys_scores_from_its_samples(n, budget):
    game, masks, weights, expected = library_shap(n, budget)
    empty = game(np.zeros((1, n), bool))[0]
    scores = kernel_scores(masks, game(masks) - empty, weights, game.prediction - empty)
    np.testing.assert_allclose(scores, expected, atol=1e-9)


@SIZES
def test_shap_fast_spreads_its_samples_as_the_library_does(n, budget):
    _, theirs, their_weights, _ = library_shap(n, budget)
    ours, our_weights = kernel_design(n, budget, np.random.default_rng(0))
    assert ours.shape == theirs.shape == np.unique(ours, axis=0).shape
    by_size = [
        np.bincount(masks.sum(1), weights / weights.sum(), n)
        for masks, weights in ((ours, our_weights), (theirs, their_weights))
    ]
    np.testing.assert_allclose(*by_size, atol=1 / np.sqrt(budget))
