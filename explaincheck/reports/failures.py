"""Worst explanations, drawn as in figure 4.1 of Camburu, "Explaining Deep Neural Networks"."""

from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np

from explaincheck.verification.attributions import Attribution, AttributionFile
from explaincheck.verification.metrics import instance_metrics
from explaincheck.verification.result import TestResult
from explaincheck.verification.sanity_test import Instance, SanityTest

HEATED, LISTED = 10, 5
Role = Literal["relevant", "selected", "flagged", "unselected"]


@dataclass(frozen=True)
class Token:
    text: str
    role: Role
    score: float
    # By absolute score, from 1. Tied tokens share the best of their places.
    rank: int

    @property
    def heat(self) -> float:
        return max(0, HEATED + 1 - self.rank) / HEATED if self.score else 0.0


@dataclass(frozen=True)
class Failure:
    id: str
    prediction: float | None
    tokens: list[Token]
    top: list[Token]
    # Tokens that tie with the last of `top`, and did not fit in it.
    more_tied: int
    lowest_relevant: Token
    metrics: dict[str, float]


def worst_failures(test: TestResult) -> dict[str, list[Failure]]:
    """For each explainer but the controls. Only the wanted instances are held in memory."""
    results = [result for result in test.results if not result.control]
    wanted = {name for result in results for name in result.worst}
    matching = (one for one in SanityTest.open(test.path) if one.id in wanted)
    instances = {one.id: one for one in islice(matching, len(wanted))}
    found: dict[str, list[Failure]] = {result.explainer: [] for result in results}
    for result in results:
        if result.worst:
            rows = AttributionFile(result.attributions)
            found[result.explainer] = [
                failure_of(instances[name], row, proven=test.manifest.proven)
                for name in result.worst
                if (row := rows.get(name))
            ]
    return found


def failure_of(instance: Instance, row: Attribution, *, proven: bool) -> Failure:
    scores = row.weights(len(instance.tokens))
    ranks = 1 + np.searchsorted(np.sort(-np.abs(scores)), -np.abs(scores))
    roles: dict[int, Role] = dict.fromkeys(instance.flagged or (), "flagged")
    roles.update(dict.fromkeys(instance.selected, "selected"))
    roles.update(dict.fromkeys(instance.relevant, "relevant"))
    tokens = [
        Token(text, roles.get(position, "unselected"), float(score), int(rank))
        for position, (text, score, rank) in enumerate(
            zip(instance.tokens, scores, ranks, strict=True)
        )
    ]
    ranked = sorted((token for token in tokens if token.score), key=lambda token: token.rank)
    top = ranked[:LISTED]
    return Failure(
        id=instance.id,
        prediction=instance.prediction,
        tokens=tokens,
        top=top,
        more_tied=sum(token.rank == top[-1].rank for token in ranked[LISTED:]),
        lowest_relevant=max((tokens[i] for i in instance.relevant), key=lambda token: token.rank),
        metrics=instance_metrics(instance, scores, proven=proven),
    )
