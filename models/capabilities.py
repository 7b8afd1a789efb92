"""What a model may offer beyond the little that a game needs, and what holds if it does not."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from explaincheck.errors import InputError
from explaincheck.game import Floats, Model, Removal, checked_outputs
from explaincheck.text.passage import Passage


def usual_removal(model: Model) -> Removal:
    """As a testbed was trained; deletion for a model that states none."""
    return getattr(model, "removal", "delete")


def kind_of(model: Model) -> str:
    return getattr(
        model, "kind", "differentiable" if hasattr(model, "differentiable") else "function"
    )


def class_number(model: Model, target: str | int | None) -> int | None:
    """A class is given by its name, in any letter case, or else by its number."""
    names = [str(name) for name in getattr(model, "classes", ())]
    if not isinstance(target, str):
        return target
    for spell in (str, str.lower):
        if spell(target) in (spelled := list(map(spell, names))):
            return spelled.index(spell(target))
    if not target.isdecimal():
        known = f"one of {', '.join(names)}, or " * bool(names)
        raise InputError(f"{model.name} has no class {target!r}. Give {known}a number from 0.")
    return int(target)


def visible(model: Model, passage: Passage) -> Passage:
    """As much of a text as the model can read at once."""
    return passage.cut(model.room(passage)) if hasattr(model, "room") else passage


def unknown_words(model: Model, passages: Sequence[Passage], subject: str) -> str | None:
    """A warning, if the model says that it knows few of the words."""
    return model.warning(passages, subject) if hasattr(model, "warning") else None


def answers_of(model: Model, passages: Sequence[Passage]) -> ArrayLike:
    """One number, or one row of classes, for each of several texts."""
    if hasattr(model, "answers"):
        found: ArrayLike = model.answers(passages)
        return found
    whole = (model.responder(one, "delete")(np.ones((1, len(one)), bool)) for one in passages)
    return np.concatenate(list(map(np.asarray, whole)))


def outputs_of(model: Model, passages: Sequence[Passage], instance: str | None = None) -> Floats:
    return checked_outputs(lambda: answers_of(model, passages), len(passages), model, instance)
