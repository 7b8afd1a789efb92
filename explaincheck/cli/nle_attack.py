"""Commands about the search for contradictions."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

import explaincheck
from explaincheck.cli import options
from explaincheck.cli.output import answer_stream, print_json, print_lines
from explaincheck.cli.pipeline import GATE_FAILED, given, run_and_print

SHOWN = 10
Run = Annotated[str, Argument(help="An attack's run id, a unique part of it, or latest.")]


def attack(
    data: Annotated[
        str | None, Argument(help="Pairs, or single texts. They need no labels.")
    ] = None,
    model: Annotated[str | None, Option(help=options.SPEAKER_HELP)] = None,
    reverser: Annotated[
        str | None,
        Option(metavar="MODEL", help="A revexpl's folder or file.py:function. Default: train one."),
    ] = None,
    training: Annotated[
        str | None,
        Option("--train", metavar="FILE", help="Explanations to train it on. Default: DATA's."),
    ] = None,
    vectors: options.Vectors = None,
    forms: Annotated[
        list[str] | None,
        Option(
            "--form", metavar="NAME", help="full, the default, or thesis. Both: at equal calls."
        ),
    ] = None,
    context: Annotated[
        Literal["premise", "none"] | None, Option(help="What stays fixed. Default: premise.")
    ] = None,
    rules: options.Rules = None,
    instances: Annotated[int | None, Option(help="The most pairs, from the first.")] = None,
    inputs: Annotated[int | None, Option(help="The most for one statement. Default: 3.")] = None,
    calls: Annotated[int | None, Option(help="The most inputs that the target gets.")] = None,
    insertions: Annotated[
        int | None, Option(help="Words to try in each hypothesis. Default: 2.")
    ] = None,
    judge: Annotated[
        str | None, Option(metavar="MODEL", help="An NLI model, for inexact contradictions.")
    ] = None,
    seed: options.Seed = None,
    workers: options.Workers = None,
    baseline: options.Baseline = None,
    workspace: options.Workspace = None,
    assignments: options.Set = None,
    json: options.Json = False,
) -> None:
    """Search for inputs on which a model contradicts its own explanations."""
    run_and_print(explaincheck.attack, given(locals()), json)


def replay(
    run: Run = "latest",
    findings: Annotated[
        list[str] | None, Option("--finding", metavar="ID", help="Default: all. Repeatable.")
    ] = None,
    model: Annotated[
        str | None, Option(help="Ask this one instead, such as a mended model.")
    ] = None,
    workspace: options.Workspace = None,
    json: options.Json = False,
) -> None:
    """Ask the target again about an attack's findings. Exits 1 if it answers otherwise."""
    with answer_stream() as out:
        found = explaincheck.replay_findings(run, findings, model=model, workspace=workspace)
        if json:
            print_json(out, found)
        else:
            for one in sorted(found.replayed, key=lambda one: one.same)[:SHOWN]:
                print_lines(out, f"{one.finding.id}: {'the same' if one.same else 'DIFFERENT'}")
                for side in (one.original, one.reverse):
                    said = side.error or ": ".join(filter(None, (side.label, side.explanation)))
                    print_lines(out, f"  {side.premise} | {side.hypothesis}", f"    {said}")
            same = sum(one.same for one in found.replayed)
            print_lines(out, f"{same:,} of {len(found.replayed):,} findings are the same again.")
    if not found.passed:
        raise Exit(GATE_FAILED)


def realism(
    run: Run = "latest",
    sheet: Annotated[
        Path | None, Option(metavar="CSV", help="Write a sheet for people to grade.")
    ] = None,
    grades: Annotated[Path | None, Option(metavar="FILE", help="Read that sheet back.")] = None,
    workspace: options.Workspace = None,
    json: options.Json = False,
) -> None:
    """Let people judge whether the inputs that an attack found are realistic."""
    from explaincheck.reports.numbers import interval

    with answer_stream() as out:
        found = explaincheck.score_realism(run, sheet=sheet, grades=grades, workspace=workspace)
        if json:
            print_json(out, found or {"sheet": str(sheet and sheet.absolute())})
        elif found:
            share, pairs = interval(found.pct_realistic), interval(found.realistic_pairs)
            print_lines(out, f"{share}% are realistic, which makes {pairs} distinct pairs.")
        else:
            print_lines(
                out, f"In {sheet}, give 1 to a realistic pair and 0 to others. Then use --grades."
            )
