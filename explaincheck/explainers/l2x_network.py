"""L2X's two networks and their training, on texts laid end to end."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from explaincheck.explainers.base import State
from explaincheck.game import Floats
from explaincheck.models.ragged import Ragged
from explaincheck.models.training.examples import shuffled_batches
from explaincheck.models.training.repeatable import repeatable
from explaincheck.models.vocabulary import Ids

BATCH, LEARNING_RATE = 64, 2e-3


class Convolution(nn.Linear):
    """Width three. The window never reaches into the next text."""

    def __init__(self, size: int) -> None:
        super().__init__(3 * size, size)

    def over(self, x: Tensor, texts: Ragged) -> Tensor:
        joined = (texts.owner[1:] == texts.owner[:-1])[:, None]
        left = functional.pad(x[:-1] * joined, (0, 0, 1, 0))
        right = functional.pad(x[1:] * joined, (0, 0, 0, 1))
        return functional.relu(self(torch.cat([left, x, right], 1)))


class Scorer(nn.Module):
    """Scores each token from its neighbours and from a summary of the whole text."""

    def __init__(self, words: int, size: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(words, size)
        nn.init.normal_(self.embed.weight, std=0.1)
        self.shared, self.nearby = Convolution(size), Convolution(size)
        self.summary, self.combine = nn.Linear(size, size), nn.Linear(size, size)
        self.output = nn.Linear(size, 1)

    @classmethod
    def restore(cls, state: State) -> "Scorer":
        with torch.random.fork_rng(devices=[]):
            scorer = cls(*state["embed.weight"].shape)
        scorer.load_state_dict({name: torch.tensor(array) for name, array in state.items()})
        return scorer.eval()

    def forward(self, texts: Ragged) -> Tensor:
        shared = self.shared.over(self.embed(texts.ids), texts)
        summary = self.summary(texts.total(shared) / texts.lengths[:, None])
        mixed = self.combine(self.nearby.over(shared, texts)) + summary.index_select(0, texts.owner)
        logits: Tensor = self.output(functional.relu(mixed))
        return logits[:, 0]

    @torch.no_grad()
    def logits(self, ids: Ids) -> Floats:
        return np.asarray(self(Ragged.of([ids])) if len(ids) else ids, float)


def relaxed_subset(logits: Tensor, texts: Ragged, k: int, temperature: float) -> Tensor:
    """For each token, the largest of k Gumbel-softmax draws over its text."""
    present = torch.arange(int(texts.lengths.max())) < texts.lengths[:, None]
    grid = logits.new_full(present.shape, -torch.inf).masked_scatter(present, logits)
    noise = -torch.log(-torch.log(torch.rand(k, *grid.shape).clamp(1e-10, 1 - 1e-7)))
    return ((grid + noise) / temperature).softmax(2).max(0).values[present]


def train_scorer(
    texts: Sequence[Ids],
    outputs: Floats,
    words: int,
    rng: np.random.Generator,
    *,
    k: int,
    size: int,
    epochs: int,
    min_epoch_steps: int,
    temperature: float,
) -> State:
    """Train the scorer so that a second network can tell `outputs` from the drawn tokens alone."""
    targets = torch.from_numpy(outputs).float()
    with repeatable(int(rng.integers(2**63))):
        scorer, embed = Scorer(words, size), nn.Embedding(words, size)
        nn.init.normal_(embed.weight, std=0.1)
        head = nn.Sequential(nn.Linear(size, size), nn.ReLU(), nn.Linear(size, outputs.shape[1]))
        parameters = nn.ModuleList([scorer, embed, head]).parameters()
        optimizer = torch.optim.Adam(parameters, LEARNING_RATE, fused=True)
        for _ in range(epochs):
            for rows in shuffled_batches(len(texts), BATCH, min_epoch_steps, rng):
                batch = Ragged.of([texts[row] for row in rows])
                drawn = relaxed_subset(scorer(batch), batch, k, temperature)
                logits = head(batch.total(embed(batch.ids) * drawn[:, None]) / k**0.5)
                optimizer.zero_grad()
                functional.cross_entropy(logits, targets[rows]).backward()
                optimizer.step()
    return {name: tensor.numpy() for name, tensor in scorer.state_dict().items()}
