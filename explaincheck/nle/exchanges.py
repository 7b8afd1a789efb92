"""What a target was asked, and what it said."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from explaincheck.nle.contradictions import plain_form
from explaincheck.storage import Record

# Where the attack got a hypothesis.
Source = Literal["reverser", "statement", "key part"]


class Input(NamedTuple):
    premise: str
    hypothesis: str


class Answer(NamedTuple):
    label: str | None = None
    explanation: str | None = None
    error: str | None = None
    # The whole reply of a prompted model, before a label is looked for in it.
    reply: str | None = None


class Request(NamedTuple):
    """For a reverser. Draws after 0 ask for other inputs than its likeliest."""

    context: str
    statement: str
    draw: int = 0
    # Whether the premise may change too.
    free: bool = False


Ask = Callable[[Sequence[Input]], list[Answer]]
Reverse = Callable[[Sequence[Request]], list[list[Input]]]


class Exchange(Record):
    # The data's pair that it is, or that it was made from.
    instance: str
    premise: str
    hypothesis: str
    label: str | None = None
    explanation: str | None = None
    error: str | None = None
    reply: str | None = None
    # What it was meant to draw out: a statement, or a mention of the word that was inserted.
    aim: str | None = None
    source: Source | None = None

    @classmethod
    def of(
        cls,
        instance: str,
        given: Input,
        answer: Answer,
        aim: str | None = None,
        source: Source | None = None,
    ) -> "Exchange":
        return cls(instance=instance, aim=aim, source=source, **given._asdict(), **answer._asdict())

    @property
    def input(self) -> Input:
        return Input(self.premise, self.hypothesis)

    @property
    def plain(self) -> str:
        """Empty if the target only repeats its input, without a label: that claims nothing."""
        plain = plain_form(self.explanation or "")
        return "" if self.label is None and plain == plain_form(self.hypothesis) else plain
