"""Commands that run the pipeline."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, TextIO

from typer import Argument, Exit, Option

import explaincheck
from explaincheck.cli import options
from explaincheck.cli.output import answer_stream, print_json
from explaincheck.errors import RunError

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
    samples: options.Samples = None,
    instances: Annotated[int | None, Option(help="The most texts in each test.")] = None,
    precision: Annotated[
        float | None,
        Option(metavar="P", help="Draw texts until percentages are known to within P points."),
    ] = None,
    seed: options.Seed = None,
    seeds: Annotated[
        list[int] | None,
        Option(
            "--testbed-seed", metavar="N", help="Train each testbed from this seed. Repeatable."
        ),
    ] = None,
    curve: Annotated[
        bool, Option("--curve", help="Also measure error against model calls, on exact answers.")
    ] = False,
    imitate: Annotated[
        str | None,
        Option(metavar="MODEL", help="Train on this model's predictions, not on labels."),
    ] = None,
    removal: options.AnyRemoval = None,
    language_model: options.LanguageModel = None,
    units: options.Units = None,
    parse: options.Parse = None,
    merge: options.Merge = None,
    workers: options.Workers = None,
    baseline: options.Baseline = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only say what would run, and about how long.")
    ] = False,
    workspace: options.Workspace = None,
    assignments: options.Set = None,
    json: options.Json = False,
) -> None:
    """Train testbeds, build sanity tests, score explainers on them, and write a report."""
    arguments: dict[str, Any] = given(locals(), "dry_run") | {"curve": curve or None}
    if not dry_run:
        run_and_print(explaincheck.verify, arguments, json)
        return
    from explaincheck.cli.tables import print_forecast

    with answer_stream() as out:
        (print_json if json else print_forecast)(out, explaincheck.dry_run(**arguments))


def given(flags: Mapping[str, Any], *others: str) -> dict[str, Any]:
    """A command's flags as the arguments of its function, which has the same names."""
    from explaincheck.settings.loading import parse_assignments

    kept = {k: v for k, v in flags.items() if k not in ("json", "assignments", *others)}
    return kept | {"settings": parse_assignments(flags["assignments"] or ())}


def run_and_print(function: Callable[..., Any], arguments: Mapping[str, Any], json: bool) -> None:
    from explaincheck.cli.bars import progress_bars

    with answer_stream() as out:
        try:
            with progress_bars() as progress:
                result = function(progress=progress, **arguments)
        except RunError as error:
            if error.result:
                print_result(out, error.result, json)
            raise
        print_result(out, result, json)
    if (gate := getattr(result, "gate", None)) and not gate.passed:
        raise Exit(GATE_FAILED)


def print_result(out: TextIO, result: object, json: bool) -> None:
    from explaincheck.cli.results import PRINTERS

    (print_json if json else PRINTERS[type(result)])(out, result)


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
