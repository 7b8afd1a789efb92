"""`verify`: holds the workspace and the servers around one run of the main flow."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from explaincheck import storage
from explaincheck.errors import InputError, RunError
from explaincheck.lineage.publishing import publish_pending
from explaincheck.lineage.record import new_run_id
from explaincheck.lineage.workspace import Workspace
from explaincheck.settings.loading import Flags
from explaincheck.tasks.context import running
from explaincheck.tasks.ingest import ingest
from explaincheck.tasks.plan import Plan, make_plan
from explaincheck.tasks.progress import Progress
from explaincheck.tasks.ray_connection import asked_address
from explaincheck.tasks.results import verification_of
from explaincheck.text.columns import text_and_second
from explaincheck.verification.result import Verification

if TYPE_CHECKING:
    from explaincheck.tasks.forecast import Forecast

FULL_BELOW_BYTES = 1 << 22
# The setting that each argument of `verify` stands for.
_KEYS = {
    "data": "data.source",
    "text": "data.text",
    "labels": "data.labels",
    "group": "data.group",
    "task": "data.task",
    "pool": "data.pool",
    "testbeds": "testbed.kinds",
    "tests": "test.reuse",
    "instances": "test.instances",
    "precision": "test.precision",
    "explainers": "explain.explainers",
    "samples": "explain.samples",
    "seed": "seed",
    "seeds": "testbed.seeds",
    "curve": "explain.curve",
    "workers": "run.workers",
    "baseline": "gate.baseline",
}


def verify(
    data: str | Path | None = None,
    *,
    text: str | Sequence[str] | None = None,
    labels: Sequence[str] | None = None,
    group: str | None = None,
    task: str | None = None,
    pool: str | Path | None = None,
    testbeds: Sequence[str] | None = None,
    tests: Sequence[str | Path] | None = None,
    explainers: Sequence[str] | None = None,
    samples: int | None = None,
    instances: int | None = None,
    precision: float | None = None,
    seed: int | None = None,
    workers: int | None = None,
    baseline: str | None = None,
    seeds: Sequence[int] | None = None,
    curve: bool | None = None,
    settings: Mapping[str, Any] | None = None,
    workspace: str | Path | None = None,
    progress: Progress | None = None,
) -> Verification:
    """Train testbeds on `data`, build their tests, score explainers on them and write a report.

    Arguments, and `settings` by dotted key, override the workspace's params.yaml for this run.
    A failed gate is in the result. A failed run raises `RunError`, with any result in `.result`.
    """
    arguments = locals()
    flags = _flags({name: arguments[name] for name in _KEYS}, settings)
    return verify_with_flags(Workspace(workspace), flags, progress or Progress())


def dry_run(
    data: str | Path | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    workspace: str | Path | None = None,
    progress: Progress | None = None,
    **arguments: Any,
) -> "Forecast":
    """What `verify` would compute with the same arguments, and about how long it would take."""
    from explaincheck.tasks.forecast import forecast

    for name in arguments.keys() - _KEYS.keys():
        raise TypeError(f"dry_run() got an unexpected keyword argument {name!r}")
    flags = _flags(arguments | {"data": data}, settings)
    return forecast(Workspace(workspace), flags, progress or Progress())


def _flags(arguments: Mapping[str, Any], settings: Mapping[str, Any] | None) -> Flags:
    named = {_KEYS[name]: value for name, value in arguments.items() if value is not None}
    if "data.text" in named:
        named["data.text"], named["data.second"] = text_and_second(named["data.text"])
        if named["data.second"] is None and "data.second" in (settings or {}):
            del named["data.second"]
    values = dict(settings or {}) | named
    if values.get("test.precision") and "test.instances" in named:
        values["test.max_instances"] = values.pop("test.instances")
    return Flags.given(values)


def verify_with_flags(workspace: Workspace, flags: Flags, progress: Progress) -> Verification:
    with _explaining_disk_faults(workspace), workspace.held(progress.say):
        flags = flags.model_copy(update={"params_digest": storage.file_digest(workspace.params)})
        return _run(workspace, make_plan(workspace, flags), progress)


def _run(workspace: Workspace, plan: Plan, progress: Progress) -> Verification:
    from explaincheck.flows.server import prefect_api, quiet_console

    started = datetime.now(UTC)
    with quiet_console(), running(workspace, plan, progress) as run:

        def while_prefect_starts() -> None:
            if asked_address():
                run.cluster.open()  # a cluster that cannot be used is named before any work
            ingest(run)

        with prefect_api(workspace.private / "prefect", meanwhile=while_prefect_starts):
            from explaincheck.flows.verification import verification

            record = verification(run, new_run_id(started), started)
    result = verification_of(workspace, record)
    try:
        publish_pending(
            workspace,
            record.run_id,
            plan.settings.lineage,
            lambda r: verification_of(workspace, r),
            progress.say,
        )
    except RunError as error:
        raise RunError(
            f"{error} The results are kept, in {result.report}, and the same command sends them.",
            result,
        ) from error
    if result.problems:
        raise RunError(" ".join([*result.problems, f"The report is {result.report}."]), result)
    return result


@contextmanager
def _explaining_disk_faults(workspace: Workspace) -> Iterator[None]:
    resume = "Finished work is kept, and the same command goes on from there."
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        # Prefect, DVC and SQLite each fail in a way of their own on a full disk.
        if workspace.exists and shutil.disk_usage(workspace.root).free < FULL_BELOW_BYTES:
            raise RunError(
                f"The disk is full at {workspace.root}. Free some space. {resume}",
                getattr(error, "result", None),
            ) from error
        if not isinstance(error, OSError):
            raise
        where = f" ({error.filename})" if error.filename else ""
        raise RunError(
            f"The run could not go on: {error.strerror or error}{where}. {resume}"
        ) from error
