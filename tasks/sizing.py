"""How many instances a test gets."""

from explaincheck.lineage.store import Made
from explaincheck.tasks.context import RunContext
from explaincheck.tasks.prune import prune


def make_test(run: RunContext, dataset: Made, testbed: Made) -> Made:
    return prune(run, dataset, testbed, run.settings.test.instances)
