import csv
from pathlib import Path

from commands import SETTINGS, by_name, lines, run
from synthetic import reviews

import explaincheck


def test_pairs_on_the_other_testbeds_with_two_seeds_and_a_curve(tmp_path, workspace):
    data = tmp_path / "pairs.csv"
    rows = [(f"story {number}", text, label) for number, (text, label) in enumerate(reviews(800))]
    with data.open("w", newline="") as file:
        csv.writer(file).writerows([("premise", "hypothesis", "label"), *rows])
    flags = """--testbed contextual --testbed transformer --testbed-seed 0 --testbed-seed 1 --curve
        --explainer shap-fast --explainer sis --explainer saliency --instances 8 --json
        --set test.excerpt_tokens=6"""
    result, _ = run("verify", data, *SETTINGS, *flags.split(), "--workspace", workspace)
    names = ["label-contextual-seed0", "label-contextual-seed1", "label-transformer-seed0"]
    assert [test["name"] for test in result["tests"]] == result["agreement"]["tests"] == names
    for test in result["tests"]:
        found = by_name(test)
        assert {row["boundary"] for row in lines(test["path"])} == {2}
        assert found["saliency"]["free_pass"] and found["sis"]["pct_insufficient"]["value"] == 0
        assert [point["budget"] for point in found["shap-fast"]["curve"]] == [50, 200]
    # 200 calls cover every subset of an excerpt.
    assert found["shap-fast"]["curve"][-1]["shapley_distance"]["value"] < 1e-3
    assert "Across testbeds" in Path(result["report"]).read_text()
    assert explaincheck.audit(replay=1, workspace=workspace).passed
