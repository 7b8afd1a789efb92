"""The score stage: all of one test's attributions become a sheet of scores."""

from collections.abc import Sequence
from pathlib import Path

from explaincheck import storage
from explaincheck.lineage.store import Made, wanted
from explaincheck.tasks.context import RunContext
from explaincheck.tasks.entries import ATTRIBUTIONS, Entry, ReadyTest, entries_on
from explaincheck.tasks.plan import made_by
from explaincheck.verification.sheet import SHEET, Entrant, Sheet, make_sheet


def score(run: RunContext, test: ReadyTest, made: Sequence[Made]) -> Made:
    entries = sorted(entries_on(test, made), key=lambda pair: pair[0].name)
    inputs = [test.made, *(one for _, one in entries)]
    recipe = {"inputs": sorted(one.artifact.content for one in inputs), **made_by("score")}

    def build(folder: Path) -> None:
        storage.write_json(folder / SHEET, sheet_of(test, entries))

    return run.store.obtain(wanted("scores", f"scores/{test.name}", recipe, *inputs), build)


def sheet_of(test: ReadyTest, entries: Sequence[tuple[Entry, Made]]) -> Sheet:
    entrants = {
        entry.name: Entrant(
            one.folder / ATTRIBUTIONS,
            entry.reference.specification.aims_at_shapley,
            compared=entry.name != "oracle" and not entry.recorded,
        )
        for entry, one in sorted(entries, key=lambda pair: pair[0].name)
        if not entry.refusal
    }
    return make_sheet(test.test, entrants)
