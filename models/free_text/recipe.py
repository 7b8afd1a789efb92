"""The kinds of model, and how they are sized and trained."""

from itertools import product
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

Kind = Literal[
    "bilstm-max",
    "hyp2lbl",
    "hyp2expl",
    "predexpl",
    "explpred-seq2seq",
    "explpred-att",
    "expl2lbl",
    "autoenc",
    "explpred-hf",
    "revexpl",
    "revexpl-whole",
]
Profile = Literal["small", "paper"]
LABELLER: Kind = "expl2lbl"
PRETRAINED: Kind = "explpred-hf"
# Stands between the two sentences where a model writes a whole input.
DIVIDER = "|"


class Example(NamedTuple):
    premise: str
    hypothesis: str
    label: str = ""
    explanation: str = ""

    @property
    def whole(self) -> str:
        return f"{self.premise} {DIVIDER} {self.hypothesis}"


class Shape(NamedTuple):
    """Which of an example's texts a model reads and writes, and whether it has a classifier."""

    reads: tuple[str, ...]
    writes: tuple[str, ...] = ()
    classifies: bool = False
    attends: bool = False

    @property
    def explains(self) -> bool:
        return self.writes == ("explanation",)

    @property
    def needs_explanations(self) -> bool:
        return "explanation" in (*self.reads, *self.writes)

    @property
    def needs_labeller(self) -> bool:
        """It explains first, and another model reads the label from that."""
        return self.explains and not self.classifies and len(self.reads) == 2

    @property
    def reverses(self) -> bool:
        return "explanation" in self.reads and bool(self.writes)


_PAIR, _REASON = ("premise", "hypothesis"), ("explanation",)
SHAPES: dict[Kind, Shape] = {
    "bilstm-max": Shape(_PAIR, classifies=True),
    "hyp2lbl": Shape(("hypothesis",), classifies=True),
    "hyp2expl": Shape(("hypothesis",), _REASON),
    "predexpl": Shape(_PAIR, _REASON, classifies=True),
    "explpred-seq2seq": Shape(_PAIR, _REASON),
    "explpred-att": Shape(_PAIR, _REASON, attends=True),
    "expl2lbl": Shape(_REASON, classifies=True),
    "autoenc": Shape(_PAIR, _PAIR, classifies=True),
    "explpred-hf": Shape(_PAIR, _REASON),
    "revexpl": Shape(("premise", "explanation"), ("hypothesis",), attends=True),
    "revexpl-whole": Shape(_REASON, ("whole",), attends=True),
}
CHAPTER_FIVE = list(SHAPES)[:8]


class Recipe(BaseModel):
    """The defaults are the profile `small`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    # Vectors from a Hugging Face model are reduced to this. Those of a file keep their size.
    vector_size: int = Field(default=128, ge=1)
    encoder_size: int = Field(default=128, ge=1)
    decoder_size: int = Field(default=160, ge=1)
    classifier_size: int = Field(default=256, ge=1)
    linear_classifier: bool = False
    # What the decoder is given of the features at every step. None: all of them.
    context_size: int | None = Field(default=96, ge=1)
    # Lets attention copy a word of the input, which little data does not teach otherwise.
    copies: bool = True
    # The label's weight in the loss (equation 5.1).
    alpha: float = Field(default=0.9, ge=0, le=1)
    dropout: float = Field(default=0.15, ge=0, lt=1)
    # A rarer word is written only by copying.
    least_count: int = Field(default=15, ge=1)
    sentence_tokens: int = Field(default=84, ge=1)
    explanation_tokens: int = Field(default=40, ge=1)
    optimizer: Literal["adam", "sgd"] = "adam"
    learning_rate: float = Field(default=3e-3, gt=0)
    decay: float = Field(default=0.7, gt=0, le=1)
    batch_size: int = Field(default=64, ge=1)
    epochs: int = Field(default=4, ge=1)
    validation_pairs: int = Field(default=1500, ge=1)


_PAPER = Recipe(
    vector_size=300,
    encoder_size=2048,
    decoder_size=1024,
    classifier_size=512,
    linear_classifier=True,
    context_size=None,
    copies=False,
    alpha=0.6,
    dropout=0.5,
    optimizer="sgd",
    learning_rate=0.1,
    decay=0.99,
    epochs=20,
    validation_pairs=10_000,
)
PROFILES: dict[Profile, Recipe] = {"small": Recipe(), "paper": _PAPER}
SWEEPS: dict[Profile, dict[str, list[Any]]] = {
    "small": {},
    "paper": {"alpha": [n / 10 for n in range(1, 10)], "decoder_size": [512, 1024, 2048, 4096]},
}


def grid(kind: Kind, sweep: dict[str, list[Any]]) -> list[dict[str, Any]]:
    """Each combination of those swept settings that the kind uses."""
    used = {key: values for key, values in sweep.items() if key not in unused(kind)}
    return [dict(zip(used, values, strict=True)) for values in product(*used.values())]


def unused(kind: Kind) -> set[str]:
    if kind == PRETRAINED:
        return set(Recipe.model_fields) - {"explanation_tokens", "validation_pairs"}
    shape = SHAPES[kind]
    return {
        *(() if shape.writes else ("decoder_size", "context_size", "least_count")),
        *(() if shape.classifies else ("classifier_size", "linear_classifier")),
        *(() if shape.writes and shape.classifies else ("alpha",)),
        *(() if shape.attends else ("copies",)),
    }
