"""Commands about the user's own model and texts."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import explaincheck
from explaincheck.cli import options
from explaincheck.cli.output import answer_stream, print_json, print_lines
from explaincheck.cli.pipeline import given, run_and_print
from explaincheck.errors import InputError

Data = Annotated[
    str | None,
    Argument(help="A file, an s3:// address, demo or demo-sentences. Default: data.source."),
]
Instances = Annotated[int | None, Option(help="The most texts.")]


def evaluate(
    data: Data = None,
    model: Annotated[str | None, Option(help=options.MODEL_HELP)] = None,
    text: options.Text = None,
    group: options.Group = None,
    explainers: options.Explainers = None,
    samples: options.Samples = None,
    instances: Instances = None,
    target: options.Target = None,
    convention: Annotated[
        Literal["eraser", "ferret"] | None, Option(help="Which top tokens count. Default: eraser.")
    ] = None,
    shortcuts: Annotated[
        list[str] | None,
        Option(
            "--shortcut",
            metavar="KIND",
            help="Plant a token, context or pair in a copy. Repeatable.",
        ),
    ] = None,
    removal: options.AnyRemoval = None,
    language_model: options.LanguageModel = None,
    units: options.Units = None,
    parse: options.Parse = None,
    merge: options.Merge = None,
    seed: options.Seed = None,
    workers: options.Workers = None,
    baseline: options.Baseline = None,
    workspace: options.Workspace = None,
    assignments: options.Set = None,
    json: options.Json = False,
) -> None:
    """Compare explainers on your own model, and say which to use."""
    arguments = given(locals())
    from explaincheck.lineage.workspace import Workspace

    run_and_print(explaincheck.evaluate, arguments | {"workspace": Workspace(workspace).root}, json)


def tune(
    data: Data = None,
    explainer: Annotated[str, Option(metavar="NAME", help="The explainer to tune.")] = "lime",
    model: Annotated[str | None, Option(help="Tune on your own model, not on a testbed.")] = None,
    testbed: Annotated[
        str | None, Option(metavar="KIND", help="Default: the first of testbed.kinds.")
    ] = None,
    text: options.Text = None,
    labels: options.Labels = None,
    vary: Annotated[
        list[str] | None,
        Option(metavar="KEY=A,B", help="samples, removal, units or an option. Repeatable."),
    ] = None,
    metric: Annotated[
        str | None, Option(help="Default: pct_misrank; with --model, faithfulness.")
    ] = None,
    margin: Annotated[
        float | None,
        Option(help="How much worse than the best will do. Default: 5 points, or 0.02."),
    ] = None,
    instances: Annotated[int, Option(help="For the sweep, and as many again to confirm.")] = 100,
    seed: options.Seed = None,
    workers: options.Workers = None,
    workspace: options.Workspace = None,
    assignments: options.Set = None,
    json: options.Json = False,
) -> None:
    """Find an explainer's cheapest settings that are about as good as its best."""
    arguments = given(locals())
    from explaincheck.yaml_text import parse_yaml

    arguments["vary"] = {}
    for item in vary or ():
        key, _, values = item.partition("=")
        if not (key and values):
            raise InputError(f"--vary takes KEY=A,B, as in samples=500,2000, not {item!r}.")
        listed = parse_yaml(f"[{values}]", f"The value of --vary {key}")
        arguments["vary"][key] = [None if value == "all" else value for value in listed]
    run_and_print(explaincheck.tune, arguments, json)


def detect(
    data: Data = None,
    text: options.Text = None,
    group: options.Group = None,
    removals: Annotated[
        list[str] | None, Option("--removal", metavar="NAME", help="Default: all. Repeatable.")
    ] = None,
    instances: Instances = None,
    language_model: options.LanguageModel = None,
    seed: options.Seed = None,
    workers: options.Workers = None,
    workspace: options.Workspace = None,
    assignments: options.Set = None,
    json: options.Json = False,
) -> None:
    """Measure how well a classifier tells real texts from each removal's perturbations."""
    run_and_print(explaincheck.detect, given(locals()), json)


def finetune(
    data: Annotated[str, Argument(help="Labelled texts, such as reviews.csv or snli:FOLDER.")],
    model: Annotated[str, Option(help="The pretrained model, as hf:NAME_OR_FOLDER.")],
    output: Annotated[Path, Option(metavar="DIR", help="A new folder for the classifier.")],
    text: options.Text = None,
    label: Annotated[str | None, Option(metavar="COL", help="The label column.")] = None,
    epochs: Annotated[int | None, Option(help="Default: 3.")] = None,
    learning_rate: Annotated[float | None, Option(help="Default: 5e-5.")] = None,
    batch_size: Annotated[int | None, Option(help="Default: 32.")] = None,
    limit: Annotated[int | None, Option(min=1, help="The most texts from each split.")] = None,
    seed: Annotated[int, Option(help="Decides every random choice.")] = 0,
    device: Annotated[Literal["cpu", "cuda"], Option(help="Where to train.")] = "cpu",
    json: options.Json = False,
) -> None:
    """Fine-tune a Hugging Face model into a classifier that --model can name."""
    arguments = {name: value for name, value in locals().items() if name != "json"}
    from explaincheck.cli.bars import progress_bars
    from explaincheck.reports.numbers import interval

    with answer_stream() as out:
        with progress_bars() as bars:
            found = explaincheck.finetune(progress=partial(bars.update, "Fine-tuning"), **arguments)
        if json:
            print_json(out, found)
            return
        for split, accuracy in found.accuracy.items():
            print_lines(out, f"Accuracy on {accuracy.n:,} {split} texts: {interval(accuracy)}%.")
        print_lines(out, f"Trained on {found.training_texts:,} texts. Use --model {found.model}")
