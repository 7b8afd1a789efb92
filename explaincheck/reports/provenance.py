"""Where a run's figures came from, in the form that its pages show."""

import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any

from explaincheck.storage import Record

KEY_PACKAGES = (
    *("explaincheck", "numpy", "scipy", "scikit-learn", "torch", "numba", "lime", "shap"),
    *("prefect", "ray", "dvc", "mlflow"),
)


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


def source_digests(artifacts: Iterable[Origin]) -> dict[str, str]:
    return {path: digest for artifact in artifacts for path, digest in artifact.sources.items()}


def key_packages(packages: Mapping[str, str], also: Iterable[str] = ()) -> dict[str, str]:
    wanted = {name.lower() for name in (*KEY_PACKAGES, *also)}
    return {name: version for name, version in packages.items() if name.lower() in wanted}


def dotted(settings: Mapping[str, Any]) -> dict[str, str]:
    """Nested settings under the keys that `--set` takes."""
    return dict(_leaves(settings, ""))


def _leaves(settings: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, Mapping) and value:
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", _as_typed(value)


def _as_typed(value: object) -> str:
    # JSON would double the backslashes of a path.
    if isinstance(value, list):
        return f"[{', '.join(map(_as_typed, value))}]"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
