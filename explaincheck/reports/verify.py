"""The report of a run: one self-contained HTML file."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from explaincheck.reports.trend import Point
from explaincheck.storage import Record
from explaincheck.verification.result import Verification


class Origin(Record):
    """One artifact of a run: see `lineage.store.Artifact`."""

    kind: str
    place: str
    files: dict[str, str]
    inputs: dict[str, str]
    sources: dict[str, str]
    recipe: dict[str, Any]


class Provenance(Record):
    """The part of a run's record that its report shows."""

    started: datetime
    settings: dict[str, Any]
    flags: dict[str, Any]
    artifacts: list[Origin]
    code: str
    packages: dict[str, str]
    machine: dict[str, str]
    dvc: dict[str, str]


def render_report(result: Verification, provenance: Provenance, trend: Sequence[Point]) -> str:
    return result.run_id
