"""The nightly flow: verify, compare with the pinned baseline, publish the verdict, notify."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from prefect import flow, get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.client.schemas.objects import State
from prefect.schedules import Cron
from prefect.settings import get_current_settings
from prefect.states import Cancelled, Completed, Failed
from prefect.types.entrypoint import EntrypointType

from explaincheck.errors import ExplaincheckError, InputError
from explaincheck.flows.running import run_with_flags
from explaincheck.flows.server import prefect_api
from explaincheck.lineage import record
from explaincheck.lineage.privacy import redact
from explaincheck.lineage.workspace import Workspace
from explaincheck.names import safe_name
from explaincheck.reports.gate import failures, night_markdown
from explaincheck.settings.loading import Flags, load_settings
from explaincheck.tasks import webhook
from explaincheck.tasks.history import pin
from explaincheck.tasks.plan import make_plan
from explaincheck.tasks.progress import Progress
from explaincheck.tasks.results import Result

ARTIFACT_KEY = "explaincheck-verdict"


class _Logged(Progress):
    def __init__(self) -> None:
        self._log = get_run_logger()

    def update(self, job: str, done: int, total: int) -> None:
        if done in (0, total):
            self._log.info("%s: %s", job, "done" if done else "started")

    def say(self, message: str) -> None:
        self._log.warning("%s", message)


def _tell_of_crash(flow: Any, flow_run: Any, state: State[Any]) -> None:
    """Called by the process that started the night, even if that was killed."""
    _notify("crashed", None, [redact(state.message or "Its process ended.")])


@flow(name="explaincheck-nightly", persist_result=False, on_crashed=[_tell_of_crash])
def nightly(
    workspace: str, settings: dict[str, Any] | None = None, folder: str | None = None
) -> State[Any]:
    """`settings` override params.yaml by dotted key; relative paths in them start at `folder`."""
    place = Workspace(workspace)
    with place.night() as free:
        if free:
            return _night(place, Flags(values=settings or {}, folder=folder or str(place.root)))
    # The other night may hang, and then every later one would be skipped in silence.
    reasons = ["The night before it is still running."]
    _notify("skipped", None, reasons)
    return Cancelled(message=_summary("skipped", None, reasons))


def _night(place: Workspace, flags: Flags) -> State[Any]:
    result, fault = None, None
    try:
        has_baseline = load_settings(place.params, flags).gate.baseline is not None
        if not has_baseline and (place.runs / record.PINNED).exists():
            has_baseline = True
            flags = Flags(
                values=flags.values | {"gate.baseline": record.PINNED}, folder=flags.folder
            )
        result = run_with_flags(place, flags, _Logged())
        if not has_baseline and result.status == "passed":
            pin(str(result.run_id), workspace=place.root)
    except Exception as error:  # whatever went wrong, somebody must hear of it
        result = getattr(error, "result", None) or result
        fault = redact(str(error) if isinstance(error, ExplaincheckError) else repr(error))
    return _announce(result, fault)


def _announce(result: Result | None, fault: str | None) -> State[Any]:
    reasons = [fault] if fault else failures(result.gate) if result and result.gate else []
    status = "failed" if fault or result is None else result.status
    try:
        create_markdown_artifact(night_markdown(result, fault), ARTIFACT_KEY, description=status)
    finally:
        if status != "passed":
            _notify(status, result, reasons)
    summary = _summary(status, result, reasons)
    return Completed(message=summary) if status == "passed" else Failed(message=summary)


def _summary(status: str, result: Result | None, reasons: list[str]) -> str:
    subject = f"run {result.run_id}" if result else "a night"
    return " ".join([f"explaincheck: {subject}: {status}.", *reasons[:5]])


def _notify(status: str, result: Result | None, reasons: list[str]) -> None:
    webhook.notify(
        {
            "text": _summary(status, result, reasons),
            "status": status,
            "run_id": result.run_id if result else None,
            "report": str(result.report) if result else None,
            "reasons": reasons,
        }
    )


def schedule(
    cron: str = "0 2 * * *",
    timezone: str = "UTC",
    *,
    name: str | None = None,
    webhook_url: str | None = None,
    settings: Mapping[str, Any] | None = None,
    workspace: str | Path | None = None,
    progress: Progress | None = None,
) -> None:
    """Serve the nightly flow as a Prefect deployment, until interrupted.

    A night that comes while another still runs is cancelled, so nights never overlap.
    """
    place, progress = Workspace(workspace), progress or Progress()
    timetable = _timetable(cron, timezone)
    name = name or safe_name(str(place.root))
    if not re.fullmatch(r"[\w -]+", name):
        raise InputError("--name may hold only letters, digits, spaces, - and _.")
    if webhook_url:
        os.environ[webhook.VARIABLE] = webhook_url  # nights inherit it; Prefect never stores it
    webhook.webhook_url()
    flags = Flags.given(settings or {})
    with place.held(progress.say):
        make_plan(place, flags)  # a slip in the settings shows now, not at night
    with prefect_api(place.private / "scheduler", scheduler=True):
        url = redact(str(get_current_settings().api.url))
        progress.say(f"Serving {nightly.name}/{name} at '{cron}' ({timezone}) on {url}.")
        nightly.serve(
            name,
            schedule=timetable,
            parameters={
                "workspace": str(place.root),
                "settings": flags.values,
                "folder": flags.folder,
            },
            entrypoint_type=EntrypointType.MODULE_PATH,
            print_starting_message=False,
        )


def _timetable(cron: str, timezone: str) -> Any:
    from prefect.client.schemas.schedules import CronSchedule

    try:
        ZoneInfo(timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"Unknown time zone {timezone!r}. Use one such as Europe/Paris.") from None
    try:
        CronSchedule(cron=cron, timezone=timezone)
    except ValueError:
        raise InputError(f"{cron!r} is no cron expression. '0 2 * * *' is 02:00 daily.") from None
    return Cron(cron, timezone=timezone)
