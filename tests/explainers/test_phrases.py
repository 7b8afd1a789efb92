"""Dependency merging and LS-Tree."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic import MaskModel, conllu, table_game

from explaincheck import Game, InputError, explain
from explaincheck.explainers.contract import run_explainer
from explaincheck.explainers.exact import ExactShapley
from explaincheck.explainers.grouping import grouped
from explaincheck.explainers.ls_tree import LsTree
from explaincheck.explainers.merging import merge
from explaincheck.explainers.shap_fast import ShapFast
from explaincheck.text.trees import subtrees

TEXT, HEADS = "This show is very good", [1, 2, -1, 4, 2]
WEIGHTS = [0.03, 0.1, 0.08, 0.15, 0.35]


def with_term(weights, weight, members):
    return MaskModel(lambda masks: masks @ weights + weight * masks[:, members].all(1))


@pytest.fixture
def parse(tmp_path):
    (tmp_path / "a.conllu").write_text(conllu((TEXT.split(), HEADS)))
    return tmp_path / "a.conllu"


@pytest.mark.parametrize("rule", ["published", "significant"])
@pytest.mark.parametrize("explainer", ["exact-shapley", "shap"])
@pytest.mark.parametrize(
    ("term", "units"),
    [
        ((0, [0]), dict(zip(TEXT.split(), WEIGHTS, strict=True))),
        ((0.2, [3, 4]), {"This": 0.03, "show": 0.1, "is": 0.08, "very": 0.25, "good": 0.45}),
        ((-0.18, [2, 3, 4]), {"This": 0.03, "show": 0.1, "is": -0.01, "very good": 0.41}),
    ],
)
def test_merges_by_brute_force(parse, rule, explainer, term, units):
    found = explain(
        TEXT, with_term(WEIGHTS, *term), explainer, units="dependency", parse=parse, merge=rule
    )
    assert {unit.text: unit.score for unit in found.units} == pytest.approx(units)
    assert [tried.parts for tried in found.explanations[0].merges] == [[[0], [1]], [[3], [4]]]
    assert found.to_html().count('class="relation"') == 4


@st.composite
def forests(draw):
    order = draw(st.permutations(range(draw(st.integers(1, 7)))))
    heads = {word: draw(st.sampled_from([*order[:n][::-1], -1])) for n, word in enumerate(order)}
    return [heads[word] for word in range(len(order))]


@given(forests(), st.integers(0, 99))
def test_units_are_words_or_whole_subtrees_with_their_exact_values(heads, seed):
    game = table_game(np.random.default_rng(seed).normal(size=2 ** len(heads)))
    found = merge(ExactShapley(), game, heads, 1, 0, "published")
    assert game.model_calls == 2 ** len(heads)
    assert sorted(word for unit in found.units for word in unit) == list(range(len(heads)))
    phrases = [words for words, head in zip(subtrees(heads), heads, strict=True) if head >= 0]
    assert all(len(unit) == 1 or unit in phrases for unit in found.units)
    exact = run_explainer(ExactShapley(), grouped(game, found.units), 1, 0).scores
    np.testing.assert_allclose(found.scores, exact, atol=1e-12)


def test_noise_merges_half_the_candidates_unless_the_gain_must_be_significant():
    def noisy(seed):
        phases = np.random.default_rng(seed).random(21)
        return MaskModel(lambda masks: masks.sum(1) + 0.3 * np.sin(1e3 * (masks @ phases)))

    heads = [*(word + 1 if word % 2 == 0 else 20 for word in range(20)), -1]
    shares = {
        rule: np.mean(
            [
                tried.merged
                for seed in range(15)
                for tried in merge(
                    ShapFast(), Game(noisy(seed), ["a"] * 21), heads, 400, seed, rule
                ).attempts
            ]
        )
        for rule in ("published", "significant")
    }
    assert 0.35 < shares["published"] < 0.65 and shares["significant"] < 0.11


@given(forests(), st.integers(0, 99))
def test_ls_tree_is_the_least_squares_fit_over_the_trees_nodes(heads, seed):
    n = len(heads)
    game = table_game(np.random.default_rng(seed).normal(size=2**n))
    game.heads = heads
    nodes = {(word,) for word in range(n)} | set(map(tuple, subtrees(heads))) | {tuple(range(n))}

    def fit(used):
        masks = np.array([np.isin(range(n), node) for node in used])
        return np.linalg.lstsq(masks.astype(float), game(masks) - game([[0] * n]))[0]

    found = run_explainer(LsTree(), game, 1, 0)
    np.testing.assert_allclose(found.scores, fit(nodes), atol=1e-9)
    for phrase, size in found.interactions:
        others = [node for node in nodes if not set(phrase) <= set(node)]
        assert size == pytest.approx((fit([*others, phrase]) - fit(others)).sum())


def test_subsets_cannot_be_merged(parse):
    with pytest.raises(InputError, match="merged by scores"):
        explain(TEXT, "example:movie", "sis", units="dependency", parse=parse)
