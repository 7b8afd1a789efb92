"""Dependency merging: section 4.2 of Matej Klemen's master's thesis.

A candidate is explained as one feature, yet the game keeps its number of features: the head
decides for the whole group, and the others become dummies, which changes no Shapley value. So the
explainer draws the same masks again, and only rows that part the group are new to the model.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from explaincheck.errors import InputError
from explaincheck.explainers.base import UNDERDETERMINED, Explainer
from explaincheck.explainers.contract import run_explainer
from explaincheck.explainers.grouping import Grouped, Memory, grouped
from explaincheck.game import Floats, Game
from explaincheck.seeds import derive_seed
from explaincheck.storage import Record
from explaincheck.text.passage import Passage
from explaincheck.text.trees import depths_of, subtrees
from explaincheck.text.units import Units

Rule = Literal["significant", "published"]
REPEATS, LEVEL, SEARCH_SHARE = 4, 0.05, 0.5
# As a share of the largest score or of the prediction: models compute in single precision.
ROUNDING = 1e-6


class Attempt(Record):
    """One merge that was tried: the parts with their scores, and their score as one."""

    parts: Units
    scores: list[float]
    score: float
    # Of the gain in absolute score, under the significance rule.
    standard_error: float | None
    merged: bool


class Merged(NamedTuple):
    units: Units
    scores: Floats
    attempts: list[Attempt]
    notes: tuple[str, ...]


def merge(
    explainer: Explainer, game: Game, heads: Sequence[int], budget: int, seed: int, rule: Rule
) -> Merged:
    """The search takes part of the budget, and the units that it finds get all of it.

    The significance rule searches with the whole budget, in several repeats whose gains it tests.
    """
    claims, notes = explainer.specification, dict[str, None]()
    repeats = REPEATS if rule == "significant" and (claims.uses_budget or game.is_random) else 1
    share = round(budget * SEARCH_SHARE) if repeats == 1 else budget // repeats
    memory: Memory = {}

    def scores_of(owners: Sequence[int], tokens: Passage, calls: int, number: int) -> Floats:
        tied, before = Grouped(game, owners, tokens, memory), game.model_calls
        found = run_explainer(explainer, tied, max(1, calls), derive_seed(seed, number))
        if found.scores is None:
            raise InputError("Dependency units are merged by scores, and this gives subsets.")
        game.model_calls = before + tied.model_calls  # with a gradient method's own passes
        notes.update(dict.fromkeys(found.notes))
        return np.asarray(found.scores)

    def score(owners: list[int]) -> Floats:
        # The dummies' scores are noise, but the same noise as the parts had, so it cancels.
        rows = (scores_of(owners, game.tokens, share, repeat) for repeat in range(repeats))
        return np.array([np.bincount(owners, row, len(owners)) for row in rows])

    found = merged_by(score, heads, abs(game.prediction))
    if claims.uses_budget:
        units, rough = grouped(game, found.units), UNDERDETERMINED in notes
        owners = [n for word in range(len(heads)) for n, u in enumerate(found.units) if word in u]
        scores = scores_of(owners, units.tokens, budget, repeats)
        # The search has estimated the same scores from other samples.
        weight = (
            0 if rough or (2**units.n_features <= budget and not game.is_random) else SEARCH_SHARE
        )
        found = found._replace(scores=(scores + weight * found.scores) / (1 + weight))
    return found._replace(notes=tuple(notes))


def merged_by(score: Callable[[list[int]], Floats], heads: Sequence[int], scale: float) -> Merged:
    """`score` maps each word's leading word to scores of shape (repeats, words)."""
    depths, below = depths_of(heads), subtrees(heads)
    owners, attempts = list(range(len(heads))), []
    scores = score(owners)

    def group(leader: int) -> list[int]:
        return [word for word, owner in enumerate(owners) if owner == leader]

    for head in sorted(range(len(heads)), key=lambda word: (-depths[word], word)):
        children = [word for word in below[head] if heads[word] == head]
        if heads[head] < 0 or not children or any(group(c) != below[c] for c in children):
            continue
        tried = [head if word in below[head] else owner for word, owner in enumerate(owners)]
        again, parts = score(tried), sorted([head, *children])
        joint, apart = again[:, head], scores[:, parts].sum(1)
        gains = np.sign(joint.mean()) * joint - np.sign(apart.mean()) * apart
        needed, error = ROUNDING * max(scale, np.abs(scores).max()), None
        if len(gains) > 1:
            error = float(gains.std(ddof=1) / np.sqrt(len(gains)))
            needed += error * special.stdtrit(len(gains) - 1, 1 - LEVEL)
        attempts.append(
            Attempt(
                parts=list(map(group, parts)),
                scores=scores[:, parts].mean(0).tolist(),
                score=joint.mean(),
                standard_error=error,
                merged=bool(gains.mean() > needed),
            )
        )
        if attempts[-1].merged:
            owners, scores = tried, again
    leaders = list(dict.fromkeys(owners))
    return Merged(list(map(group, leaders)), scores.mean(0)[leaders], attempts, ())
