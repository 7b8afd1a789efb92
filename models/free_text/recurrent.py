"""The thesis's models, from texts to texts."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from explaincheck.game import Floats
from explaincheck.models.free_text.card import WEIGHTS, Card
from explaincheck.models.free_text.network import Network
from explaincheck.models.free_text.recipe import Example
from explaincheck.models.free_text.words import Lexicon, padded, words_of
from explaincheck.seeds import derive_rng

BATCH = 256


class Row(NamedTuple):
    reads: list[list[int]]
    writes: list[list[int]]
    label: int
    strangers: dict[str, int]

    @property
    def size(self) -> int:
        """Sorts rows so that all of their texts need little padding."""
        lengths = list(map(len, [*self.reads, *self.writes]))
        return 10**6 * (lengths[0] // 6) + 1000 * (lengths[-1] // 5) + lengths[len(lengths) > 1]


class Recurrent:
    def __init__(self, card: Card, device: str = "cpu") -> None:
        self.card, self.labels, self.device = card, list(card.labels), torch.device(device)
        self.lexicon = Lexicon(card.words, card.writable, len(self.labels))
        self.network = Network(
            card.shape, card.recipe, self.lexicon, len(self.labels), card.vector_size
        )
        self.network.to(device).eval()

    @classmethod
    def load(cls, card: Card, folder: Path, device: str) -> "Recurrent":
        with torch.random.fork_rng(devices=[]):
            model = cls(card, device)
        model.network.load_state_dict(load_file(folder / WEIGHTS))
        return model

    def save(self, folder: Path) -> None:
        save_file({k: v.cpu() for k, v in self.network.state_dict().items()}, folder / WEIGHTS)

    def _limit(self, field: str) -> int:
        recipe = self.card.recipe
        return recipe.explanation_tokens if field == "explanation" else recipe.sentence_tokens

    def rows(self, examples: Sequence[Example], *, whole: bool = True) -> list[Row]:
        """Unless `whole`, only what the model reads."""
        shape, labels = self.card.shape, {label: n for n, label in enumerate(self.labels)}

        def row(example: Example) -> Row:
            strangers: dict[str, int] = {}
            reads, writes = (
                [
                    self.lexicon.numbered(
                        words_of(getattr(example, f))[: self._limit(f)], strangers
                    )
                    for f in fields
                ]
                for fields in (shape.reads, shape.writes if whole else ())
            )
            return Row(reads, writes, labels.get(example.label, 0), strangers)

        return list(map(row, examples))

    def _grids(self, texts: Sequence[list[list[int]]]) -> list[Tensor]:
        return [padded(column, self.device) for column in zip(*texts, strict=True)]

    def _losses(self, rows: Sequence[Row]) -> tuple[Tensor, Tensor]:
        """Each row's loss for its label, and for what it should write."""
        network, shape = self.network, self.card.shape
        reads, features = network.read(self._grids([row.reads for row in rows]))
        labels = torch.tensor([row.label for row in rows], device=self.device)
        of_label = of_words = torch.zeros(len(rows), device=self.device)
        if shape.classifies:
            logits = network.classifier(features)
            of_label = torch.nn.functional.cross_entropy(logits, labels, reduction="none")
        for number, wanted in enumerate(self._grids([row.writes for row in rows])):
            given = reads[number].pooled if shape.writes == shape.reads else features
            cue = network.decoder.cue(given, reads)
            of_words = of_words + network.surprise(cue, network.starts(labels), wanted)
        return of_label, of_words

    def loss(self, rows: Sequence[Row]) -> Tensor:
        """Equation 5.1."""
        (of_label, of_words), shape = self._losses(rows), self.card.shape
        alpha = self.card.recipe.alpha if shape.classifies and shape.writes else shape.classifies
        return (alpha * of_label + (1 - alpha) * of_words).mean()

    def _batches(self, rows: Sequence[Row]) -> Iterator[tuple[list[int], list[Row]]]:
        order = sorted(range(len(rows)), key=lambda n: rows[n].size)
        for start in range(0, len(order), BATCH):
            yield (places := order[start : start + BATCH]), [rows[n] for n in places]

    @torch.no_grad()
    def surprise(self, examples: Sequence[Example]) -> list[tuple[float, int]]:
        """The negative log-likelihood of what each should write, and its number of tokens."""
        found: dict[int, tuple[float, int]] = {}
        for places, rows in self._batches(self.rows(examples)):
            sizes = [sum(map(len, row.writes)) for row in rows]
            found.update(
                zip(places, zip(self._losses(rows)[1].tolist(), sizes, strict=True), strict=True)
            )
        return [found[n] for n in range(len(examples))]

    @torch.no_grad()
    def answer(
        self, examples: Sequence[Example], draws: Sequence[int] | None = None, *, write: bool = True
    ) -> list[tuple[str | None, str | None]]:
        """A label and a text, where it has them. Draw 0 takes the likeliest word at each step."""
        network, shape = self.network, self.card.shape
        found: dict[int, tuple[str | None, str | None]] = {}
        for places, rows in self._batches(self.rows(examples, whole=False)):
            reads, features = network.read(self._grids([row.reads for row in rows]))
            chosen = torch.zeros(len(rows), dtype=torch.long, device=self.device)
            labels: list[Any] = [None] * len(rows)
            texts: list[Any] = [None] * len(rows)
            if shape.classifies:
                chosen = network.classifier(features).argmax(1)
                labels = [self.labels[number] for number in chosen.tolist()]
            if write and len(shape.writes) == 1:
                luck = np.full((len(rows), self._limit(shape.writes[0])), -1, np.float32)
                for line, place in zip(luck, places, strict=True):
                    if draws and draws[place]:
                        line[:] = derive_rng(*examples[place], draws[place]).random(len(line))
                written = network.write(
                    network.decoder.cue(features, reads),
                    network.starts(chosen),
                    torch.from_numpy(luck).to(self.device),
                )
                texts = [
                    self.lexicon.text(w, r.strangers) for w, r in zip(written, rows, strict=True)
                ]
            found.update(zip(places, zip(labels, texts, strict=True), strict=True))
        return [found[n] for n in range(len(examples))]

    @torch.no_grad()
    def embed(self, texts: Sequence[str]) -> Floats:
        limit, size = self.card.recipe.sentence_tokens, 2 * self.card.recipe.encoder_size
        numbered = [self.lexicon.numbered(words_of(text)[:limit], {}) for text in texts]
        vectors = np.empty((len(texts), size))
        for places, rows in self._batches([Row([ids], [], 0, {}) for ids in numbered]):
            vectors[places] = self.network.read(self._grids([r.reads for r in rows]))[1].cpu()
        return vectors
