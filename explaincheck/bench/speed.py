"""`bench`: explainers on the engine beside the stock libraries, in CPU seconds on one core."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from explaincheck import storage
from explaincheck.bench.agreement import agreement
from explaincheck.bench.stock import STOCK, StockModel
from explaincheck.bench.workload import TOKENS, Workload, reference_workload
from explaincheck.errors import InputError
from explaincheck.explainers.contract import run_explainer
from explaincheck.explainers.registry import find_explainer
from explaincheck.game import Game
from explaincheck.machine import this_machine
from explaincheck.models.engine.lanes import HAS_AVX512, HAS_PAIRS
from explaincheck.models.training.repeatable import repeatable
from explaincheck.verification.sanity_test import SanityTest

# Each explainer, and the stock library that it is measured against.
MEASURED = {"lime": "lime", "shap": "shap", "lime-fast": "lime", "shap-fast": "shap"}
WARM_UP_SAMPLES = 400


class Timing(storage.Record):
    """Seconds are medians, for one instance."""

    explainer: str
    cpu_seconds: float
    stock_cpu_seconds: float
    speedup: float
    # Of the rows that the stock library asked for, those on which the engine is over 1e-5 away.
    rows: int
    rows_differing: int
    # Those of them in which a selection logit lies within rounding of the threshold.
    rows_at_threshold: int


class Benchmark(storage.Record):
    tokens: int
    size: int
    samples: int
    repeats: int
    instructions: str
    machine: dict[str, str]
    results: list[Timing]


def benchmark(
    test: str | Path | None = None,
    *,
    samples: int = 10_000,
    repeats: int = 1,
    progress: Callable[[str, int, int], None] = lambda job, done, total: None,
) -> Benchmark:
    """Time the reference workload, or the instance of an rcnn `test` that is nearest its length.

    The stock libraries run `repeats` times, and the quick explainers three times as often.
    """
    if samples < 2 or repeats < 1:
        raise InputError("bench needs at least 2 samples and 1 repeat.")
    workload = trained_workload(test) if test else reference_workload()
    testbed, tokens = workload
    stock = {name: StockModel(testbed, tokens, Game(testbed, tokens).target) for name in STOCK}
    jobs: dict[str, Callable[[int], object]] = {
        **{f"stock {name}": partial(STOCK[name], model) for name, model in stock.items()},
        **{name: partial(on_engine, name, workload) for name in MEASURED},
    }
    for job in jobs.values():
        job(WARM_UP_SAMPLES)  # imports and compiles
    # In turns, so that a slow minute of the machine touches all alike.
    order = [*MEASURED, "stock lime", *MEASURED, "stock shap", *MEASURED] * repeats
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    with repeatable(0):
        for done, name in enumerate(order):
            progress("Timing", done, len(order))
            seconds[name].append(cpu_seconds(partial(jobs[name], samples)))
        same = {n: agreement(workload, m.last_masks(), m.answered[1]) for n, m in stock.items()}
    progress("Timing", len(order), len(order))
    medians = {name: median(times) for name, times in seconds.items()}
    return Benchmark(
        tokens=len(tokens),
        size=testbed.card.recipe.size,
        samples=samples,
        repeats=repeats,
        instructions="AVX-512" if HAS_AVX512 else "AVX2" if HAS_PAIRS else "portable",
        machine=this_machine(),
        results=[
            Timing(
                explainer=name,
                cpu_seconds=medians[name],
                stock_cpu_seconds=medians[f"stock {library}"],
                speedup=medians[f"stock {library}"] / medians[name],
                rows=same[library].rows,
                rows_differing=same[library].differing,
                rows_at_threshold=same[library].at_threshold,
            )
            for name, library in MEASURED.items()
        ],
    )


def trained_workload(folder: str | Path) -> Workload:
    test = SanityTest.open(folder)
    if test.intact_manifest().kind != "rcnn":
        raise InputError(f"The stock baseline is an RCNN, and {folder} is no test on one.")
    instance = min(test, key=lambda one: abs(len(one.tokens) - TOKENS))
    return Workload(test.testbed(), instance.tokens)


def cpu_seconds(job: Callable[[], object]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


def on_engine(name: str, workload: Workload, samples: int) -> None:
    run_explainer(find_explainer(name)[0].load(), Game(*workload), samples, 0)
