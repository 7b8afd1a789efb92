"""Commands that run the pipeline."""

from typing import TYPE_CHECKING, Annotated, Any, TextIO

from typer import Argument, Exit, Option

import explaincheck
from explaincheck.cli import options
from explaincheck.cli.output import answer_stream, print_json
from explaincheck.errors import RunError

if TYPE_CHECKING:
    from explaincheck.verification.result import Verification

GATE_FAILED = 1


def verify(
    data: Annotated[
        str | None, Argument(help="A file or an s3:// address. Default: the demo reviews.")
    ] = None,
    text: options.Text = None,
    labels: options.Labels = None,
    group: options.Group = None,
    task: options.Task = None,
    pool: Annotated[
        str | None, Option(metavar="FILE", help="Unlabelled texts to build the test from too.")
    ] = None,
    testbeds: Annotated[
        list[str] | None,
        Option(
            "--testbed", metavar="KIND", help="rcnn, sealed, contextual or transformer. Repeatable."
        ),
    ] = None,
    tests: Annotated[
        list[str] | None,
        Option("--test", metavar="DIR", help="Use a finished test; train nothing. Repeatable."),
    ] = None,
    explainers: options.Explainers = None,
    samples: Annotated[int | None, Option(help="Model calls per explanation.")] = None,
    instances: Annotated[int | None, Option(help="The most texts in each test.")] = None,
    precision: Annotated[
        float | None,
        Option(metavar="P", help="Draw texts until percentages are known to within P points."),
    ] = None,
    seed: Annotated[int | None, Option(help="Decides every random choice.")] = None,
    seeds: Annotated[
        list[int] | None,
        Option(
            "--testbed-seed", metavar="N", help="Train each testbed from this seed. Repeatable."
        ),
    ] = None,
    curve: Annotated[
        bool, Option("--curve", help="Also measure error against model calls, on exact answers.")
    ] = False,
    workers: Annotated[int | None, Option(help="For a local Ray. Default: one per core.")] = None,
    baseline: Annotated[
        str | None, Option(metavar="RUN", help="Compare with this run; exit 1 on a regression.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only say what would run, and about how long.")
    ] = False,
    workspace: options.Workspace = None,
    assignments: options.Set = None,
    json: options.Json = False,
) -> None:
    """Train testbeds, build sanity tests, score explainers on them, and write a report."""
    from explaincheck.cli.bars import progress_bars
    from explaincheck.settings.loading import parse_assignments

    arguments: dict[str, Any] = {
        "text": text,
        "labels": labels,
        "group": group,
        "task": task,
        "pool": pool,
        "testbeds": testbeds,
        "tests": tests,
        "explainers": explainers,
        "samples": samples,
        "instances": instances,
        "precision": precision,
        "seed": seed,
        "seeds": seeds,
        "curve": curve or None,
        "workers": workers,
        "baseline": baseline,
        "settings": parse_assignments(assignments or ()),
        "workspace": workspace,
    }
    with answer_stream() as out:
        if dry_run:
            from explaincheck.cli.tables import print_forecast

            (print_json if json else print_forecast)(out, explaincheck.dry_run(data, **arguments))
            return
        try:
            with progress_bars() as progress:
                result = explaincheck.verify(data, progress=progress, **arguments)
        except RunError as error:
            if error.result:
                print_result(out, error.result, json)
            raise
        print_result(out, result, json)
    if result.gate and not result.gate.passed:
        raise Exit(GATE_FAILED)


def print_result(out: TextIO, result: "Verification", json: bool) -> None:
    from explaincheck.cli.tables import print_verification

    (print_json if json else print_verification)(out, result)


def schedule(
    cron: Annotated[str, Option(help="When nights start.")] = "0 2 * * *",
    timezone: Annotated[str, Option(help="Such as Europe/Paris.")] = "UTC",
    name: Annotated[str | None, Option(help="The deployment's name in Prefect.")] = None,
    webhook: Annotated[
        str | None,
        Option(metavar="URL", help="Told of a regression or failure; or EXPLAINCHECK_WEBHOOK_URL."),
    ] = None,
    workspace: options.Workspace = None,
    assignments: options.Set = None,
) -> None:
    """Run verify on a schedule, and compare each night with a pinned baseline."""
    from explaincheck.cli.bars import progress_bars
    from explaincheck.settings.loading import parse_assignments

    with progress_bars() as progress:
        explaincheck.schedule(
            cron,
            timezone,
            name=name,
            webhook_url=webhook,
            settings=parse_assignments(assignments or ()),
            workspace=workspace,
            progress=progress,
        )


def stage(name: str, workspace: options.Workspace = None) -> None:
    """Run one stage of dvc.yaml."""
    from explaincheck.cli.bars import progress_bars
    from explaincheck.tasks.single_stage import run_stage

    with progress_bars() as progress:
        run_stage(name, workspace, progress)
