"""Commands about explanations in free text."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import explaincheck
from explaincheck.cli import nle_attack, nle_models, options
from explaincheck.cli.output import answer_stream, print_json, print_lines, print_table

SHOWN_FAULTS = 10
Data = Annotated[str, Argument(help="Pairs with labels: e-SNLI, SNLI, MultiNLI, SICK or your own.")]
Rules = options.Rules

app = Typer(
    help="Train, score and attack models that explain in free text.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@app.command()
def check(
    data: Data,
    predictions: Annotated[
        Path | None, Option(metavar="FILE", help="Check a model's explanations, not the data's.")
    ] = None,
    rules: Rules = None,
    json: options.Json = False,
) -> None:
    """Find explanations that are too short, off the topic or uninformative."""
    from explaincheck.reports.numbers import interval

    with answer_stream() as out:
        found = explaincheck.check_explanations(data, predictions=predictions, rules=rules)
        if json:
            print_json(out, found)
            return
        print_lines(
            out,
            f"{len(found.faults):,} of {found.explanations:,} explanations break a rule: "
            f"{interval(found.pct_failing)}%. {found.with_highlights:,} have highlights.",
            *(f"Skipped {count:,} pairs: {why}." for why, count in found.skipped.items()),
            *(f"  {count:,}: {rule}" for rule, count in found.broken.items()),
        )
        if rows := [[x.id, x.explanation, "; ".join(x.rules)] for x in found.faults[:SHOWN_FAULTS]]:
            print_lines(out, "\nThe first of them; --json lists all.")
            print_table(out, ["Pair", "Explanation", "Fault"], rows)


@app.command()
def evaluate(
    data: Data,
    predictions: Annotated[
        Path, Option(metavar="FILE", help="JSON Lines: id, label, explanation.")
    ],
    sheet: Annotated[
        Path | None, Option(metavar="CSV", help="Write a sheet for people to grade.")
    ] = None,
    grades: Annotated[Path | None, Option(metavar="FILE", help="Read that sheet back.")] = None,
    json: options.Json = False,
) -> None:
    """Score a model's labels and explanations."""
    from explaincheck.reports.numbers import interval

    with answer_stream() as out:
        found = explaincheck.score_explanations(data, predictions, sheet=sheet, grades=grades)
        if json:
            print_json(out, found)
            return
        figures = {
            "Accuracy": found.accuracy,
            "Perplexity": found.perplexity,
            "BLEU": found.bleu_intervals.get("bleu"),
            "BLEU of the data's third explanation": found.bleu_intervals.get("reference_bleu"),
            "Expl@100": found.expl_at_100,
        }
        rows = [[title, interval(one), f"{one.n:,}"] for title, one in figures.items() if one]
        print_table(out, ["Measure", "Value and 95% interval", "Pairs"], rows)
        print_lines(
            out,
            *[f"{found.unscored:,} pairs have no prediction."] * bool(found.unscored),
            *[f"{found.ignored:,} predictions have no pair."] * bool(found.ignored),
            *(f"Skipped {count:,} pairs: {why}." for why, count in found.skipped.items()),
            *[f"Grade each row of {sheet} from 0 to 1, and give it to --grades."] * bool(sheet),
        )


@app.command()
def contradict(
    text: Annotated[str, Argument(help="An explanation.")],
    label: Annotated[str | None, Option(help="The label that it argues for.")] = None,
    rules: Rules = None,
    extended: Annotated[
        bool, Option("--extended", help="Also add a negation, and use antonyms.")
    ] = False,
    json: options.Json = False,
) -> None:
    """List the statements that contradict an explanation."""
    with answer_stream() as out:
        found = explaincheck.contradict(text, label=label, rules=rules, extended=extended)
        if json:
            print_json(out, found)
        else:
            print_lines(out, *found.candidates or ["No negation and no template applies."])


for command in (
    nle_models.train,
    nle_models.generate,
    nle_models.transfer,
    nle_attack.attack,
    nle_attack.replay,
    nle_attack.realism,
):
    app.command()(command)
