"""The plot of errors over past runs."""

from typing import NamedTuple

from explaincheck.verification.intervals import Estimate


class Point(NamedTuple):
    run_id: str
    test: str
    # Changes when new data or settings make a new test, across which errors are not comparable.
    test_digest: str
    explainer: str
    pct_misrank: Estimate
