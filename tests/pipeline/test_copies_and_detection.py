from pathlib import Path

from commands import lines, run, write_reviews
from tiny_bert import tiny_bert

import explaincheck


def test_only_a_shortcut_that_was_learnt_is_scored(tmp_path, workspace):
    """So small a model learns one token at once, but not which of two comes first."""
    model, data = tiny_bert(tmp_path / "model", dropout=0), write_reviews(tmp_path / "a.csv")
    flags = """--shortcut token --shortcut pair --explainer leave-one-out --instances 12 --json
        --set finetune.learning_rate=0.01 --set finetune.epochs=6"""
    result, _ = run("evaluate", data, "--model", model, *flags.split(), "--workspace", workspace)
    learnt, unlearnt = result["tests"]
    assert learnt["recommendation"]["explainer"] == "leave-one-out"
    assert result["results"][0]["metrics"]["shortcut_precision"]["value"] == 1
    assert all(row["tokens"][row["planted"][0]].startswith("zq") for row in lines(learnt["path"]))
    assert not unlearnt["sample"]["reliance"]["learned"]
    assert {one["test"] for one in result["results"]} == {"shortcut-token"}
    assert "did not learn this shortcut" in Path(result["report"]).read_text()
    assert explaincheck.audit(replay=1, workspace=workspace).checked["instances replayed"] == 2


def test_detection_is_a_run_with_lineage(tmp_path, masked_bert, workspace):
    data = write_reviews(tmp_path / "a.csv")
    flags = ["--removal=occlude", "--removal=sample", "--removal=lm", "--instances=60", "--json"]
    models = ["--language-model", masked_bert, "--set", f"detect.embedder={masked_bert}"]
    result, _ = run("detect", data, *flags, *models, "--workspace", workspace)
    accuracy = {one["removal"]: one["accuracy"] for one in result["results"]}
    # The made-up reviews are random words, so words from other reviews cannot be noticed.
    assert accuracy["occlude"]["low"] > 70 > accuracy["sample"]["high"]
    audit = explaincheck.audit(workspace=workspace)
    assert audit.passed and len(audit.figures) == 3
    assert explaincheck.load_run(workspace=workspace).model_dump(mode="json") == result
