"""Which explainers really differ on one test."""

from collections.abc import Collection, Mapping
from itertools import combinations

import numpy as np

from explaincheck.storage import Record
from explaincheck.verification import intervals, paired
from explaincheck.verification.intervals import Estimate
from explaincheck.verification.metrics import RANKING
from explaincheck.verification.scoring import Measurements

LEVEL = 0.05
COMPARED = (*RANKING, "pct_unused_weight", "shapley_distance")


class Comparison(Record):
    """`difference` is first minus second, on the instances that both scored."""

    metric: str
    first: str
    second: str
    difference: Estimate
    p_value: float
    p_adjusted: float
    # The explainer with fewer errors, if the difference survives the correction.
    better: str | None


def compare_all(
    measured: Mapping[str, Measurements],
    aiming_at_shapley: Collection[str],
    passing_free: Collection[str] = (),
) -> list[Comparison]:
    """Every pair on every metric, with Holm's correction over all of them."""
    found = []
    for metric in COMPARED:
        names = [n for n in measured if n not in passing_free]
        if metric == "shapley_distance":
            names = [name for name in measured if name in aiming_at_shapley]
        for first, second in combinations(names, 2):
            differences = paired.changes(*(measured[n].columns[metric] for n in (second, first)))
            differences = differences[~np.isnan(differences)]
            if len(differences):
                estimate, chance = intervals.mean(differences), paired.two_sided(differences)
                found.append((metric, first, second, estimate, chance))
    adjusted = paired.holm([chance for *_, chance in found])
    return [
        Comparison(
            metric=metric,
            first=first,
            second=second,
            difference=estimate,
            p_value=chance,
            p_adjusted=corrected,
            better=None if corrected > LEVEL else first if estimate.value < 0 else second,
        )
        for (metric, first, second, estimate, chance), corrected in zip(
            found, adjusted, strict=True
        )
    ]
