from collections import Counter

import numpy as np
import pytest
from synthetic import random_testbed, random_tokens

from explaincheck.explainers.contract import run_explainer
from explaincheck.explainers.controls import Oracle
from explaincheck.explainers.subset_table import shapley_values, subset_table
from explaincheck.game import Game
from explaincheck.verification.metrics import instance_metrics
from explaincheck.verification.pruning import cancelling, examine, make_instance


class Rules:
    """A selector-predictor whose halves are functions of lists of words."""

    def __init__(self, text, selector, values):
        self.tokens, self.selector, self.values = np.array(text.split()), selector, values

    def select(self, masks):
        chosen = [np.isin(self.tokens, self.selector(" ".join(self.tokens[m]))) for m in masks]
        return masks & np.reshape(chosen, masks.shape).astype(bool)

    def predict_from(self, selections):
        return selections @ np.array([[self.values.get(t, 0.0)] for t in self.tokens]).reshape(
            -1, 1
        )


def hidden_channel(text):
    """Figure 3.3 of Camburu, "Explaining Deep Neural Networks"."""
    rules = {"very good": ["very"], "not good": ["not"], "good": ["good"], "": []}
    return Rules(
        text,
        lambda kept: next(chosen for words, chosen in rules.items() if words in kept),
        {"very": 1, "not": -0.8, "good": 0.8},
    )


@pytest.mark.parametrize(
    ("text", "outcome", "selected", "prediction"),
    [
        ("the movie is very good .", "insufficient", [3], 1),
        ("the movie is not good .", "insufficient", [3], -0.8),
        ("the movie is good .", "kept", [3], 0.8),
        ("the movie is long .", "without_relevant", [], 0),
        ("good", "without_unselected", [0], 0.8),
        ("", "without_relevant", [], 0),
    ],
)
def test_a_hidden_channel_is_rejected(text, outcome, selected, prediction):
    found = examine(hidden_channel(text), len(text.split()), 0.1)
    assert (found.outcome, found.selected, found.prediction) == (outcome, selected, prediction)


def test_relevance_is_by_position_in_either_direction_and_includes_the_threshold():
    values = {"good": 0.25, "bad": -0.25, "fine": 0.125}
    text = Rules("good bad fine film good", lambda kept: list(values), values)
    found = examine(text, 5, 0.25)
    assert (found.selected, found.relevant) == ([0, 1, 2, 4], [0, 1, 4])


def test_unselected_words_that_cancel_each_other_are_flagged():
    def selector(kept):
        return ["good"] if ("sweet" in kept) == ("sour" in kept) else ["good", "sweet", "sour"]

    text = Rules("good beer sweet sour", selector, {"good": 0.5, "sweet": 0.3, "sour": -0.3})
    found = examine(text, 4, 0.1)
    assert (found.outcome, cancelling(text, 4, found, 0.1)) == ("kept", [2, 3])


@pytest.mark.parametrize("kind", ["rcnn", "sealed"])
@pytest.mark.parametrize("removal", ["delete", "occlude"])
@pytest.mark.parametrize("classes", [(), ("a", "b", "c")])
def test_pruning_agrees_with_brute_force(kind, removal, classes):
    testbed, outcomes = random_testbed(kind, classes=classes, seed=2), Counter()
    for seed in range(60):
        n = 3 + seed % 6
        tokens = random_tokens(n, seed)
        text, game = testbed.bind(tokens, removal), Game(testbed, tokens, removal)
        whole, each = np.ones((1, n), bool), np.eye(n, dtype=bool)
        chosen = text.select(whole)
        selected = [i for i in range(n) if chosen[0, i]]
        without = [text.predict_from(chosen & ~each[i])[0, game.target] for i in range(n)]
        relevant = [i for i in selected if abs(without[i] - game.prediction) >= 0.1]
        enters = (text.select(chosen) == chosen).all() and relevant and len(selected) < n
        found = examine(text, n, 0.1)
        assert (found.selected, found.relevant) == (selected, relevant)
        assert (found.prediction, found.outcome == "kept") == (game.prediction, bool(enters))
        outcomes[found.outcome] += 1
        if not enters:
            continue
        instance = make_instance(testbed, "a", tokens, removal, 0.1, 8)
        moved = np.abs(game(~each) - game.prediction) >= 0.1
        assert instance.flagged == [i for i in range(n) if moved[i] and i not in selected]
        assert game(chosen) == instance.prediction
        if kind == "sealed":
            assert instance.flagged == []
            expected = shapley_values(subset_table(game, n))
            np.testing.assert_allclose(instance.shapley, expected, atol=1e-12)
        else:
            assert instance.shapley is None
        scores = run_explainer(Oracle(relevant, instance.shapley), game, 1, 0).scores
        assert not any(instance_metrics(instance, scores, proven=kind == "sealed").values())
    assert outcomes["kept"] >= 3
    assert bool(outcomes["insufficient"]) == (kind == "rcnn")


def test_exact_values_stop_at_the_limit():
    testbed, tokens = random_testbed("sealed"), random_tokens(20)
    count = len(examine(testbed.bind(tokens, "delete"), 20, 1e-6).selected)
    assert make_instance(testbed, "a", tokens, "delete", 1e-6, count).shapley
    assert make_instance(testbed, "a", tokens, "delete", 1e-6, count - 1).shapley is None
