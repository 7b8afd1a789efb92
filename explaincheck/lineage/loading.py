"""From a model's name to a plain model."""

from pathlib import Path

from explaincheck.bundle import Bundle, is_file_reference
from explaincheck.errors import InputError
from explaincheck.game import Model
from explaincheck.lineage import registry
from explaincheck.lineage.workspace import Workspace
from explaincheck.models import examples
from explaincheck.models.function import FunctionModel
from explaincheck.models.testbed import CARD, Testbed
from explaincheck.verification.sanity_test import TESTBED


def load_model(
    model: str | Path, *, engine: bool = True, workspace: str | Path | None = None
) -> Model:
    """A testbed's or a test's folder, the MLflow URI of a testbed, or file.py:function."""
    name = str(model)
    if name.startswith(registry.SCHEMES):
        return registry.fetch_testbed(Workspace(workspace), name, engine=engine)
    if name.startswith(examples.PREFIX):
        return examples.example_model(name)
    if is_file_reference(name):
        file, attribute = name.rsplit(":", 1)
        path = Path(file).expanduser().absolute()
        return FunctionModel(Bundle.collect(path).load(attribute, path.parent), name)
    for folder in (Path(name).expanduser(), Path(name).expanduser() / TESTBED):
        if (folder / CARD).exists():
            return Testbed.load(folder, engine=engine)
    raise InputError(
        f"{name} is no model. Name a folder that holds {CARD}, a test's folder, an MLflow URI "
        "such as models:/NAME/1, file.py:function, or an example such as example:movie."
    )
