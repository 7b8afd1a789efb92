"""What every stage of one run shares."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from explaincheck.lineage.store import Store
from explaincheck.lineage.workspace import Workspace
from explaincheck.models.testbed import Testbed
from explaincheck.tasks.cluster import Cluster
from explaincheck.tasks.plan import Plan
from explaincheck.tasks.progress import Progress

# Two shards at a time, so that one's last instances overlap the next one's first.
OPEN_SHARDS = 2
RunShards = Callable[[str, Callable[[Any], None], Iterable[Any]], None]


class RunContext:
    # Without a __dict__, Prefect cannot copy the contents into its database as parameters.
    __slots__ = ("cluster", "plan", "progress", "settings", "store", "workspace")

    def __init__(self, workspace: Workspace, plan: Plan, progress: Progress) -> None:
        self.workspace, self.plan, self.progress = workspace, plan, progress
        self.settings = plan.settings
        self.store = Store(workspace.store)
        resources = plan.settings.run
        if plan.settings.device == "cuda" and not resources.gpus_per_task:
            resources = resources.model_copy(update={"gpus_per_task": 1})
        self.cluster = Cluster(resources, progress, plan.libraries())

    def testbed(self, folder: Path) -> Testbed:
        return Testbed.load(folder, **self.computing)

    @property
    def computing(self) -> dict[str, Any]:
        """How testbeds are run. Each way rounds a little differently, so it is in every recipe."""
        return {"engine": self.settings.explain.engine, "device": self.settings.device}


@contextmanager
def running(workspace: Workspace, plan: Plan, progress: Progress) -> Iterator[RunContext]:
    run = RunContext(workspace, plan, progress)
    try:
        yield run
    finally:
        run.cluster.close()


def shards_in_threads(name: str, work: Callable[[Any], None], shards: Iterable[Any]) -> None:
    """Runs shards where there is no Prefect flow."""
    with ThreadPoolExecutor(OPEN_SHARDS) as pool:
        list(pool.map(work, shards))
