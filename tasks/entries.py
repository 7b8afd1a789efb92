"""Which explainers meet which tests, read from a run's artifacts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from explaincheck import storage
from explaincheck.errors import InputError
from explaincheck.explainers.controls import CONTROLS
from explaincheck.explainers.registry import Reference, find_explainer
from explaincheck.libraries import library_versions
from explaincheck.lineage.store import ArtifactKind, Made
from explaincheck.tasks.adopt import PINNED
from explaincheck.tasks.context import RunContext
from explaincheck.tasks.plan import RECORDED, PlannedExplainer
from explaincheck.verification.sanity_test import TESTBED, Manifest, SanityTest

ATTRIBUTIONS, ENTRY, STATE = "attributions.jsonl", "explainer.json", "state.safetensors"


class Entry(storage.Versioned):
    """Stands beside attributions, and holds all that is needed to make them again."""

    name: str
    reference: Reference
    samples: int
    recorded: bool = False
    refusal: str | None = None
    fit_model_calls: int = 0

    @property
    def free_pass(self) -> bool:
        """No gradient passes a testbed's selection, so a gradient method cannot misrank."""
        return self.reference.specification.needs != "predictions"


@dataclass(frozen=True)
class ReadyTest:
    made: Made
    # None for a test that was handed in.
    dataset: Made | None

    @property
    def pinned(self) -> bool:
        return self.made.artifact.place.startswith(PINNED)

    @property
    def name(self) -> str:
        return self.made.artifact.place.rpartition("/")[2] + (".pinned" if self.pinned else "")

    @cached_property
    def test(self) -> SanityTest:
        return SanityTest.open(self.made.folder)

    @property
    def manifest(self) -> Manifest:
        assert self.test.manifest is not None  # every stored test has one
        return self.test.manifest

    @property
    def testbed_digest(self) -> str:
        """Equal to the content of the testbed's own artifact."""
        files, prefix = self.made.artifact.files, f"{TESTBED}/"
        return storage.digest(
            {n.removeprefix(prefix): files[n] for n in files if n.startswith(prefix)}
        )


def ready_tests(made: Sequence[Made]) -> list[ReadyTest]:
    datasets = {one.artifact.place: one for one in made if one.artifact.kind == "dataset"}
    return [
        ReadyTest(one, next((datasets[p] for p in one.artifact.inputs if p in datasets), None))
        for one in made
        if one.artifact.kind == "test"
    ]


def entries_on(
    test: ReadyTest, made: Sequence[Made], kind: ArtifactKind = "attributions"
) -> list[tuple[Entry, Made]]:
    return [
        (storage.read_json(one.folder / ENTRY, Entry), one)
        for one in made
        if one.artifact.kind == kind and test.made.artifact.place in one.artifact.inputs
    ]


def explainers_for(run: RunContext, test: ReadyTest) -> list[PlannedExplainer]:
    """The run's own explainers, and on a test that its baseline never saw, the baseline's too."""
    baseline, explainers = run.plan.baseline, list(run.plan.explainers)
    if baseline is None or any(a.content == test.made.artifact.content for a in baseline.artifacts):
        return explainers
    folders = {storage.digest(e.reference): e.folder for e in explainers}
    entries = {}
    for artifact in baseline.artifacts:
        if artifact.kind == "attributions":
            entry = storage.read_json(run.store.folder(artifact) / ENTRY, Entry)
            entries[entry.name] = entry
    return explainers + [
        PlannedExplainer(
            entry.name + RECORDED,
            entry.reference,
            entry.samples,
            folder := folders.get(storage.digest(entry.reference)),
            recorded=True,
            unavailable=why_unavailable(entry.reference, folder),
        )
        for entry in entries.values()
        if not entry.recorded and entry.name not in CONTROLS
    ]


def why_unavailable(reference: Reference, folder: Path | None) -> str | None:
    """A plug-in file's source is recorded, but installed code is whatever is here now."""
    try:
        same = reference.bundle or find_explainer(reference.method)[0].code == reference.code
    except InputError:
        same = False
    if not same or library_versions(reference.libraries) != reference.libraries:
        return "its code or libraries are no longer installed"
    try:
        reference.load(folder)
    except InputError as error:
        return f"its recorded source does not load: {error}".rstrip(".")
    return None
