"""Whether the ranking of explainers holds across testbeds and seeds."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from explaincheck.verification.metrics import RANKING
from explaincheck.verification.result import Agreement, Reversal, TestResult


def agreement_of(tests: Sequence[TestResult]) -> Agreement | None:
    """Estimates alone swap places by chance, so only significant differences count as reversals."""
    from scipy import stats

    tests = [test for test in tests if not test.pinned]
    errors = [
        {
            one.explainer: one.pct_misrank.value
            for one in test.results
            if one.pct_misrank and not (one.control or one.recorded or one.free_pass)
        }
        for test in tests
    ]
    names = sorted(set.intersection(*map(set, errors))) if errors else []
    if len(tests) < 2 or len(names) < 2:
        return None
    places = stats.rankdata([[found[name] for name in names] for found in errors], axis=1)
    centred = places - (len(names) + 1) / 2
    spread = len(tests) * (centred**2).sum()
    wins: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for test in tests:
        for pair in _wins(test, names):
            wins[pair].append(test.name)
    reversals = [
        Reversal(first=a, second=b, better_on=on, worse_on=wins[b, a])
        for (a, b), on in sorted(wins.items())
        if a < b and (b, a) in wins
    ]
    repeated = any(len(on) > 1 for on in wins.values())
    return Agreement(
        tests=[test.name for test in tests],
        explainers=[names[index] for index in np.argsort(places.mean(0), kind="stable")],
        concordance=float((centred.sum(0) ** 2).sum() / spread) if spread else None,
        separated=len(wins) - len(reversals),
        separated_everywhere=sum(len(on) == len(tests) for on in wins.values()),
        reversals=reversals,
        holds=False if reversals else repeated or None,
    )


def _wins(test: TestResult, names: Sequence[str]) -> set[tuple[str, str]]:
    """(winner, loser), where one is better on some ranking measure and worse on none."""
    found = {
        (one.better, one.second if one.better == one.first else one.first)
        for one in test.comparisons
        if one.better and one.metric in RANKING and one.first in names and one.second in names
    }
    return {(winner, loser) for winner, loser in found if (loser, winner) not in found}
