"""Every explainer that can be named, with its specification."""

from typing import Any

from explaincheck.errors import InputError
from explaincheck.explainers.base import Specification
from explaincheck.explainers.registry import UNAVAILABLE, explainer_names, find_explainer
from explaincheck.storage import Record


class Listed(Record):
    name: str
    specification: Specification | None = None
    # Each option, with its default.
    options: dict[str, Any] = {}
    needs_fit: bool = False
    # Why it cannot be run, if it cannot.
    unavailable: str | None = None


def list_explainers() -> list[Listed]:
    """The built-in and the installed explainers, and those that no model here would allow."""
    listed = [_listed(name) for name in explainer_names()]
    return listed + [Listed(name=name, unavailable=why) for name, why in UNAVAILABLE.items()]


def _listed(name: str) -> Listed:
    try:
        explainer = find_explainer(name)[0].load()
    except InputError as error:
        return Listed(name=name, unavailable=str(error))
    return Listed(
        name=name,
        specification=explainer.specification,
        options=explainer.options.model_dump(mode="json"),
        needs_fit=explainer.needs_fit,
    )
