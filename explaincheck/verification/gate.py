"""The regression gate: paired tests against a baseline, and absolute ceilings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from explaincheck.storage import Record
from explaincheck.verification import intervals, paired
from explaincheck.verification.intervals import Estimate
from explaincheck.verification.metrics import RANKING
from explaincheck.verification.scoring import Measurements

GATED = (
    *RANKING,
    "pct_unused_weight",
    "avg_missed",
    "avg_held",
    "pct_insufficient",
    "shapley_distance",
)


@dataclass(frozen=True)
class Pairing:
    """One explainer on one test, before and after. Either side may be absent."""

    test: str
    explainer: str
    before: Measurements | None
    after: Measurements | None
    aims_at_shapley: bool = False

    def answers_for(self, metric: str) -> bool:
        """Distance from Shapley values is a fault only in an explainer that aims at them."""
        return self.aims_at_shapley or metric != "shapley_distance"


class Check(Record):
    kind: Literal["paired", "ceiling", "complete"]
    test: str
    explainer: str
    metric: str
    passed: bool
    message: str
    before: float | None = None
    after: float | None = None
    change: Estimate | None = None
    p_adjusted: float | None = None
    # Ids of the instances that got worse or went missing, the worst first.
    worse: list[str] = []


class Verdict(Record):
    passed: bool
    baseline: str | None
    candidate: str
    # An unchanged explainer fails any paired check with at most this chance, over all checks.
    level: float
    checks: list[Check]


def judge(
    pairings: Sequence[Pairing],
    level: float,
    tolerances: Mapping[str, float],
    ceilings: Mapping[str, float],
) -> list[Check]:
    """A regression is a rise that is significant after Holm's correction and past the tolerance."""
    checks = [check for pairing in pairings for check in _completeness(pairing)]
    changes = [change for pairing in pairings for change in _changes(pairing, tolerances)]
    adjusted = paired.holm([check.p_adjusted or 0.0 for check in changes])
    for check, chance in zip(changes, adjusted, strict=True):
        rise = check.change.value if check.change else 0.0
        passed = chance > level or rise <= tolerances.get(check.metric, 0.0)
        update = {"passed": passed, "p_adjusted": chance, "worse": [] if passed else check.worse}
        checks.append(check.model_copy(update=update))
    for metric, ceiling in ceilings.items():
        checks += _under_ceiling(pairings, metric, ceiling)
    return checks


def _completeness(pairing: Pairing) -> Iterator[Check]:
    """No gate passes on missing values."""
    before, after = pairing.before, pairing.after
    lost: list[str] = []
    if after is None:
        message = "is in the baseline, but was not run"
    else:
        missing = np.isnan(after.columns[RANKING[0]])
        if before is not None and after.score.scored:
            missing &= ~np.isnan(before.columns[RANKING[0]])
        lost = [after.ids[index] for index in np.flatnonzero(missing)]
        message = f"has no result for {len(lost)} of {len(after.ids)} instances"
        if before is not None and not lost:
            yield from _vanished(pairing, before, after)
    yield Check(
        kind="complete",
        test=pairing.test,
        explainer=pairing.explainer,
        metric="scored",
        passed=after is not None and not lost,
        message=message if after is None or lost else "no result is missing",
        worse=lost,
    )


def _vanished(pairing: Pairing, before: Measurements, after: Measurements) -> Iterator[Check]:
    for metric in filter(pairing.answers_for, GATED):
        if np.isnan(after.columns[metric]).all() and not np.isnan(before.columns[metric]).all():
            yield Check(
                kind="complete",
                test=pairing.test,
                explainer=pairing.explainer,
                metric=metric,
                passed=False,
                message=f"has no value for {metric}, which the baseline has",
            )


def _changes(pairing: Pairing, tolerances: Mapping[str, float]) -> Iterator[Check]:
    """Checks whose `p_adjusted` is not yet adjusted, and whose `passed` is not yet decided."""
    if pairing.before is None or pairing.after is None:
        return
    for metric in filter(pairing.answers_for, dict.fromkeys([*GATED, *tolerances])):
        before, after = pairing.before.columns[metric], pairing.after.columns[metric]
        both = np.flatnonzero(~np.isnan(before + after))
        if not len(both):
            continue
        rises = paired.changes(before[both], after[both])
        old, new = float(before[both].mean()), float(after[both].mean())
        order = np.argsort(-rises, kind="stable")[: (rises > 0).sum()]
        yield Check(
            kind="paired",
            test=pairing.test,
            explainer=pairing.explainer,
            metric=metric,
            passed=True,
            message=f"went from {old:.3g} to {new:.3g} on {len(both)} instances",
            before=old,
            after=new,
            change=intervals.mean(rises),
            p_adjusted=paired.chance_of_excess(rises),
            worse=[pairing.after.ids[index] for index in both[order]],
        )


def _under_ceiling(pairings: Sequence[Pairing], metric: str, ceiling: float) -> list[Check]:
    checks = []
    for pairing in pairings:
        if pairing.after is None or not pairing.answers_for(metric):
            continue
        estimate = getattr(pairing.after.score, metric)
        # Scores that are all zero have no weight to share out, and must not slip under for that.
        if estimate or (metric == "pct_unused_weight" and pairing.after.score.proven):
            value = f"{estimate.value:.3g}" if estimate else "undefined"
            checks.append(
                Check(
                    kind="ceiling",
                    test=pairing.test,
                    explainer=pairing.explainer,
                    metric=metric,
                    passed=estimate is not None and estimate.value <= ceiling,
                    message=f"is {value}, and the ceiling is {ceiling:g}",
                    after=estimate.value if estimate else None,
                )
            )
    message = "has a ceiling, but was measured for no explainer"
    unmeasured = Check(
        kind="ceiling", test="any", explainer="any", metric=metric, passed=False, message=message
    )
    return checks or [unmeasured]
