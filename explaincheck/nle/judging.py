"""An NLI model's opinion of explanations that no rule shows to contradict each other."""

from collections.abc import Collection, Sequence

from explaincheck.errors import InputError
from explaincheck.game import Model
from explaincheck.models.capabilities import outputs_of
from explaincheck.nle.contradictions import spelt_out
from explaincheck.nle.exchanges import Exchange
from explaincheck.nle.findings import Finding, by_instance
from explaincheck.text.passage import Passage


class Judged(Finding):
    # The lower of the two directions' probabilities of a contradiction.
    confidence: float


def suspects(
    originals: Sequence[Exchange],
    probes: Sequence[Exchange],
    exact: Collection[frozenset[str]],
    most: int,
) -> list[Finding]:
    """Those with most words in common: a judge takes unrelated sentences for contradictions."""
    own, found = by_instance(probes), dict[frozenset[str], tuple[float, Exchange, Exchange]]()
    for original in originals:
        words = set((plain := original.plain).split())
        for one in own[original.instance]:
            texts = frozenset(map(spelt_out, (plain, other := one.plain)))
            agree = one.label and one.label == original.label
            if not agree and len(texts - {""}) == 2 and texts not in exact:
                shared = len(words & set(other.split())) / len(words | set(other.split()))
                found.setdefault(texts, (shared, original, one))
    ranked = sorted(found.values(), key=lambda entry: -entry[0])[:most]
    return [Finding.of("model-labelled", "judge", first, second) for _, first, second in ranked]


def contradiction_class(judge: Model) -> int:
    classes = [name.lower() for name in getattr(judge, "classes", ())]
    if "contradiction" not in classes:
        raise InputError(
            f"The judge needs a class called contradiction, but has {', '.join(classes) or 'none'}."
        )
    return classes.index("contradiction")


def judge_pairs(judge: Model, pairs: Sequence[Finding]) -> list[Judged]:
    texts = [(one.original.explanation or "", one.reverse.explanation or "") for one in pairs]
    passages = [Passage.read(*way) for pair in texts for way in (pair, pair[::-1])]
    chances = outputs_of(judge, passages)[:, contradiction_class(judge)].reshape(-1, 2).min(1)
    return [Judged(**dict(one), confidence=c) for one, c in zip(pairs, chances, strict=True)]
