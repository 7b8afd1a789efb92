"""A run of every stage on a few real reviews, and what must be equal between two such runs."""

import csv
import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from explaincheck.lineage import record
from explaincheck.lineage.workspace import Workspace
from explaincheck.text.dataset import read_dataset

EXPLAINCHECK = [sys.executable, "-P", "-m", "explaincheck"]
SERVER_VARIABLES = ("RAY_ADDRESS", "PREFECT_API_URL", "MLFLOW_TRACKING_URI")
ROWS = 2400
PLUG_IN = '''\
import time

import numpy as np


def explain(game, budget, rng):
    """Leave one out, slowly enough for a fault to strike."""
    time.sleep(0.1)
    return game.prediction - game(~np.eye(game.n_features, dtype=bool))
'''


def local_environment() -> dict[str, str]:
    """A drill must never strike the servers that the user's shell names."""
    kept = {name: value for name, value in os.environ.items() if name not in SERVER_VARIABLES}
    return kept | {"AWS_EC2_METADATA_DISABLED": "true"}


def prepare(folder: Path) -> list[str]:
    """Write the data and a plug-in, and return the arguments of `verify`."""
    folder.mkdir(parents=True, exist_ok=True)
    demo = read_dataset("demo")
    label = demo.labels[0]
    rows = sorted(zip(demo.texts, label.values, strict=True), key=lambda row: len(row[0]))
    with (folder / "reviews.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *rows[:ROWS]])
    (folder / "slow.py").write_text(PLUG_IN)
    return [
        *("verify", str(folder / "reviews.csv"), "--instances", "40", "--samples", "300"),
        *("--explainer", "lime-fast", "--explainer", f"{folder / 'slow.py'}:explain"),
        *("--set", "testbed.recipe.size=24", "--set", "test.exact_limit=10", "--json"),
    ]


def start(
    arguments: Sequence[str],
    workspace: Path,
    variables: Mapping[str, str] | None = None,
    prefix: Sequence[str] = (),
) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [*prefix, *EXPLAINCHECK, *arguments, "--workspace", str(workspace)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=local_environment() | dict(variables or {}),
    )


def finish(process: subprocess.Popen[str]) -> Any:
    """The JSON of a command that must succeed."""
    out, err = process.communicate()
    if process.returncode:
        raise AssertionError(f"The command ended with {process.returncode}:\n{err}")
    return json.loads(out)


def contents(workspace: Path, run: str = record.LATEST) -> dict[str, str]:
    """A digest of every byte of the dataset, testbeds, tests, attributions and scores."""
    past = record.read_record(Workspace(workspace), run)
    return {artifact.place: artifact.content for artifact in past.artifacts}
