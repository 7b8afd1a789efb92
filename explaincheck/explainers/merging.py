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
from explaincheck.explainers.base import Explainer
from explaincheck.explainers.contract import run_explainer
from explaincheck.explainers.grouping import Grouped, Memory
from explaincheck.game import Floats, Game
from explaincheck.seeds import derive_seed
from explaincheck.storage import Record
from explaincheck.text.trees import depths_of, subtrees
from explaincheck.text.units import Units

Rule = Literal["significant", "published"]
REPEATS, LEVEL = 4, 0.05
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
    """The significance rule shares the budget between several repeats, and tests their gains."""
    repeats = REPEATS if rule == "significant" and explainer.specification.uses_budget else 1
    memory: Memory = {}
    notes: dict[str, None] = {}

    def score(owners: list[int]) -> Floats:
        rows = []
        for repeat in range(repeats):
            tied, before = Grouped(game, owners, game.tokens, memory), game.model_calls
            found = run_explainer(
                explainer, tied, max(1, budget // repeats), derive_seed(seed, repeat)
            )
            if found.scores is None:
                raise InputError("Dependency units are merged by scores, and this gives subsets.")
            game.model_calls = before + tied.model_calls  # with a gradient method's own passes
            notes.update(dict.fromkeys(found.notes))
            rows.append(found.scores)
        return np.array(rows)

    return merged_by(score, heads, abs(game.prediction))._replace(notes=tuple(notes))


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
