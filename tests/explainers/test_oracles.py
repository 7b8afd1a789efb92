from itertools import combinations, permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic import MaskModel, additive_game, table_game

from explaincheck.errors import InputError
from explaincheck.explainers.contract import run_explainer
from explaincheck.explainers.exact import ExactShapley, MinimalSubsets
from explaincheck.game import Game


def tables(size):
    """Few different values, so that many subsets suffice."""
    return st.lists(st.integers(-2, 2), min_size=2**size, max_size=2**size).map(np.array)


TABLES = st.integers(1, 5).flatmap(tables)


def shapley(table):
    return run_explainer(ExactShapley(), table_game(table), 1, 0).scores


def value(game, kept):
    return game([np.isin(np.arange(game.n_features), kept)])[0]


@given(TABLES)
def test_shapley_values_are_the_mean_gain_over_all_orders(table):
    game = table_game(table)
    orders = list(permutations(range(game.n_features)))
    gains = np.zeros(game.n_features)
    for order in orders:
        gains[list(order)] += np.diff([value(game, order[:k]) for k in range(len(order) + 1)])
    np.testing.assert_allclose(shapley(table), gains / len(orders), atol=1e-12)


@given(tables(4), tables(4), st.permutations(range(4)))
def test_shapley_values_keep_the_axioms(table, other, order):
    scores, cube = shapley(table), table.reshape((2,) * 4)
    assert scores.sum() == pytest.approx(table[-1] - table[0])
    assert shapley(2 * table - other) == pytest.approx(2 * scores - shapley(other))
    assert shapley(cube.transpose(order).ravel()) == pytest.approx(scores[order])
    assert shapley(np.repeat(table, 2)) == pytest.approx([*scores, 0])
    first, second, *_ = shapley((cube + cube.swapaxes(0, 1)).ravel())
    assert first == pytest.approx(second)


@given(TABLES, st.sampled_from([0, 1]))
def test_minimal_subsets_suffice_and_hold_none_that_does(table, tolerance):
    game = table_game(table)
    n = game.n_features
    subsets = [set(s) for size in range(n + 1) for s in combinations(range(n), size)]
    enough = [s for s in subsets if abs(value(game, list(s)) - game.prediction) <= tolerance]
    expected = [sorted(s) for s in enough if not any(part < s for part in enough)]
    assert run_explainer(MinimalSubsets(tolerance=tolerance), game, 1, 0).subsets == expected


def test_both_oracles_read_one_table():
    game = additive_game(np.arange(1, 11))
    for oracle in (ExactShapley(), MinimalSubsets()):
        run_explainer(oracle, game, 1, 0)
    assert game.model_calls == 2**10


@pytest.mark.parametrize("oracle", [ExactShapley, MinimalSubsets])
def test_a_long_text_is_refused_before_any_call(oracle):
    game = Game(MaskModel(lambda masks: masks.mean(1)), ["a"] * 25)
    with pytest.raises(InputError, match="at most 24 .*--units sentence.* leverage-shap"):
        run_explainer(oracle(), game, 1, 0)
    assert game.model_calls == 0
