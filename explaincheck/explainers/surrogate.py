"""A Gaussian process over subsets, whose Shapley values have a closed form.

Shapley values depend only on the gap between each subset's value and its complement's. With x and
z as rows of -1 and 1, the kernel sinh(sum of strength * x * z) spans every such function, and makes
an interaction as likely as the product of its tokens' strengths. Strengths are learnt from the
gaps, so tokens without effect drop out.
"""

from typing import NamedTuple

import numpy as np

from explaincheck.game import Floats

ROUNDS, FIRST_STRENGTH, FIRST_NOISE = 5, 2.0, 0.03
MOST_STRENGTH, LEAST_NOISE = 8.0, 1e-6
NODES, BLOCK = 32, 2048


class Fit(NamedTuple):
    shapley: Floats
    # Each row's gap less the surrogate's, and the same had the surrogate not seen that row.
    residuals: Floats
    unseen: Floats


def fit_surrogate(signs: Floats, gaps: Floats, guess: Floats, most: int) -> Fit:
    """Learns from the first `most` rows. `guess` holds rough scores, for the first strengths."""
    x, y = signs[:most], gaps[:most]
    strength = np.abs(guess) + 0.1 * np.abs(guess).mean() + 1e-300
    strength, noise = FIRST_STRENGTH * strength / strength.sum(), FIRST_NOISE
    for remaining in reversed(range(ROUNDS)):
        growth = np.exp((x * strength) @ x.T)
        kernel = (growth - 1 / growth) / 2
        slope = growth - kernel
        kernel.flat[:: len(x) + 1] += noise * np.sinh(strength.sum())
        inverse = _inverse(kernel)
        weights = inverse @ y
        if remaining:
            # MacKay's fixed point for the marginal likelihood: what each part explains, over
            # what it is expected to.
            scale, pulled = y @ weights / len(y), x * weights[:, None]
            explained = (pulled * (slope @ pulled)).sum(0) / scale
            expected = (x * ((inverse * slope) @ x)).sum(0)
            strength = strength * (explained / expected).clip(0.1, 3)
            strength *= min(1, MOST_STRENGTH / strength.sum())
            noise = max(LEAST_NOISE, noise * weights @ weights / scale / inverse.trace())
    blocks = (signs[start : start + BLOCK] for start in range(0, len(signs), BLOCK))
    residuals = gaps - np.concatenate([np.sinh((b * strength) @ x.T) @ weights for b in blocks])
    unseen = np.append(weights / inverse.diagonal(), residuals[most:])
    return Fit(_shapley(x, weights, strength), residuals, unseen)


def _inverse(kernel: Floats) -> Floats:
    from scipy import linalg

    factor = linalg.cholesky(kernel.T, lower=True, overwrite_a=True, check_finite=False)
    lower, _ = linalg.lapack.dpotri(factor, lower=True, overwrite_c=True)
    inverse = lower + lower.T
    inverse.flat[:: len(inverse) + 1] /= 2
    return np.asarray(inverse)


def _shapley(x: Floats, weights: Floats, strength: Floats) -> Floats:
    """Owen's integral of each token's mean gain, while the others are kept with a rising chance."""
    nodes, shares = np.polynomial.legendre.leggauss(NODES)
    tilt = nodes[:, None] * np.tanh(strength)
    level = (np.log(np.cosh(strength)) + np.log1p(-(tilt**2)) / 2).sum(1)
    terms = np.exp(level[:, None] + np.arctanh(tilt) @ x.T) * weights
    gains = np.tanh(strength) * (terms @ x - tilt * terms.sum(1, keepdims=True)) / (1 - tilt**2)
    return np.asarray(shares / 2 @ gains)
