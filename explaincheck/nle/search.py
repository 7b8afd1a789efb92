"""The search for inputs that draw out a contradicting explanation (sections 6.3 and 6.4)."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from explaincheck.nle.contradictions import Statement, statements, template_of
from explaincheck.nle.exchanges import Answer, Ask, Exchange, Input, Request, Reverse, Source
from explaincheck.nle.rules import Rules

Form = Literal["full", "thesis"]
Context = Literal["premise", "none"]
# Each word of the explanation is one more that the target must repeat exactly.
WORD_ODDS = 0.8
# What a form counts for if the target was never seen to use it.
UNSEEN = 0.1
# Beside the reverser's likeliest input: the statement as the hypothesis, and the last key part.
ECHOES: dict[Source, float] = {"statement": 0.9, "key part": 0.7}
LEAST_ROUND, MOST_ROUND = 512, 20_000


@dataclass(frozen=True)
class Method:
    form: Form
    rules: Rules
    context: Context = "premise"

    def statements(self, original: Exchange) -> dict[str, Statement]:
        return statements(original.plain, original.label, self.rules, extended=self.form == "full")

    def context_of(self, exchange: Exchange) -> str:
        return exchange.premise if self.context == "premise" else ""

    def request(self, original: Exchange, statement: str, draw: int = 0) -> Request:
        return Request(self.context_of(original), statement, draw, self.context == "none")

    def shares_answers(self, exchange: Exchange) -> bool:
        """Texts that have no premise are about different things, unless the user says otherwise."""
        return self.form == "full" and (bool(exchange.premise) or self.context == "none")


class Aim(NamedTuple):
    original: Exchange
    plain: str
    statement: str
    part: str
    promise: float

    def echo(self, source: Source) -> list[Input]:
        text = (self.statement if source == "statement" else self.part).replace(" n't", "n't")
        return [Input(self.original.premise, f"{text[0].upper()}{text[1:]}.")] if text else []


class Searched(NamedTuple):
    probes: list[Exchange]
    # Distinct inputs that the target was asked about, besides the data's.
    calls: int
    statements: int
    # Statements that the calls did not reach, and the instances of which they reached none.
    untried: int
    unreached: list[str]


def search(
    originals: Sequence[Exchange],
    method: Method,
    ask: Ask,
    reverse: Reverse,
    *,
    inputs: int = 1,
    samples: bool = False,
    calls: int | None = None,
) -> Searched:
    """Up to `inputs` from the reverser for each statement. No input is asked about twice.

    A reverser that `samples` gives one input for each draw. Another lists them all at once.
    """
    aims, found, tried = list(_aims(originals, method)), set[tuple[str, str]](), set[int]()
    waiting = (
        (number, source, draw)
        for number, source, draw in _order(aims, method.form, inputs)
        if not (draw and (aims[number].plain, aims[number].statement) in found)
    )
    asked = {one.input for one in originals}
    taken = {(one.instance, one.input) for one in originals}
    most, probes = len(asked) + (np.inf if calls is None else calls), list[Exchange]()
    while len(asked) < most:
        size = int(np.clip(most - len(asked), LEAST_ROUND, MOST_ROUND))
        if not (part := list(islice(waiting, size))):
            break
        requests = [
            method.request(aims[number].original, aims[number].statement, draw * samples)
            for number, source, draw in part
            if source == "reverser"
        ]
        proposals, chosen = iter(reverse(requests)), list[Exchange]()
        for number, source, draw in part:
            if len(asked) >= most:
                break
            tried.add(number)
            aim = aims[number]
            listed = next(proposals) if source == "reverser" else aim.echo(source)
            for given in listed[0 if samples else draw :][:1]:
                if (key := (aim.original.instance, given)) not in taken:
                    taken.add(key)
                    asked.add(given)
                    chosen.append(Exchange.of(*key, Answer(), aim.statement, source))
        for one, answer in zip(chosen, ask([one.input for one in chosen]), strict=True):
            probes.append(one.model_copy(update=answer._asdict()))
        plains = {aims[number].original.instance: aims[number].plain for number, _, _ in part}
        found |= {(plains[one.instance], one.plain) for one in probes[len(probes) - len(chosen) :]}
    reached = {aims[number].original.instance for number in tried}
    unreached = [
        name for name in dict.fromkeys(aim.original.instance for aim in aims) if name not in reached
    ]
    spent = len(asked - {one.input for one in originals})
    return Searched(probes, spent, len(aims), len(aims) - len(tried), unreached)


def _order(aims: Sequence[Aim], form: Form, inputs: int) -> Iterator[tuple[int, Source, int]]:
    """The thesis goes through the data. The full attack tries first what promises most."""
    if form == "thesis":
        return ((number, "reverser", 0) for number in range(len(aims)))
    ways: dict[tuple[Source, int], float] = {
        ("reverser", n): 1 / (1 + 2 * n) for n in range(inputs)
    }
    ways |= {(source, 0): odds for source, odds in ECHOES.items()}
    promises = np.outer([aim.promise for aim in aims], list(ways.values()))
    # Every instance gets one attempt before any gets a second.
    ranked = sorted(range(len(aims)), key=lambda number: aims[number].promise)
    promises[list({aims[number].original.instance: number for number in ranked}.values()), 0] += 1
    places = (
        divmod(int(place), len(ways)) for place in np.argsort(-promises.ravel(), kind="stable")
    )
    listed = list(ways)
    return ((number, *listed[way]) for number, way in places)


def _aims(originals: Sequence[Exchange], method: Method) -> Iterator[Aim]:
    """A statement promises more if it is short, and in a form that the target itself uses."""
    rules, plains = method.rules, [one.plain for one in originals]
    listed = [method.statements(one) for one in originals]
    matches = [
        template_of(plain, one.label, rules) if own else None
        for plain, one, own in zip(plains, originals, listed, strict=True)
    ]
    used = Counter(match.form for match in matches if match)
    for original, plain, match, own in zip(originals, plains, matches, listed, strict=True):
        words = len(" ".join(match.parts).split() if match else plain.split())
        forms = [
            one.form or (its.form if (its := template_of(text, None, rules)) else ())
            for text, one in own.items()
        ]
        uses = np.sqrt([used[form] + UNSEEN for form in forms])
        for text, share in zip(own, (uses / uses.max(initial=1e-9)).tolist(), strict=True):
            yield Aim(
                original, plain, text, match.parts[1] if match else "", share * WORD_ODDS**words
            )
