"""INVASE's networks and their training. The actor is built as L2X's scorer is."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from explaincheck.explainers.base import State
from explaincheck.explainers.l2x_network import BATCH, Scorer
from explaincheck.game import Floats
from explaincheck.models.ragged import Ragged
from explaincheck.models.training.examples import shuffled_batches
from explaincheck.models.training.repeatable import repeatable
from explaincheck.models.vocabulary import Ids

LEARNING_RATE, DRAWS = 5e-3, 8


class _Reader(nn.Module):
    def __init__(self, words: int, size: int, outputs: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(words, size)
        nn.init.normal_(self.embed.weight, std=0.1)
        self.head = nn.Sequential(nn.Linear(size, size), nn.ReLU(), nn.Linear(size, outputs))

    def forward(self, ids: Tensor, kept: Tensor, targets: Tensor) -> Tensor:
        """The loss of each draw, from ids (texts, tokens) and kept (texts, draws, tokens)."""
        logits = self.head(kept @ self.embed(ids) / 4)
        return -(logits.log_softmax(2) * targets[:, None]).sum(2)  # type: ignore[no-any-return]


def train_actor(
    texts: Sequence[Ids],
    outputs: Floats,
    words: int,
    rng: np.random.Generator,
    *,
    penalty: float,
    size: int,
    epochs: int,
    min_epoch_steps: int,
) -> State:
    """The actor is rewarded where the critic predicts well from its tokens.

    The paper lowers the reward's variance with a third network that reads the whole text. On long
    texts much noise remains, so several selections are drawn and judged against their mean, in
    which that network's term cancels.
    """
    targets = torch.from_numpy(outputs).float()
    with repeatable(int(rng.integers(2**63))):
        actor, critic = Scorer(words, size), _Reader(words, size, outputs.shape[1])
        parameters = nn.ModuleList([actor, critic]).parameters()
        optimizer = torch.optim.Adam(parameters, LEARNING_RATE, fused=True)
        for epoch in range(epochs):
            for rows in shuffled_batches(len(texts), BATCH, min_epoch_steps, rng):
                batch = Ragged.of([texts[row] for row in rows])
                present = torch.arange(int(batch.lengths.max())) < batch.lengths[:, None]
                ids = torch.zeros_like(present, dtype=torch.long).masked_scatter(present, batch.ids)
                logits = torch.full(present.shape, -30.0).masked_scatter(present, actor(batch))
                chances = logits.sigmoid()
                kept = (torch.rand(len(rows), DRAWS, ids.shape[1]) < chances[:, None]).float()
                losses = critic(ids, kept, targets[rows])
                log_chance = (kept @ logits[..., None])[..., 0]
                log_chance = log_chance - functional.softplus(logits).sum(1, keepdim=True)
                policy = ((losses - losses.mean(1, keepdim=True)).detach() * log_chance).mean()
                cost = penalty * (chances.sum(1) / batch.lengths).mean()
                optimizer.zero_grad()
                # A critic that knows nothing yet would teach the actor to keep nothing.
                (losses.mean() + (epoch > 0 or epochs == 1) * (policy + cost)).backward()
                optimizer.step()
    return {name: tensor.numpy() for name, tensor in actor.state_dict().items()}
