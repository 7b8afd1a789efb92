"""Labels that are a model's predictions, for a testbed that imitates it."""

from dataclasses import replace

import numpy as np

from explaincheck.models.capabilities import outputs_of, visible
from explaincheck.tasks.context import RunContext
from explaincheck.tasks.portable import WithModel
from explaincheck.text.dataset import Dataset, Label
from explaincheck.text.passage import Passage

LABEL, TEXTS_PER_TASK = "imitation", 200


class _Predicting(WithModel):
    def run(self, item: list[Passage]) -> list[list[float]]:
        passages = [visible(self.model, passage) for passage in item]
        return list(outputs_of(self.model, passages).tolist())


def labelled_by_model(run: RunContext, read: Dataset) -> Dataset:
    """One number is a rating, and is rescaled unless it lies between 0 and 1 already."""
    passages = [passage.cut(run.settings.data.max_tokens) for passage in read.passages()]
    job, name = _Predicting(run.own_model), "Asking the model for labels"
    outputs = np.array(run.mapped(job, passages, TEXTS_PER_TASK, name)[0])
    if outputs.shape[1] == 1:
        low, high = min(outputs.min(), 0.0), max(outputs.max(), 1.0)
        values, scale = (outputs[:, 0] - low) / (high - low), (float(low), float(high))
        label = Label(
            name=LABEL, task="rating", values=tuple(values.tolist()), classes=(), scale=scale
        )
    else:
        model = replace(run.own_model, device="cpu").load()
        names = getattr(model, "classes", ()) or range(outputs.shape[1])
        seen, numbers = np.unique(outputs.argmax(1), return_inverse=True)
        classes = tuple(str(names[number]) for number in seen)
        label = Label(
            name=LABEL,
            task="binary" if len(classes) == 2 else "multiclass",
            values=tuple(map(float, numbers)),
            classes=classes,
            scale=None,
        )
    note = f"The labels are the predictions of {run.own_model.reference.name}."
    return replace(read, labels=(label,), notes=(*read.notes, note))
