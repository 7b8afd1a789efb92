"""Dependency merging with its model calls reused, against explaining each candidate afresh."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from benchmarks.tables import print_table
from explaincheck.explainers.base import Explainer
from explaincheck.explainers.contract import run_explainer
from explaincheck.explainers.exact import ExactShapley
from explaincheck.explainers.grouping import Grouped, Memory, grouped
from explaincheck.explainers.merging import Merged, merge, merged_by
from explaincheck.explainers.registry import find_explainer
from explaincheck.game import Floats, Game
from explaincheck.lineage.loading import load_model
from explaincheck.models.training.repeatable import repeatable
from explaincheck.text.dataset import read_pool
from explaincheck.text.parsers import DEFAULT_PARSER, find_parser

MODEL = "hf:distilbert/distilbert-base-uncased-finetuned-sst-2-english"
Method = Callable[[Game, list[int], int, int], Merged]


class Tabled:
    """A real model's answers, kept so that every method and budget can ask again for free."""

    name, batch_size = "table", 1 << 16

    def __init__(self, game: Game) -> None:
        self._game = Grouped(game, range(game.n_features), game.tokens, Memory())

    def responder(self, *_: object) -> Game:
        return self._game


def afresh(explainer: Explainer, game: Game, heads: list[int], budget: int, seed: int) -> Merged:
    """Each candidate is a smaller game with samples of its own."""
    rng = np.random.default_rng(seed)

    def score(owners: list[int]) -> Floats:
        leaders, scores = sorted(set(owners)), np.zeros((1, len(owners)))
        units = [[word for word, owner in enumerate(owners) if owner == one] for one in leaders]
        found = run_explainer(explainer, grouped(game, units), budget, int(rng.integers(2**62)))
        scores[0, leaders] = found.scores
        return scores

    return merged_by(score, heads, abs(game.prediction))


def errors(found: Merged, game: Game) -> tuple[float, float, int, int]:
    """Against exact values of its own units: the squared error and norm; and its right calls."""
    exact = ExactShapley()
    truth = np.asarray(run_explainer(exact, grouped(game, found.units), 0, 0).scores)
    units, right = [[word] for word in range(game.n_features)], 0
    for tried in found.attempts:
        joined = [u for u in units if u not in tried.parts] + [sorted(sum(tried.parts, []))]  # noqa: RUF017
        apart, joint = (
            np.asarray(run_explainer(exact, grouped(game, one), 0, 0).scores)
            for one in (units, joined)
        )
        gain = abs(joint[-1]) - abs(sum(apart[units.index(part)] for part in tried.parts))
        right += (gain > 1e-6) == tried.merged
        units = joined if tried.merged else units
    return (
        float(((found.scores - truth) ** 2).sum()),
        float(truth @ truth),
        right,
        len(found.attempts),
    )


def games(model: str, words: range) -> Iterator[tuple[Game, list[int]]]:
    loaded, parser = load_model(model), find_parser(DEFAULT_PARSER)
    for passage in read_pool("demo-sentences").passages():
        if len(passage) in words and len((tree := parser.parse(passage)).words) in words:
            game = grouped(Game(loaded, passage), tree.words)
            yield Game(Tabled(game), game.tokens), tree.heads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--texts", type=int, default=20)
    parser.add_argument("--words", type=int, default=12)
    parser.add_argument("--explainer", default="shap-fast")
    arguments = parser.parse_args()
    explainer = find_explainer(arguments.explainer)[0].load()
    methods: dict[str, Method] = {
        "Afresh": partial(afresh, explainer),
        "Reused": lambda *given: merge(explainer, *given, "published"),
    }
    found = games(arguments.model, range(arguments.words, arguments.words + 1))
    texts = [one for one, _ in zip(found, range(arguments.texts), strict=False)]
    rows = []
    with repeatable(0):
        for budget in (200, 300, 400, 600, 800):
            for name, method in methods.items():
                calls, sums = [], np.zeros(4)
                for (game, heads), seed in ((text, seed) for text in texts for seed in range(5)):
                    before = game.model_calls
                    merged = method(game, heads, budget, seed)
                    calls.append(game.model_calls - before)
                    sums += errors(merged, game)
                figures = np.mean(calls), np.sqrt(sums[0] / sums[1]), 100 * sums[2] / sums[3]
                rows.append([budget, name, *"{:.0f} {:.4f} {:.1f}".format(*figures).split()])
    print_table(
        f"{len(texts)} sentences of {arguments.words} words, five seeds each",
        ["Budget", "Way", "Model calls", "Distance from exact values", "Right decisions, %"],
        rows,
    )


if __name__ == "__main__":
    main()
