"""Explains a sample of a past run's instances again, in this process, and compares."""

import secrets
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors import numpy as safetensors
from threadpoolctl import threadpool_limits

from explaincheck import storage
from explaincheck.lineage.checks import Findings
from explaincheck.lineage.store import Made
from explaincheck.tasks.entries import (
    ATTRIBUTIONS,
    STATE,
    Entry,
    ReadyTest,
    entries_on,
    ready_tests,
    why_unavailable,
)
from explaincheck.tasks.explaining import Explaining
from explaincheck.verification.attributions import Attribution, AttributionFile

# As a share of the largest score: other processors round differently.
TOLERANCE = 1e-3


def replay_sample(made: Sequence[Made], count: int, findings: Findings) -> None:
    for test in ready_tests(made):
        # Unseeded on purpose: nobody can know beforehand which instances an audit will look at.
        total = test.manifest.instances
        drawn = set(secrets.SystemRandom().sample(range(total), min(count, total)))
        instances = [instance for n, instance in enumerate(test.test) if n in drawn]
        for entry, one in entries_on(test, made):
            if entry.refusal:
                continue
            if reason := why_unavailable(entry.reference, _plugin_folder(one)):
                findings.notes.append(f"{one.artifact.place} was not replayed: {reason}.")
                continue
            job, rows = _job(test, entry, one, made), AttributionFile(one.folder / ATTRIBUTIONS)
            for instance in instances:
                told = rows.get(instance.id)
                if told is None or told.error:
                    continue
                findings.checked["instances replayed"] += 1
                try:
                    with threadpool_limits(1):
                        line = job.run(storage.json_line(instance).encode())
                except (Exception, SystemExit) as error:
                    findings.fault(
                        one.artifact.place, f"fails on instance {instance.id}: {error!r}"
                    )
                    continue
                before, after = (
                    row.weights(len(instance.tokens))
                    for row in (told, Attribution.model_validate_json(line))
                )
                if np.abs(after - before).max() > TOLERANCE * np.abs(before).max():
                    findings.fault(one.artifact.place, f"differs on a replay of {instance.id}")


def _plugin_folder(attributions: Made) -> Path | None:
    return next((Path(file).parent for file in attributions.artifact.sources), None)


def _job(test: ReadyTest, entry: Entry, attributions: Made, made: Sequence[Made]) -> Explaining:
    recipe, place = attributions.artifact.recipe, f"{attributions.artifact.place}.fit"
    fits = [one.folder / STATE for one in made if one.artifact.place == place]
    job = Explaining(
        test.test.testbed(engine=recipe["engine"]),
        test.manifest.removal,
        entry.reference,
        _plugin_folder(attributions),
        recipe["seed"],
        safetensors.load(fits[0].read_bytes()) if fits else {},
        entry.samples,
    )
    if not fits or job.state:
        job.prepare()
    return job
