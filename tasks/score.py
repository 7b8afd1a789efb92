"""The score stage: all of one test's attributions become a sheet of scores."""

from collections.abc import Sequence
from pathlib import Path

from explaincheck import storage
from explaincheck.explainers.controls import CONTROLS
from explaincheck.lineage.store import Made, wanted
from explaincheck.tasks.context import RunContext
from explaincheck.tasks.entries import ATTRIBUTIONS, ReadyTest, entries_on
from explaincheck.tasks.plan import made_by
from explaincheck.verification.sheet import SHEET, Entrant, Sheet, make_sheet


def score(run: RunContext, test: ReadyTest, made: Sequence[Made]) -> Made:
    entries = [*entries_on(test, made), *entries_on(test, made, "probe")]
    inputs = [test.made, *sorted((one for _, one in entries), key=lambda one: one.artifact.place)]
    recipe = {"inputs": sorted(one.artifact.content for one in inputs), **made_by("score")}
    recipe["curve"] = curve = run.settings.explain.curve

    def build(folder: Path) -> None:
        storage.write_json(folder / SHEET, sheet_of(test, made, curve=curve))

    return run.store.obtain(wanted("scores", f"scores/{test.name}", recipe, *inputs), build)


def sheet_of(test: ReadyTest, made: Sequence[Made], *, curve: bool) -> Sheet:
    probes, entrants = entries_on(test, made, "probe"), {}
    for entry, one in sorted(entries_on(test, made), key=lambda pair: pair[0].name):
        if entry.refusal:
            continue
        specification = entry.reference.specification
        points = [pair for pair in probes if pair[0].name == entry.name]
        if curve and test.manifest.proven and not (entry.recorded or entry.name in CONTROLS):
            points.append((entry, one))
        entrants[entry.name] = Entrant(
            one.folder / ATTRIBUTIONS,
            specification.aims_at_shapley,
            compared=entry.name != "oracle" and not entry.recorded,
            free_pass=entry.free_pass,
            probes={
                point.samples if specification.uses_budget else None: part.folder / ATTRIBUTIONS
                for point, part in sorted(points, key=lambda pair: pair[0].samples)
            },
        )
    return make_sheet(test.test, entrants)
