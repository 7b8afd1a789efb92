"""The plots of error against model calls on one test."""

from collections.abc import Iterator
from dataclasses import dataclass

from explaincheck.reports.line_plots import STYLES, Style, cost_plot
from explaincheck.verification.metrics import TITLES
from explaincheck.verification.result import ExplainerResult, TestResult


@dataclass(frozen=True)
class CurvePlot:
    svg: str
    legend: list[tuple[Style, str]]


def curve_plots(test: TestResult, anchor: str) -> list[CurvePlot]:
    """Only explainers that are answerable for a distance are drawn; the table has them all."""
    return [
        CurvePlot(
            cost_plot(
                [
                    (style, [(p.model_calls, e) for p in one.curve if (e := getattr(p, metric))])
                    for style, one in zip(STYLES, results, strict=False)
                ],
                TITLES[metric],
                f"{anchor}-cost-{number}",
            ),
            [(style, one.explainer) for style, one in zip(STYLES, results, strict=False)],
        )
        for number, (metric, results) in enumerate(_groups(test))
    ]


def _groups(test: TestResult) -> Iterator[tuple[str, list[ExplainerResult]]]:
    for metric in ("shapley_distance", "subset_distance"):
        results = [
            one
            for one in test.results
            if any(getattr(point, metric) for point in one.curve)
            and (one.specification.aims_at_shapley or metric == "subset_distance")
        ]
        for start in range(0, len(results), len(STYLES)):
            yield metric, results[start : start + len(STYLES)]
