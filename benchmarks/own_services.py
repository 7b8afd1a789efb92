"""The services of infra/services.py in a folder of their own, for drills and tests."""

import random
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.small_run import local_environment

SCRIPT = Path(__file__).parents[1] / "infra" / "services.py"
REMOTE = "s3://explaincheck/dvc"
PORTS = 11


class OwnServices:
    def __init__(self, prefix: Sequence[str] = ()) -> None:
        self.folder, self._prefix = Path(tempfile.mkdtemp(prefix="services-")), prefix
        self.folder.chmod(0o755)  # PostgreSQL may run as a user of its own
        self._port = _free_ports()

    def __enter__(self) -> "OwnServices":
        self.command("start")
        return self

    def __exit__(self, *_: object) -> None:
        self.command("stop")
        shutil.rmtree(self.folder)

    def command(self, *arguments: str) -> None:
        options = ["--folder", str(self.folder), "--port", str(self._port)]
        variables = {k: v for k, v in local_environment().items() if not k.startswith("AWS_")}
        subprocess.run(
            [*self._prefix, sys.executable, SCRIPT, *arguments, *options],
            env=variables | {"AWS_EC2_METADATA_DISABLED": "true"},
            stdout=subprocess.DEVNULL,
            check=True,
        )

    @property
    def variables(self) -> dict[str, str]:
        words = shlex.split((self.folder / "env").read_text())
        return dict(word.split("=", 1) for word in words if "=" in word)


def _free_ports() -> int:
    """The first of a row of them, below the range that the system hands out."""
    while True:
        first = random.SystemRandom().randrange(20_000, 30_000)
        try:
            for port in range(first, first + PORTS):
                socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        return first
