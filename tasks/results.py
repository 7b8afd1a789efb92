"""Reads a run's artifacts into its result."""

from collections.abc import Sequence

from explaincheck import storage
from explaincheck.errors import InputError
from explaincheck.explainers.controls import CONTROLS
from explaincheck.lineage.record import REPORT, RunRecord
from explaincheck.lineage.store import Made, Store
from explaincheck.lineage.workspace import Workspace
from explaincheck.models.testbed import CARD, Card
from explaincheck.tasks.entries import ATTRIBUTIONS, ReadyTest, entries_on, ready_tests
from explaincheck.tasks.ingest import describe
from explaincheck.verification.agreement import agreement_of
from explaincheck.verification.result import (
    ExplainerResult,
    TestbedResult,
    TestResult,
    Verification,
)
from explaincheck.verification.sanity_test import TESTBED
from explaincheck.verification.sheet import SHEET, Sheet


def artifacts_of(workspace: Workspace, record: RunRecord, *, check: bool = True) -> list[Made]:
    store = Store(workspace.store)
    for artifact in record.artifacts:
        if not (store.holds(artifact) if check else store.folder(artifact).is_dir()):
            raise InputError(
                f"{store.folder(artifact)}, the {artifact.place} of run {record.run_id}, is "
                f"missing or damaged. Bring it back with `explaincheck restore {record.run_id}`."
            )
    return [Made(a, store.folder(a), record.costs[a.place]) for a in record.artifacts]


def verification_of(workspace: Workspace, record: RunRecord) -> Verification:
    made = artifacts_of(workspace, record, check=False)
    dataset = next((one for one in made if one.artifact.place == "datasets/data"), None)
    tests = test_results(made)
    return Verification(
        run_id=record.run_id,
        status=record.status,
        problems=record.problems,
        report=workspace.runs / record.run_id / REPORT,
        seconds=record.seconds,
        dataset=describe(dataset).model_dump(mode="json") if dataset else None,
        tests=tests,
        agreement=agreement_of(tests),
        gate=record.gate,
        computed=[one.artifact.place for one in made if one.cost.computed],
    )


def test_results(made: Sequence[Made]) -> list[TestResult]:
    return [_test_result(test, made) for test in ready_tests(made)]


def read_sheet(test: ReadyTest, made: Sequence[Made]) -> Sheet:
    scores = next(one for one in made if one.artifact.place == f"scores/{test.name}")
    return storage.read_json(scores.folder / SHEET, Sheet)


def _test_result(test: ReadyTest, made: Sequence[Made]) -> TestResult:
    sheet, entries = read_sheet(test, made), entries_on(test, made)
    costs = {one.artifact.place: one.cost for one in made}
    card = storage.read_json(test.made.folder / TESTBED / CARD, Card)
    results = []
    for entry, one in entries:
        if entry.refusal:
            continue
        fit, specification = costs.get(f"{one.artifact.place}.fit"), entry.reference.specification
        results.append(
            ExplainerResult(
                **dict(sheet.scores[entry.name]),
                explainer=entry.name,
                attributions=one.folder / ATTRIBUTIONS,
                specification=specification,
                samples=entry.samples if specification.uses_budget else None,
                seconds=one.cost.seconds,
                fit_seconds=fit.seconds if fit else 0.0,
                fit_model_calls=entry.fit_model_calls,
                computed=one.cost.computed,
                control=entry.name in CONTROLS,
                recorded=entry.recorded,
                worst=sheet.worst[entry.name],
                free_pass=entry.free_pass,
                curve=sheet.curves.get(entry.name, []),
            )
        )
    return TestResult(
        name=test.name,
        label=test.manifest.label,
        path=test.test.path,
        folder=test.made.folder,
        digest=test.made.artifact.content,
        instances=test.manifest.instances,
        pinned=test.pinned,
        manifest=test.manifest,
        testbed=TestbedResult(
            **dict(card.quality),
            kind=card.kind,
            path=test.made.folder / TESTBED,
            seed=card.seed,
            classes=card.classes,
        ),
        results=results,
        comparisons=sheet.comparisons,
        refused={entry.name: entry.refusal for entry, _ in entries if entry.refusal},
    )
