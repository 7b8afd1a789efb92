"""The errors of one explanation. Tokens rank by absolute score; ties count as their mean."""

from collections.abc import Sequence
from math import comb
from typing import NamedTuple

import numpy as np

from explaincheck.game import Floats, Masks
from explaincheck.verification.sanity_test import Instance

RANKING = ("pct_first", "pct_misrank", "avg_misrank")
UNFLAGGED = tuple(f"{metric}_unflagged" for metric in RANKING)
STRICT = tuple(f"{metric}_strict" for metric in RANKING)
ADJUSTED = tuple(f"{metric}_adjusted" for metric in RANKING)
# A figure on the strict test needs this many instances.
LEAST_STRICT = 30
TITLES = {
    "pct_first": "Top token unselected, %",
    "pct_misrank": "Any token misranked, %",
    "avg_misrank": "Tokens misranked, mean",
    "pct_first_unflagged": "Top token unselected, flagged aside, %",
    "pct_misrank_unflagged": "Any token misranked, flagged aside, %",
    "avg_misrank_unflagged": "Tokens misranked, flagged aside, mean",
    "pct_first_strict": "Top token unselected, strict, %",
    "pct_misrank_strict": "Any token misranked, strict, %",
    "avg_misrank_strict": "Tokens misranked, strict, mean",
    "pct_first_adjusted": "Top token unselected, adjusted, %",
    "pct_misrank_adjusted": "Any token misranked, adjusted, %",
    "avg_misrank_adjusted": "Tokens misranked, adjusted, mean",
    "pct_unused_weight": "Weight on unused words, %",
    "shapley_distance": "Distance from exact Shapley values",
    "avg_missed": "Relevant tokens missed, mean",
    "avg_held": "Unselected tokens held, mean",
    "pct_holding": "Holds an unselected token, %",
    "pct_insufficient": "Subset does not suffice, %",
    "pct_not_minimal": "Not a minimal sufficient subset, %",
    "subset_distance": "Distance from the nearest minimal subset",
}


class RankingErrors(NamedTuple):
    """Equations 4.3 to 4.5 for one instance, expected over all orders of tied tokens."""

    first_wrong: float
    any_misranked: float
    number_misranked: float


def ranking_errors(scores: Floats, unselected: Masks, relevant: Sequence[int]) -> RankingErrors:
    size = np.abs(scores)
    of_relevant = size[np.unique(relevant)]
    lowest = of_relevant.min()
    above = int((size[unselected] > lowest).sum())
    tied, tied_relevant = (
        int((size[unselected] == lowest).sum()),
        int((of_relevant == lowest).sum()),
    )
    return RankingErrors(
        float(unselected[size == size.max()].mean()),
        1.0 if above else 1 - 1 / comb(tied + tied_relevant, tied_relevant),
        above + tied * tied_relevant / (tied_relevant + 1),
    )


def instance_metrics(
    instance: Instance, scores: Floats, *, proven: bool, is_subset: bool = False
) -> dict[str, float]:
    """The metrics of TITLES that are defined for this explanation."""
    unselected = np.ones(len(scores), bool)
    unselected[instance.selected] = False
    metrics = _named(RANKING, ranking_errors(scores, unselected, instance.relevant))
    if not proven and instance.flagged is not None:
        unflagged = unselected.copy()
        unflagged[instance.flagged] = False
        metrics |= _named(UNFLAGGED, ranking_errors(scores, unflagged, instance.relevant))
    if not proven and (suspects := instance.suspects) is not None:
        trusted = unselected.copy()
        trusted[suspects] = False
        errors = ranking_errors(scores, trusted, instance.relevant)
        metrics |= _named(ADJUSTED, errors) | ({} if suspects else _named(STRICT, errors))
    if proven and scores.any():
        size = np.abs(scores) / np.abs(scores).max()
        metrics["pct_unused_weight"] = float(100 * size[unselected].sum() / size.sum())
    if is_subset:
        metrics["avg_missed"] = float((scores[np.unique(instance.relevant)] == 0).sum())
        metrics["avg_held"] = float(scores[unselected].sum())
        metrics["pct_holding"] = 100.0 * bool(metrics["avg_held"])
    else:
        metrics |= shapley_metrics(scores, instance.shapley)
    return metrics


def shapley_metrics(scores: Floats, exact: Sequence[float] | None) -> dict[str, float]:
    if exact is None or not any(exact):
        return {}
    distance = np.hypot.reduce(scores - exact) / np.hypot.reduce(exact)
    # Scores of any size are allowed, and the square of this must still be a number.
    return {"shapley_distance": float(min(abs(distance), 1e50))}


def subset_metrics(
    subsets: Sequence[Sequence[int]], minimal: Sequence[Sequence[int]] | None
) -> dict[str, float]:
    """Jaccard's distance from each subset to the nearest minimal sufficient one, on average."""
    if not subsets or not minimal:
        return {}
    truths = [set(subset) for subset in minimal]
    distances = np.array(
        [
            min(len(given ^ truth) / max(1, len(given | truth)) for truth in truths)
            for given in map(set, subsets)
        ]
    )
    return {
        "pct_not_minimal": float(100 * (distances > 0).mean()),
        "subset_distance": float(distances.mean()),
    }


def _named(names: Sequence[str], errors: RankingErrors) -> dict[str, float]:
    values = 100 * errors.first_wrong, 100 * errors.any_misranked, errors.number_misranked
    return dict(zip(names, values, strict=True))
