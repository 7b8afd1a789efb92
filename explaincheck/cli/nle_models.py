"""Commands about models that explain in free text."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import explaincheck
from explaincheck.cli import options
from explaincheck.cli.output import answer_stream, print_json, print_lines, print_table
from explaincheck.cli.pipeline import given, run_and_print

Instances = Annotated[int | None, Option(min=1, help="The most test pairs, from the first.")]


def train(
    data: Annotated[str | None, Argument(help="Pairs with labels and explanations.")] = None,
    models: Annotated[
        list[str] | None,
        Option(
            "--model",
            metavar="KIND",
            help="Such as explpred-att. Default: the thesis's eight. Repeatable.",
        ),
    ] = None,
    validation: Annotated[str | None, Option(metavar="FILE", help="Default: held out.")] = None,
    test: Annotated[str | None, Option(metavar="FILE", help="Default: held out.")] = None,
    instances: Instances = None,
    profile: Annotated[Literal["small", "paper"] | None, Option(help="Default: small.")] = None,
    vectors: options.Vectors = None,
    seeds: Annotated[
        list[int] | None,
        Option("--model-seed", metavar="N", help="Train from this seed. Repeatable."),
    ] = None,
    seed: options.Seed = None,
    workers: options.Workers = None,
    baseline: options.Baseline = None,
    workspace: options.Workspace = None,
    assignments: options.Set = None,
    json: options.Json = False,
) -> None:
    """Train models that explain, choose their settings, and score them."""
    run_and_print(explaincheck.train_explaining, given(locals()), json)


def generate(
    data: Annotated[str, Argument(help="Pairs. They need no labels.")],
    model: Annotated[str, Option(help=options.SPEAKER_HELP)],
    output: Annotated[Path, Option(metavar="FILE", help="A new file for nle evaluate.")],
    instances: Instances = None,
    assignments: options.Set = None,
    json: options.Json = False,
) -> None:
    """Write a model's label and explanation for each pair."""
    arguments = given(locals())
    from explaincheck.cli.bars import progress_bars

    with answer_stream() as out:
        with progress_bars() as bars:
            found = explaincheck.generate_explanations(
                progress=partial(bars.update, "Writing"), **arguments
            )
        if json:
            print_json(out, found)
            return
        print_lines(
            out,
            *(f"Skipped {count:,} pairs: {why}." for why, count in found.skipped.items()),
            f"Wrote {found.written:,} predictions to {found.predictions}.",
        )


def transfer(
    data: Annotated[
        str, Argument(help="A folder with SentEval's files, or demo-sentences for MR.")
    ],
    models: Annotated[
        list[Path],
        Option(
            "--model", metavar="DIR", help="From nle train. The first is the baseline. Repeatable."
        ),
    ],
    seed: Annotated[int, Option(min=0, help="Decides the folds.")] = 0,
    json: options.Json = False,
) -> None:
    """Score frozen encoders on SentEval's tasks."""
    from explaincheck.cli.bars import progress_bars

    with answer_stream() as out:
        with progress_bars() as bars:
            found = explaincheck.transfer(
                data, models, seed=seed, progress=partial(bars.update, "Fitting")
            )
        if json:
            print_json(out, found)
            return
        rows = [
            [
                f"{one.task} {one.metric}",
                one.model,
                f"{one.texts:,}",
                len(one.values),
                f"{one.mean:.4g}" + ("" if one.deviation is None else f" ({one.deviation:.2g})"),
                "n/a" if one.p is None else f"{one.p:.2g}",
            ]
            for one in found.results
        ]
        print_table(out, ["Task", "Model", "Texts", "Seeds", "Mean (deviation)", "Welch's p"], rows)
