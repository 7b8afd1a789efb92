"""Where the two ground truths of one prediction part: section 3.1.1 of Camburu's thesis."""

import numpy as np

from explaincheck.explainers.subset_table import minimal_subsets, shapley_values
from explaincheck.game import Floats
from explaincheck.storage import Record


class Findings(Record):
    # Features with a Shapley value that are in no minimal subset and in no cancellation: they
    # matter only once others are gone.
    redundant: list[int]
    # Groups whose removal leaves the prediction, although removing one of them alone moves it.
    cancellations: list[list[int]]
    subsets: int


def findings_of(table: Floats, tolerance: float) -> Findings:
    n, subsets = table.ndim, minimal_subsets(table, tolerance)
    # Read backwards, the table is indexed by what is removed.
    harmless = np.abs(table.ravel()[::-1] - table.flat[-1]) <= tolerance
    removals = np.flatnonzero(harmless)
    removals = removals[np.argsort(np.bitwise_count(removals), kind="stable")]
    bits, groups = [1 << (n - 1 - feature) for feature in range(n)], set()
    for bit in bits:
        if not harmless[bit] and len(restoring := removals[removals & bit != 0]):
            groups.add(tuple(i for i in range(n) if restoring[0] & bits[i]))
    explained = {feature for group in groups for feature in group}
    credited = (np.abs(shapley_values(table)) > tolerance + 1e-12) & ~subsets.any(0)
    return Findings(
        redundant=[i for i in np.flatnonzero(credited).tolist() if i not in explained],
        cancellations=sorted(map(list, groups)),
        subsets=len(subsets),
    )
