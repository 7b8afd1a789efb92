"""The explain stage: one explainer on one test, in shards of one Ray task per instance."""

import math
import threading
import time
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import numpy as safetensors

from explaincheck import storage
from explaincheck.explainers.controls import CONTROLS
from explaincheck.explainers.registry import Reference
from explaincheck.game import Removal
from explaincheck.lineage.names import safe_name
from explaincheck.lineage.privacy import redact
from explaincheck.lineage.shards import Finished, Shards, instance_key
from explaincheck.lineage.store import ArtifactKind, Cost, Made, wanted
from explaincheck.models.testbed import Testbed
from explaincheck.tasks.cluster import Shared
from explaincheck.tasks.context import RunContext, RunShards, shards_in_threads
from explaincheck.tasks.entries import ATTRIBUTIONS, ENTRY, STATE, Entry, ReadyTest
from explaincheck.tasks.explaining import Explaining, Fitting
from explaincheck.tasks.ingest import TRAINING, texts
from explaincheck.tasks.plan import PlannedExplainer, made_by
from explaincheck.verification.attributions import Attribution
from explaincheck.verification.curves import budgets_for
from explaincheck.verification.sanity_test import TESTBED, Instance

# A Prefect task costs far more than a Ray task, so there are few shards, and none is tiny.
MIN_SHARD, MAX_SHARDS = 100, 20
SAVE_SECONDS, SAVE_ROWS = 1.0, 1000
# An explainer that has failed this often, and mostly, is not worth the rest of the test.
HOPELESS_FAILURES = 10


def explain(
    run: RunContext,
    test: ReadyTest,
    explainer: PlannedExplainer,
    run_shards: RunShards = shards_in_threads,
) -> list[Made]:
    """The fitted state if the explainer has one, the probes of its curve, and the attributions."""
    reference, settings = explainer.reference, run.settings
    place = f"attributions/{test.name}/{safe_name(explainer.name)}"
    common = {
        "testbed": test.testbed_digest,
        "removal": test.manifest.removal,
        **run.computing,
        "explainer": reference.identity,
        "seed": settings.seed,
        **made_by("explain"),
    }
    refusal = explainer.refusal(
        test.manifest.kind, has_texts=test.dataset is not None
    ) or _too_long(test, explainer)
    fitted = None
    if reference.needs_fit and not refusal:
        fitted = _fit(run, test, explainer, common, f"{place}.fit")
    fit = storage.read_json(fitted.folder / ENTRY, Entry) if fitted else None
    entry = Entry(
        name=explainer.name,
        reference=reference,
        samples=explainer.samples,
        recorded=explainer.recorded,
        refusal=refusal,
        fit_model_calls=fit.fit_model_calls if fit else 0,
    )

    def attribute(kind: ArtifactKind, place: str, entry: Entry) -> Made:
        budget = entry.samples if reference.specification.uses_budget else None
        per_instance = common | {"samples": budget, "state": fitted and fitted.artifact.content}
        shards = storage.digest(kind, per_instance)[:20]

        def build(folder: Path) -> Cost:
            storage.write_json(folder / ENTRY, entry)
            if refusal:
                return Cost(seconds=0, computed=0)
            name = place.rpartition("/")[2] if kind == "probe" else explainer.name
            work = _Work(run, test, name, Shards(run.store.shards / shards))
            if fit and fit.refusal:
                work.give_up(fit.refusal)
            elif work.pending:
                state = safetensors.load((fitted.folder / STATE).read_bytes()) if fitted else {}
                fields = _job_fields(run, test, explainer)
                job = Explaining(*fields, state, entry.samples, exact_part=kind == "probe")
                work.compute(run.cluster.share(job, settings.run.timeout), run_shards)
            return work.assemble(folder / ATTRIBUTIONS)

        recipe = per_instance | {"shards": shards, "test": test.made.artifact.content}
        recipe["entry"] = storage.digest(entry)
        artifact = wanted(kind, place, recipe, test.made, fitted, sources=explainer.sources)
        return run.store.obtain(artifact, build)

    made = attribute("attributions", place, entry)
    probes = [
        attribute("probe", f"{place}.at{budget}", entry.model_copy(update={"samples": budget}))
        for budget in ([] if refusal else probe_budgets(run, test.manifest.proven, explainer))
    ]
    return [*filter(None, [fitted]), *probes, made]


def _too_long(test: ReadyTest, explainer: PlannedExplainer) -> str | None:
    most = explainer.reference.specification.max_features
    if most is None or (longest := max(len(one.tokens) for one in test.test)) <= most:
        return None
    return f"it takes at most {most} tokens, and a text of this test has {longest}"


def probe_budgets(run: RunContext, proven: bool, explainer: PlannedExplainer) -> list[int]:
    """On a proven test, the attributions themselves are the curve's last point."""
    if not run.settings.explain.curve or explainer.recorded or explainer.name in CONTROLS:
        return []
    uses_budget = explainer.reference.specification.uses_budget
    budgets = budgets_for(explainer.samples) if uses_budget else [explainer.samples]
    return budgets[:-1] if proven else budgets


def _job_fields(
    run: RunContext, test: ReadyTest, explainer: PlannedExplainer
) -> tuple[Testbed, Removal, Reference, Path | None, int]:
    testbed = run.testbed(test.made.folder / TESTBED)
    return testbed, test.manifest.removal, explainer.reference, explainer.folder, run.settings.seed


def _fit(
    run: RunContext,
    test: ReadyTest,
    explainer: PlannedExplainer,
    common: dict[str, Any],
    place: str,
) -> Made:
    """A fit that fails is kept with its reason, and leaves every instance unscored."""
    dataset = test.dataset
    assert dataset is not None  # or the explainer would have been refused

    def build(folder: Path) -> Cost:
        tokens = [text.passage for text in texts(dataset, TRAINING)]
        job = Fitting(*_job_fields(run, test, explainer), tokens)
        outcome = run.cluster.call(job, f"{test.name}: fitting {explainer.name}")
        state, calls = outcome.value or ({}, 0)
        storage.write_bytes(folder / STATE, safetensors.save(state))
        entry = Entry(
            name=explainer.reference.method,
            reference=explainer.reference,
            samples=0,
            refusal=outcome.error and f"its fit failed: {outcome.error}",
            fit_model_calls=calls,
        )
        storage.write_json(folder / ENTRY, entry)
        return Cost(seconds=outcome.seconds, final=outcome.error is None)

    recipe = common | {"texts": dataset.artifact.files[TRAINING]}
    return run.store.obtain(wanted("fit", place, recipe, test.made, dataset), build)


def allowed_failures(error_budget: float, instances: int) -> int:
    """Rounded up, so that a small test survives one failure. Never all of them."""
    return min(math.ceil(error_budget * instances - 1e-9), instances - 1)


class _Work:
    """Knows instances by their offsets in the test's file, so that memory stays flat."""

    def __init__(self, run: RunContext, test: ReadyTest, name: str, shards: Shards) -> None:
        self._run, self._path, self._shards = run, test.test.path, shards
        self._name = f"{test.name}: {name}"
        self._allowed = allowed_failures(run.settings.run.error_budget, test.manifest.instances)
        self._errors: dict[int, str] = {}
        self._unattempted = "not attempted, after so many others had failed"
        self._done = 0
        self._lock = threading.Lock()
        offsets, sizes = array("q"), array("q")
        for offset, line in self._lines():
            if instance_key(line) not in shards:
                offsets.append(offset)
                sizes.append(line.count(b'","'))  # about the number of tokens
        self.pending = len(offsets)
        # Long instances first, so that none is left to run alone at the end.
        self._order = np.array(offsets)[np.argsort(-np.array(sizes), kind="stable")]

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        offset = 0
        with self._path.open("rb") as file:
            for line in file:
                if line.strip():
                    yield offset, line
                offset += len(line)

    def give_up(self, reason: str) -> None:
        self._unattempted = reason

    def compute(self, job: Shared, run_shards: RunShards) -> None:
        size = max(MIN_SHARD, 2 * self._run.cluster.width, math.ceil(self.pending / MAX_SHARDS))
        shards = [self._order[start : start + size] for start in range(0, self.pending, size)]
        self._run.progress.update(self._name, 0, self.pending)
        run_shards(self._name, lambda shard: self._compute_shard(job, shard), shards)
        if self._done < self.pending:
            self._run.progress.update(self._name, self.pending, self.pending)

    def _compute_shard(self, job: Shared, offsets: Sequence[int]) -> None:
        places: dict[bytes, int] = {}

        def lines() -> Iterator[bytes]:
            with self._path.open("rb") as file:
                for offset in map(int, offsets):
                    if self._is_hopeless():
                        return
                    file.seek(offset)
                    places[line := file.readline()] = offset
                    yield line

        rows: list[Finished] = []
        saved = time.monotonic()
        try:
            for line, outcome in self._run.cluster.map(job, lines()):
                offset = places.pop(line)
                if outcome.error is None:
                    rows.append(Finished(instance_key(line), outcome.seconds, outcome.value))
                with self._lock:
                    self._done += 1
                    if outcome.error is not None:
                        self._errors[offset] = outcome.error
                    self._run.progress.update(self._name, self._done, self.pending)
                if time.monotonic() - saved > SAVE_SECONDS or len(rows) >= SAVE_ROWS:
                    unsaved, rows, saved = rows, [], time.monotonic()
                    self._shards.add(unsaved)
        finally:
            self._shards.add(rows)

    def _is_hopeless(self) -> bool:
        return len(self._errors) > max(HOPELESS_FAILURES, self._allowed, self._done / 2)

    def assemble(self, path: Path) -> Cost:
        """Write the attributions in the test's order, with the reason for each that is missing."""
        seconds, failed = 0.0, 0

        def rows() -> Iterator[bytes]:
            nonlocal seconds, failed
            for offset, line in self._lines():
                if (key := instance_key(line)) in self._shards:
                    finished = self._shards.get(key)
                    seconds += finished.seconds
                    yield finished.attribution
                else:
                    failed += 1
                    name = storage.parse(line, Instance, str(self._path)).id
                    reason = redact(self._errors.get(offset, self._unattempted))
                    yield storage.json_line(Attribution(id=name, error=reason)).encode()

        storage.write_bytes(path, rows())
        return Cost(seconds=seconds, computed=self._done, final=not failed)
