"""The resolve stage: writes down what each other stage will really use."""

import json

from explaincheck import storage
from explaincheck.errors import InputError
from explaincheck.lineage.layout import FOLDERS
from explaincheck.lineage.workspace import Workspace
from explaincheck.settings.loading import Flags
from explaincheck.tasks.plan import Plan

FLAGS = "flags.json"


def resolve(workspace: Workspace, plan: Plan) -> None:
    storage.write_json(workspace.pipeline / FLAGS, plan.flags)
    with storage.new_folder(workspace.pipeline / "settings") as folder:
        for stage in FOLDERS:
            storage.write_json(folder / f"{stage}.json", plan.resolved(stage))


def last_flags(workspace: Workspace) -> Flags:
    """The flags of the last run, as long as the params.yaml that they overrode is unchanged."""
    path, digest = workspace.pipeline / FLAGS, storage.file_digest(workspace.params)
    flags = storage.read_json(path, Flags) if path.exists() else None
    return flags if flags and flags.params_digest == digest else Flags(params_digest=digest)


def check_resolved(workspace: Workspace, plan: Plan, stage: str) -> None:
    """DVC cannot see outside files or code change, and dvc.lock must not claim the old ones."""
    path = workspace.pipeline / "settings" / f"{stage}.json"
    if not path.exists() or json.loads(path.read_bytes()) != plan.resolved(stage):
        raise InputError(
            f"The data, code or libraries of the {stage} stage have changed since {path} was "
            "written. Run `dvc repro -f`, or `explaincheck verify`."
        )
