import shutil
import sqlite3
from contextlib import closing, contextmanager

import pytest
from commands import run

import explaincheck
from explaincheck import storage


@contextmanager
def one_byte_changed(path):
    original = path.read_bytes()
    changed = bytearray(original)
    changed[len(changed) // 2] ^= 1
    path.chmod(0o644)
    path.write_bytes(changed)
    yield
    path.write_bytes(original)


def test_each_figure_leads_to_the_source_file(first, workspace):
    audit, _ = run("audit", "latest", "--replay", 2, "--json", "--workspace", workspace)
    assert audit["passed"] and audit["checked"]["instances replayed"] == 20
    assert all(figure["sources"] == [str(first.data)] for figure in audit["figures"])
    chain = [place.partition("/")[0] for place in audit["figures"][0]["chain"]]
    assert chain == ["attributions", "tests", "testbeds", "datasets"]
    for name in (first.data, storage.file_digest(first.data)):
        (use,) = explaincheck.runs_using(name, workspace=workspace)
        assert use.run_id == first.result["run_id"]


@pytest.mark.parametrize(
    "pattern",
    [
        "store/objects/dataset-*/training.jsonl",
        "store/objects/testbed-*/weights.safetensors",
        "store/objects/test-*/test.jsonl",
        "store/objects/fit-*/state.safetensors",
        "store/objects/attributions-*/attributions.jsonl",
        "store/objects/scores-*/*",
        "runs/*/run.json",
        "runs/*/report.html",
        "runs/*/dvc.lock",
        "runs/*/published.json",
        "pipeline/tests/*/test.jsonl",
        ".dvc/cache/files/md5/*/*",
        "mlartifacts/*/artifacts/report.html",
        "mlartifacts/*/artifacts/testbeds/*/data/*/weights.safetensors",
    ],
)
def test_one_changed_byte_is_named(workspace, pattern):
    path = min(workspace.glob(pattern))
    with one_byte_changed(path):
        audit = explaincheck.audit(workspace=workspace)
    assert not audit.passed
    assert any(problem.subject.endswith(f"/{path.name}") for problem in audit.problems)


def test_a_figure_changed_in_mlflow_fails_the_command(workspace):
    with closing(sqlite3.connect(workspace / "mlflow.db")) as database, database:
        database.execute("UPDATE latest_metrics SET value = -1 WHERE key LIKE '%lime/pct_first'")
    out, _ = run("audit", "--workspace", workspace, status=1)
    assert "lime/pct_first = -1.0" in out


def test_restore_mends_lost_files_from_the_cache(first, workspace):
    shutil.rmtree(workspace / "store")
    with pytest.raises(explaincheck.InputError, match="restore"):
        explaincheck.compare("latest", "latest", workspace=workspace)
    explaincheck.restore(first.result["run_id"], workspace=workspace)
    assert explaincheck.audit(workspace=workspace).passed
