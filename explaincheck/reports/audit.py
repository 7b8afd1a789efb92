"""What an audit found, and its page with the graph of the run."""

from pathlib import Path
from typing import Any

from explaincheck.reports.verify import Origin
from explaincheck.storage import Record
from explaincheck.verification.intervals import Estimate


class Finding(Record):
    subject: str
    message: str


class Node(Origin):
    content: str
    path: Path


class Figure(Record):
    test: str
    explainer: str
    metric: str
    estimate: Estimate
    # The places of all that it rests on, from the attributions back to the dataset.
    chain: list[str]
    sources: list[str]


class AuditResult(Record):
    run_id: str
    passed: bool
    problems: list[Finding]
    notes: list[str]
    # How many things of each kind were checked.
    checked: dict[str, int]
    figures: list[Figure]
    artifacts: list[Node]
    settings: dict[str, Any]
    code: str | None
    packages: dict[str, str]
    machine: dict[str, str]
    graph: Path


def render_audit(result: AuditResult) -> str:
    return result.run_id
