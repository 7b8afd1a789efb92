"""Runs an explainer, and holds its answer to the contract."""

import random
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from explaincheck.errors import ExplainerError
from explaincheck.explainers.base import Explainer, Explanation
from explaincheck.game import Floats, Game
from explaincheck.seeds import derive_seed

MOST_DRAWS = 200
ONE_DRAW = "each text was filled in once, at random, so its answer is noisy"
# Each kind of model that lacks something, and why.
_LACKS = {
    "gradients": dict.fromkeys(("function", "rules"), "this model gives only predictions"),
    "layers": dict.fromkeys(("function", "rules"), "this model gives only predictions")
    | dict.fromkeys(("transformer", "hf"), "Captum has no rule for attention or layer norm"),
}


def refusal_of(explainer: Explainer, kind: str, budget: int) -> str | None:
    """Why it cannot serve this kind of model, if it cannot."""
    needs = explainer.specification.needs
    if reason := _LACKS.get(needs, {}).get(kind):
        return f"it needs the model's {needs}, and {reason}"
    return explainer.refusal(kind, budget)


def run_explainer(explainer: Explainer, game: Game, budget: int, seed: int) -> Explanation:
    """An explanation whose scores are a float array, or whose subsets are sorted lists.

    Of several `subsets`, `subset` is the union. Where words are filled in at random, even every
    subset gives only one draw of the scores, so what is left of the budget goes to more draws.
    """
    before, claims = game.model_calls, getattr(explainer, "specification", None)
    first = _checked_answer(explainer, game, budget, seed)
    if not (game.is_random and (cost := game.model_calls - before)):
        return first
    count = min(budget // cost, MOST_DRAWS) if claims and claims.uses_budget else 1
    if first.scores is None or count < 2:
        claims_exact = first.errors is not None and not np.any(first.errors)
        if claims_exact or not (claims and claims.uses_budget):
            return replace(first, errors=None, notes=(*first.notes, ONE_DRAW))
        return first
    more = (_checked_answer(explainer, game, budget, derive_seed(seed, n)) for n in range(1, count))
    scores = np.array([one.scores for one in (first, *more)])
    return replace(first, scores=scores.mean(0), errors=scores.std(0, ddof=1) / np.sqrt(count))


def _checked_answer(explainer: Explainer, game: Game, budget: int, seed: int) -> Explanation:
    answer, n = _seeded_answer(explainer, game, budget, seed), game.n_features
    if not isinstance(answer, Explanation):
        return Explanation(scores=_checked_scores(answer, n))
    notes = (answer.notes,) if isinstance(answer.notes, str) else tuple(map(str, answer.notes))
    if sum(part is not None for part in (answer.scores, answer.subset, answer.subsets)) != 1:
        raise ExplainerError("An Explanation needs scores or a subset (or subsets), and not both.")
    if answer.subset is not None:
        return Explanation(subset=_checked_subset(answer.subset, n), notes=notes)
    if answer.subsets is not None:
        subsets = [_checked_subset(subset, n) for subset in answer.subsets]
        if not subsets:
            raise ExplainerError("An Explanation's subsets must hold at least one subset.")
        return Explanation(subset=sorted(set().union(*subsets)), subsets=subsets, notes=notes)
    errors = None if answer.errors is None else _checked_scores(answer.errors, n)
    groups = [(_checked_subset(group, n), float(size)) for group, size in answer.interactions]
    return Explanation(_checked_scores(answer.scores, n), None, notes, errors, interactions=groups)


def _seeded_answer(explainer: Explainer, game: Game, budget: int, seed: int) -> Any:
    had_torch, counts = "torch" in sys.modules, (game.queries, game.model_calls)
    with seeded_globals(seed):
        answer = explainer.explain(game, budget, np.random.default_rng(seed))
    if not had_torch and (torch := sys.modules.get("torch")):
        unused = torch.Generator().manual_seed(torch.initial_seed()).get_state()
        if not torch.equal(torch.get_rng_state(), unused):
            # It imported torch only now, and drew from a generator that could not be seeded yet.
            game.queries, game.model_calls = counts
            return _seeded_answer(explainer, game, budget, seed)
    return answer


@contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """shap draws from NumPy's global generator, and so may a plug-in. The states are put back."""
    with ExitStack() as restore:
        restore.callback(np.random.set_state, np.random.get_state())
        restore.callback(random.setstate, random.getstate())
        np.random.seed(seed % 2**32)
        random.seed(seed)
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(seed)
        yield


def _checked_scores(answer: Any, features: int) -> Floats:
    expected = f"Expected one score per token, shape ({features},)"
    try:
        scores = np.asarray(answer)
        if scores.dtype.kind not in "biuf":
            raise TypeError
    except (TypeError, ValueError, RuntimeError):
        received = f"a {type(answer).__name__} that is no array of numbers"
        raise ExplainerError(f"{expected}, but received {received}.") from None
    if scores.shape != (features,):
        raise ExplainerError(f"{expected}, but received shape {scores.shape}.")
    if not np.isfinite(scores).all():
        raise ExplainerError("The scores hold NaN or infinity.")
    return scores.astype(np.float64)


def is_mask(subset: Sequence[int], features: int) -> bool:
    """Read as positions, a mask would be scored as a choice of the first two tokens."""
    return len(subset) == features > 2 and set(subset) <= {0, 1}


def _checked_subset(answer: Any, features: int) -> list[int]:
    expected = f"A subset must list positions from 0 to {features - 1}"
    try:
        positions = np.asarray(list(answer))
    except (TypeError, ValueError):
        raise ExplainerError(f"{expected}.") from None
    whole = positions.ndim == 1 and positions.dtype.kind in "iu"
    if positions.size and not (whole and positions.min() >= 0 and positions.max() < features):
        raise ExplainerError(f"{expected}.")
    if is_mask(positions.tolist(), features):
        raise ExplainerError(f"{expected}, not a 0 or 1 for each token.")
    return sorted(set(positions.tolist()))
