"""The end of a run: DVC's lock, the gate, the report and the record."""

from collections.abc import Sequence
from datetime import UTC, datetime

from explaincheck import machine, storage
from explaincheck.lineage import outputs, record, versioning
from explaincheck.lineage.layout import FOLDERS
from explaincheck.lineage.record import RunRecord, Status
from explaincheck.lineage.store import Made
from explaincheck.reports.verify import Provenance, render_report
from explaincheck.source_code import package_digest
from explaincheck.tasks.context import RunContext
from explaincheck.tasks.explain import allowed_failures
from explaincheck.tasks.gate import run_gate
from explaincheck.tasks.history import trend
from explaincheck.tasks.resolve import resolve
from explaincheck.tasks.results import artifacts_of, test_results, verification_of
from explaincheck.verification.gate import Verdict
from explaincheck.verification.result import TestResult


def problems_of(tests: Sequence[TestResult], error_budget: float) -> list[str]:
    """What makes a run a failure."""
    problems = []
    for test in tests:
        # The baseline's form of an explainer is only a yardstick, and cannot be mended.
        for result in (one for one in test.results if not one.recorded):
            if result.unscored > allowed_failures(error_budget, test.instances):
                reasons = [r for r in result.unscored_reasons if not r.startswith("not attempted")]
                problems.append(
                    f"{result.explainer} has no result for {result.unscored} of {test.instances} "
                    f"instances of {test.name}, which is past run.error_budget: "
                    f"{reasons[0].rstrip('.')}."
                )
            if result.explainer == "oracle" and result.pct_misrank and result.pct_misrank.value:
                problems.append(f"The oracle errs on {test.name}, so that test is at fault.")
    return problems


def finish(run: RunContext, made: Sequence[Made], run_id: str, started: datetime) -> RunRecord:
    workspace, settings = run.workspace, run.settings
    resolve(workspace, run.plan)
    for stage in FOLDERS:
        outputs.write_stage(workspace, stage, made)
    lock = versioning.commit(workspace)
    problems = problems_of(test_results(made), settings.run.error_budget)
    gate = _gate(run, made, run_id)
    status: Status = (
        "failed" if problems else "gate failed" if gate and not gate.passed else "passed"
    )
    draft = RunRecord(
        run_id=run_id,
        status=status,
        problems=problems,
        started=started,
        seconds=(datetime.now(UTC) - started).total_seconds(),
        settings=settings.model_dump(mode="json"),
        flags=run.plan.flags.values,
        artifacts=[one.artifact for one in made],
        costs={one.artifact.place: one.cost for one in made},
        gate=gate,
        code=package_digest(),
        packages=machine.installed_packages(),
        machine=machine.this_machine(),
        dvc=versioning.outputs(lock),
        files={},
    )
    result = verification_of(workspace, draft)
    provenance = Provenance.model_validate(draft.model_dump())
    report = render_report(result, provenance, trend(workspace, result))
    with storage.new_folder(workspace.runs / run_id) as folder:
        storage.write_bytes(folder / record.REPORT, report.encode())
        storage.write_bytes(folder / record.LOCK, lock)
        final = draft.model_copy(update={"files": storage.file_digests(folder)})
        storage.write_json(folder / record.RECORD, final)
    return final


def _gate(run: RunContext, made: Sequence[Made], run_id: str) -> Verdict | None:
    baseline = run.plan.baseline
    if baseline is None and not run.settings.gate.ceilings:
        return None
    earlier = (baseline.run_id, artifacts_of(run.workspace, baseline)) if baseline else None
    return run_gate(run.settings.gate, (run_id, made), earlier)
