"""The jobs of the explain stage, as a worker runs them."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from explaincheck import storage
from explaincheck.errors import ExplainerError
from explaincheck.explainers.base import Explainer, State, Training
from explaincheck.explainers.contract import run_explainer, seeded_globals
from explaincheck.explainers.controls import Oracle
from explaincheck.game import Game, Removal
from explaincheck.models.testbed import Testbed
from explaincheck.seeds import derive_seed
from explaincheck.tasks.worker import Job
from explaincheck.text.passage import Passage
from explaincheck.verification.attributions import Attribution
from explaincheck.verification.curves import exact_passage
from explaincheck.verification.sanity_test import Instance

if TYPE_CHECKING:
    from explaincheck.explainers.registry import Reference


@dataclass
class _WithExplainer(Job):
    testbed: Testbed
    removal: Removal
    reference: "Reference"
    plugin_folder: Path | None
    seed: int

    def prepare(self) -> None:
        self.explainer: Explainer = self.reference.load(self.plugin_folder)
        # Imports and compiling are not the explainer's cost.
        for module in self.explainer.imports:
            importlib.import_module(module)
        Game(
            self.testbed, Passage(["."], 0 if self.testbed.card.reads_pairs else None), self.removal
        )


@dataclass
class Fitting(_WithExplainer):
    texts: Sequence[Sequence[str]]

    def run(self, item: None) -> tuple[State, int]:
        """The state, and the model calls that it took."""
        training = Training(self.testbed, self.texts, self.removal)
        seed = derive_seed(self.seed, "fit", self.reference.method)
        with seeded_globals(seed):
            state = self.explainer.fit(training, np.random.default_rng(seed))
        try:
            arrays = {str(name): np.array(value, order="C") for name, value in state.items()}
        except (AttributeError, ValueError):
            arrays = None
        if arrays is None or any(array.dtype.kind not in "biuf" for array in arrays.values()):
            raise ExplainerError("fit must return a mapping from names to arrays of numbers.")
        return arrays, training.model_calls


@dataclass
class Explaining(_WithExplainer):
    state: State
    budget: int
    # Explain only the part of each instance whose exact ground truths are known.
    exact_part: bool = False

    def prepare(self) -> None:
        super().prepare()
        self.explainer.restore(self.state)

    def run(self, item: bytes) -> bytes:
        """A line of the test, answered by a line of attributions: the driver parses neither."""
        instance = Instance.model_validate_json(item)
        passage = exact_passage(instance) if self.exact_part else instance.passage
        if passage is None:
            return storage.json_line(Attribution(id=instance.id, error="no exact answer")).encode()
        game = Game(self.testbed, passage, self.removal, instance=instance.id)
        explainer = self.explainer
        if isinstance(explainer, Oracle):
            explainer = Oracle(instance.relevant, instance.shapley)
        seed = derive_seed(self.seed, instance.id, self.reference.method)
        found = run_explainer(explainer, game, self.budget, seed)
        notes = list(found.notes)
        if explainer.specification.uses_budget and game.model_calls > 1.1 * self.budget + 2:
            notes.append("used more model calls than its budget")
        attribution = Attribution(
            id=instance.id,
            scores=None if found.scores is None else np.asarray(found.scores).tolist(),
            subset=None if found.subset is None else list(found.subset),
            subsets=None if found.subsets is None else [list(one) for one in found.subsets],
            standard_errors=None if found.errors is None else np.asarray(found.errors).tolist(),
            model_calls=game.model_calls,
            notes=notes or None,
        )
        return attribution.model_dump_json(exclude_none=True).encode() + b"\n"
