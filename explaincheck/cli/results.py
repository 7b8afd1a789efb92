"""The results of all jobs but `verify`, printed for people."""

from collections.abc import Callable, Sequence
from typing import Any, TextIO

from explaincheck.cli.output import print_lines, print_table
from explaincheck.cli.tables import print_ending, print_verification
from explaincheck.evaluation import metrics
from explaincheck.nle.metrics import ATTACK, TRAINING
from explaincheck.reports.attack import Attack
from explaincheck.reports.detection import Detection
from explaincheck.reports.evaluation import Evaluation
from explaincheck.reports.free_text import Training
from explaincheck.reports.numbers import interval
from explaincheck.reports.tuning import Setting, Tuning
from explaincheck.verification.result import Verification


def print_evaluation(out: TextIO, result: Evaluation) -> None:
    for test in result.tests:
        sample, results = test.sample, result.results_on(test)
        print_lines(out, f"\n{test.name}: {sample.model}, on {sample.instances} texts.")
        groups = {
            "Finding the shortcut": metrics.SHORTCUT,
            f"Faithfulness, by {metrics.CONVENTIONS[sample.convention]}": metrics.FAITHFULNESS,
            "Consistency": metrics.CONSISTENCY,
            "Plausibility, which is not faithfulness": metrics.PLAUSIBILITY,
        }
        for heading, group in groups.items():
            if shown := [m for m in group if any(m in one.metrics for one in results)]:
                print_lines(out, f"\n{heading}. Brackets are 95% intervals.")
                ways = [" (low is good)" * (m in metrics.LOWER_IS_BETTER) for m in shown]
                rows = [
                    [one.explainer, *(_cell(one.estimate(m), one.scored) for m in shown)]
                    for one in results
                ]
                titles = [group[m] + way for m, way in zip(shown, ways, strict=True)]
                print_table(out, ["Explainer", *titles], rows)
        costs = [f"{x.explainer} {x.model_calls:,} calls in {x.seconds:.0f} s" for x in results]
        print_lines(out, *[f"\nCost: {'; '.join(costs)}."] * bool(costs), "", *result.advice(test))
    print_lines(out, *result.cautions())
    print_ending(out, result)


def _cell(estimate: Any, scored: int) -> str:
    return interval(estimate, 3) + (f" n={estimate.n}" if estimate and estimate.n != scored else "")


def print_detection(out: TextIO, result: Detection) -> None:
    rows = [
        [x.removal, x.accuracy.n, interval(x.accuracy), f"{x.seconds:.0f}"] for x in result.results
    ]
    print_table(out, ["Removal", "Texts", "Detector's accuracy, %", "Seconds"], rows)
    print_lines(out, "", result.summary())
    print_ending(out, result)


def print_tuning(out: TextIO, result: Tuning) -> None:
    def table(heading: str, settings: Sequence[Setting]) -> None:
        rows = [
            [one.name, f"{one.model_calls:,.0f}", interval(one.value), interval(one.excess)]
            for one in sorted(settings, key=lambda one: one.model_calls)
        ]
        print_lines(out, f"\n{heading}")
        print_table(out, ["Setting", "Model calls", result.metric, "Worse than the best by"], rows)

    table(f"The sweep, on {result.test}:", result.settings)
    if result.confirmation:
        table("On instances that it did not see:", result.confirmation.settings)
    print_lines(out, "", *result.advice(), "", "For params.yaml:", result.params())
    print_lines(out, f"Report: {result.report}")


def print_training(out: TextIO, result: Training) -> None:
    seeds = [(model.kind, one) for model in result.models for one in model.seeds]
    rows = [
        [kind, one.seed, *(interval(one.metrics.get(m)) for m in TRAINING)] for kind, one in seeds
    ]
    print_lines(
        out, f"On {result.dataset['pairs']['test']:,} test pairs. Brackets are 95% intervals."
    )
    print_table(out, ["Model", "Seed", *TRAINING.values()], rows)
    print_lines(out, "", *(f"{one.kind}: {one.path}" for one in result.models), *result.cautions())
    print_ending(out, result)


def print_attack(out: TextIO, result: Attack) -> None:
    shown = [metric for metric in ATTACK if metric in result.metrics]
    counts = {"calls": "Calls in the search", "pairs": "Pairs", "distinct_pairs": "Distinct pairs"}
    rows = [
        [title, *(f"{getattr(x, name):,}" for x in result.forms)] for name, title in counts.items()
    ]
    rows += [[ATTACK[m], *(interval(x.metrics.get(m)) for x in result.forms)] for m in shown]
    print_table(out, ["Form", *(one.form for one in result.forms)], rows)
    print_lines(out, "", result.summary(), *result.cautions(), f"Findings: {result.findings}")
    print_ending(out, result)


PRINTERS: dict[type, Callable[[TextIO, Any], None]] = {
    Verification: print_verification,
    Evaluation: print_evaluation,
    Detection: print_detection,
    Tuning: print_tuning,
    Training: print_training,
    Attack: print_attack,
}
