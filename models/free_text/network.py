"""One encoder, one decoder and a classifier, from which every kind is composed."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from explaincheck.models.free_text.recipe import Recipe, Shape
from explaincheck.models.free_text.words import END, PAD, START, UNKNOWN, Lexicon

TEMPERATURE = 0.8


class Read(NamedTuple):
    ids: Tensor
    vectors: Tensor
    states: Tensor
    pooled: Tensor


class Encoder(nn.Module):
    """A BiLSTM with max-pooling. Each row is turned round alone, so padding changes nothing."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.ahead, self.back = (nn.LSTM(inputs, size, batch_first=True) for _ in range(2))

    def forward(self, ids: Tensor, vectors: Tensor) -> Read:
        real, places = ids != PAD, torch.arange(ids.shape[1], device=ids.device)
        mirror = torch.where(real, real.sum(1, keepdim=True) - 1 - places, places)
        mirror += ids.shape[1] * torch.arange(len(ids), device=ids.device)[:, None]

        def turned(values: Tensor) -> Tensor:
            return values.flatten(0, 1).index_select(0, mirror.flatten()).view(values.shape)

        states = torch.cat([self.ahead(vectors)[0], turned(self.back(turned(vectors))[0])], 2)
        return Read(ids, vectors, states, states.masked_fill(~real[..., None], -1).max(1).values)


class Head(nn.Module):
    """Attention over one text."""

    def __init__(self, states: int, vectors: int, size: int) -> None:
        super().__init__()
        self.query = nn.Linear(size, size)
        self.memory = nn.Linear(states + vectors, size)

    def remember(self, read: Read) -> Tensor:
        memory: Tensor = self.memory(torch.cat([read.states, read.vectors], 2))
        return memory

    def forward(self, states: Tensor, memory: Tensor, ids: Tensor) -> Tensor:
        scores = self.query(states) @ memory.mT / memory.shape[2] ** 0.25
        weights: Tensor = scores.masked_fill((ids == PAD)[:, None], -torch.inf).softmax(2)
        return weights


class Cue(NamedTuple):
    """What the decoder knows of each row."""

    context: Tensor
    hidden: Tensor
    cell: Tensor
    memories: list[Tensor]
    sources: list[Tensor]

    def rows(self, kept: Tensor) -> "Cue":
        memories, sources = ([one[kept] for one in part] for part in (self.memories, self.sources))
        return Cue(self.context[kept], self.hidden[kept], self.cell[kept], memories, sources)


class Decoder(nn.Module):
    """An LSTM that gets the features as its first state, and again at every step."""

    def __init__(self, features: int, vectors: int, heads: int, words: int, recipe: Recipe) -> None:
        super().__init__()
        size, context = recipe.decoder_size, recipe.context_size
        self.first = nn.Linear(features, size)
        self.context = nn.Linear(features, context) if context else nn.Identity()
        self.lstm = nn.LSTM(vectors + (context or features), size, batch_first=True)
        self.heads = nn.ModuleList(
            Head(2 * recipe.encoder_size, vectors, size) for _ in range(heads)
        )
        self.mix = nn.Linear(size * (1 + heads), size) if heads else None
        self.choice = nn.Linear(size, 1 + heads) if heads and recipe.copies else None
        self.dropout, self.words = nn.Dropout(recipe.dropout), nn.Linear(size, words)

    def cue(self, features: Tensor, reads: list[Read]) -> Cue:
        first, attended = self.first(features), list(zip(self.heads, reads, strict=False))
        memories = [head.remember(read) for head, read in attended]  # type: ignore[operator]
        sources = [read.ids for _, read in attended]
        return Cue(self.context(features), first.tanh(), first, memories, sources)

    def forward(self, vectors: Tensor, cue: Cue) -> tuple[Tensor, Tensor | None, Cue]:
        """The states from which words are chosen, and each head's weights."""
        inputs = torch.cat([vectors, cue.context[:, None].expand(-1, vectors.shape[1], -1)], 2)
        states, (hidden, cell) = self.lstm(inputs, (cue.hidden[None], cue.cell[None]))
        cue, copied = cue._replace(hidden=hidden[0], cell=cell[0]), None
        if self.mix:
            looked = zip(self.heads, cue.memories, cue.sources, strict=True)
            weights = [head(states, memory, ids) for head, memory, ids in looked]
            seen = [one @ memory for one, memory in zip(weights, cue.memories, strict=True)]
            states = self.mix(torch.cat([states, *seen], 2)).tanh()
            if self.choice:
                shares = self.choice(states).softmax(2)
                parts = [shares[..., n, None] * one for n, one in enumerate(weights, 1)]
                copied = torch.cat([shares[..., :1], *parts], 2)
        return states, copied, cue


class Network(nn.Module):
    def __init__(
        self, shape: Shape, recipe: Recipe, lexicon: Lexicon, labels: int, vectors: int
    ) -> None:
        super().__init__()
        self.shape, self.lexicon = shape, lexicon
        self.vectors = nn.Embedding(len(lexicon), vectors)
        self.encoder = Encoder(vectors, recipe.encoder_size)
        self.dropout = nn.Dropout(recipe.dropout)
        single, size = 2 * recipe.encoder_size, recipe.classifier_size
        features = single * len(shape.reads) ** 2
        if shape.classifies:
            bend = nn.Identity if recipe.linear_classifier else nn.ReLU
            layers = [nn.Linear(features, size), bend(), nn.Linear(size, size), bend()]
            self.classifier = nn.Sequential(*layers, nn.Linear(size, labels))
        if shape.writes:
            given = single if shape.writes == shape.reads else features
            heads = len(shape.reads) * shape.attends
            self.decoder = Decoder(given, vectors, heads, lexicon.writable, recipe)

    def embed(self, ids: Tensor) -> Tensor:
        vectors: Tensor = self.vectors(ids.masked_fill(ids >= len(self.lexicon), UNKNOWN))
        return vectors

    def read(self, texts: list[Tensor]) -> tuple[list[Read], Tensor]:
        reads = [self.encoder(ids, self.embed(ids)) for ids in texts]
        if len(reads) == 1:
            return reads, self.dropout(reads[0].pooled)
        u, v = (read.pooled for read in reads)
        return reads, self.dropout(torch.cat([u, v, (u - v).abs(), u * v], 1))

    def starts(self, labels: Tensor) -> Tensor:
        """PredExpl's decoder is first told the label."""
        told = self.shape.classifies and self.shape.explains
        return START + 1 + labels if told else torch.full_like(labels, START)

    def surprise(self, cue: Cue, starts: Tensor, wanted: Tensor) -> Tensor:
        """Each row's negative log-likelihood. A word that it cannot write counts as unknown."""
        before = torch.cat([starts[:, None], wanted[:, :-1]], 1)
        states, copied, _ = self.decoder(self.embed(before), cue)
        real, rare = wanted != PAD, wanted >= self.lexicon.writable
        logits = self.decoder.words(self.decoder.dropout(states[real]))
        losses = nn.functional.cross_entropy(
            logits, wanted.masked_fill(rare, UNKNOWN)[real], reduction="none"
        )
        if copied is not None:
            same = (wanted[..., None] == torch.cat(cue.sources, 1)[:, None])[real]
            written = copied[real][:, 0] * (-losses).exp() * ~(rare[real] & same.any(1))
            losses = -(written + (copied[real][:, 1:] * same).sum(1) + 1e-12).log()
        return torch.zeros_like(wanted, dtype=losses.dtype).masked_scatter(real, losses).sum(1)

    def write(self, cue: Cue, starts: Tensor, luck: Tensor) -> list[list[int]]:
        """`luck` has a number from 0 to 1 for each row and step; below 0, the likeliest word."""
        size, first = self.lexicon.writable, self.lexicon.first
        written = torch.full(luck.shape, END, device=starts.device)
        active, last = torch.arange(len(starts), device=starts.device), starts
        for step in range(luck.shape[1]):
            states, copied, cue = self.decoder(self.embed(last)[:, None], cue)
            chances, sources = self.decoder.words(states[:, 0]).softmax(1), last[:, None]
            if copied is not None:
                sources = torch.cat(cue.sources, 1)
                # A rare word's chance gathers at the first place where the input has it.
                earliest = (sources[..., None] == sources[:, None]).byte().argmax(2)
                slots = torch.where(sources < size, sources, size + earliest)
                chances = nn.functional.pad(chances * copied[:, 0, :1], (0, sources.shape[1]))
                chances.scatter_add_(1, slots, copied[:, 0, 1:])
            chances[:, :END] = chances[:, END + 1 : first] = 0
            chances[:, END] *= step > 0
            chosen = _choose(chances, luck[active, step])
            taken = sources.gather(1, (chosen - size).clamp(min=0)[:, None])[:, 0]
            written[active, step] = last = torch.where(chosen < size, chosen, taken)
            if not (going := last != END).all():
                active, last, cue = active[going], last[going], cue.rows(going)
            if not len(active):
                break
        return [row[: row.index(END)] if END in row else row for row in written.tolist()]


def _choose(chances: Tensor, luck: Tensor) -> Tensor:
    chosen = chances.argmax(1)
    if (drawn := luck >= 0).any():
        # Only among the likeliest: the long tail is where nonsense comes from.
        top = chances[drawn].topk(min(5, chances.shape[1]))
        sums = (top.values ** (1 / TEMPERATURE)).cumsum(1)
        places = (sums < luck[drawn, None] * sums[:, -1:]).sum(1, keepdim=True)
        chosen[drawn] = top.indices.gather(1, places)[:, 0]
    return chosen
