"""95% intervals over instances."""

import numpy as np
from scipy import special

from explaincheck.game import Floats
from explaincheck.storage import Record

Z = 1.959963984540054
RESAMPLES = 4000
# Past this many values the mean is close enough to normal, and resampling would take long.
BOOTSTRAP_LIMIT = 2000


class Estimate(Record):
    """A mean over `n` instances, with its 95% interval."""

    value: float
    low: float
    high: float
    n: int


def wilson(share: float, n: int) -> tuple[float, float]:
    """Wilson's score interval. For values between 0 and 1, as ties give, it errs wide."""
    centre = (share + Z**2 / (2 * n)) / (1 + Z**2 / n)
    half = Z * np.sqrt(share * (1 - share) / n + Z**2 / (4 * n**2)) / (1 + Z**2 / n)
    return float(np.clip(centre - half, 0, share)), float(np.clip(centre + half, share, 1))


def percentage(values: Floats) -> Estimate:
    """For outcomes between 0 and 100."""
    value = float(values.mean())
    low, high = wilson(min(value / 100, 1.0), len(values))
    return Estimate(
        value=value, low=min(100 * low, value), high=max(100 * high, value), n=len(values)
    )


def mean(values: Floats, least: float = -np.inf, most: float = np.inf) -> Estimate:
    """Spans Student's interval and the bootstrap's: errors are skewed, and either errs narrow."""
    value, n = float(values.mean()), len(values)
    ends = [value]
    if n > 1 and np.ptp(values) > 1e-12 * np.abs(values).max():
        half = special.stdtrit(n - 1, 0.975) * values.std(ddof=1) / np.sqrt(n)
        ends += [value - half, value + half]
        if n <= BOOTSTRAP_LIMIT:
            ends += _bootstrap(values)
    return Estimate(value=value, low=max(min(ends), least), high=min(max(ends), most), n=n)


def count(values: Floats) -> Estimate:
    """A mean of counts. Seeing no error does not prove that there is none, so the top is raised."""
    estimate = mean(values, least=0.0)
    _, at_least_one = wilson(float(np.minimum(values, 1).mean()), len(values))
    return estimate.model_copy(update={"high": max(estimate.high, at_least_one)})


def _bootstrap(values: Floats) -> list[float]:
    from scipy import stats

    # Sorted, so that the order of instances does not matter.
    result = stats.bootstrap(
        (np.sort(values),), np.mean, n_resamples=RESAMPLES, batch=500, rng=np.random.default_rng(0)
    )
    return [float(end) for end in result.confidence_interval if np.isfinite(end)]
