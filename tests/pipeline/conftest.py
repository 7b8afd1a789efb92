import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from commands import SETTINGS, run, write_reviews

from benchmarks.own_services import OwnServices


@pytest.fixture(scope="session")
def first(tmp_path_factory):
    """A run with the default explainers and testbeds, which starts its own servers."""
    folder = tmp_path_factory.mktemp("first")
    data, workspace = write_reviews(folder / "reviews.csv"), folder / "workspace"
    arguments = ["verify", data, "--label", "stars @ 5 (avg)", *SETTINGS, "--json"]
    result, _ = run(*arguments, "--workers", 2, "--workspace", workspace)
    return SimpleNamespace(data=data, workspace=workspace, arguments=arguments, result=result)


@pytest.fixture
def workspace(first, tmp_path):
    """A copy to change, in a place with an awkward name."""
    return shutil.copytree(first.workspace, tmp_path / "a copy's $folder")


@pytest.fixture(scope="session")
def installed_servers():
    postgres = shutil.which("initdb") or any(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not (postgres and shutil.which("weed")):
        stop = pytest.fail if os.environ.get("EXPLAINCHECK_REQUIRE_SERVICES") else pytest.skip
        stop("PostgreSQL and SeaweedFS are not both installed")


@pytest.fixture(scope="module")
def services(installed_servers):
    with OwnServices() as running:
        yield running
