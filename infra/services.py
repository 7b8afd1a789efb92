"""Starts and stops PostgreSQL, an S3 server, MLflow and Prefect on this machine.

python infra/services.py start && . .services/env
python infra/services.py stop
"""

import argparse
import json
import os
import secrets
import shlex
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import httpx
import psutil

from explaincheck.lineage.privacy import SILENT

LOOPBACK, BUCKET, USER = "127.0.0.1", "explaincheck", "explaincheck"
# Each gets the next port after --port.
LISTENERS = ("prefect", "mlflow", "s3", "postgres", "master", "volume", "filer")
GRPC_LISTENERS = ("s3", "master", "volume", "filer")
CREDENTIALS = (
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "PGPASSWORD",
    "PREFECT_API_AUTH_STRING",
)
START_SECONDS, STOP_SECONDS = 240, 20


class Refusal(Exception):
    pass


class Services:
    def __init__(self, folder: Path, host: str, port: int) -> None:
        self.folder, self.host = folder.absolute(), host
        self.address = socket.gethostname() if host == "0.0.0.0" else host
        names = [*LISTENERS, *(f"{name}.grpc" for name in GRPC_LISTENERS)]
        self.ports = {name: port + offset for offset, name in enumerate(names)}
        self.variables = self._credentials() | {
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": self.url("s3"),
            "MLFLOW_TRACKING_URI": self.url("mlflow"),
            "PREFECT_API_URL": self.url("prefect") + "/api",
        }

    def url(self, name: str) -> str:
        return f"http://{self.address}:{self.ports[name]}"

    def _credentials(self) -> dict[str, str]:
        """From the environment, else as at the last start, else new."""
        path = self.folder / "env"
        words = shlex.split(path.read_text()) if path.exists() else []
        last = dict(word.split("=", 1) for word in words if "=" in word)
        fresh = {name: secrets.token_hex(16) for name in CREDENTIALS}
        fresh["PREFECT_API_AUTH_STRING"] = f"{USER}:{secrets.token_hex(16)}"
        return {name: os.environ.get(name) or last.get(name) or fresh[name] for name in fresh}

    def start(self, names: list[str]) -> None:
        """Services that already run are left alone."""
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "env").touch(mode=0o600)
        lines = (f"export {key}={shlex.quote(value)}\n" for key, value in self.variables.items())
        (self.folder / "env").write_text("".join(lines))
        checks = {
            "postgres": self._make_databases,
            "s3": self._make_bucket,
            "mlflow": lambda: _get(self.url("mlflow") + "/health"),
            "prefect": lambda: _get(self.url("prefect") + "/api/health"),
        }
        for group in (("postgres", "s3"), ("mlflow", "prefect")):
            wanted = [name for name in group if name in names]
            for name in wanted:
                if not running(self.folder, name):
                    self._require_free_port(name)
                    getattr(self, f"_start_{name}")()
            for name in wanted:
                self._wait(name, checks[name])

    def _require_free_port(self, name: str) -> None:
        try:
            socket.create_server((self.host, self.ports[name])).close()
        except OSError as error:
            raise Refusal(f"{name} cannot listen: {error}. Try another --port or --host.") from None

    def _spawn(
        self, name: str, command: list[Any], variables: Mapping[str, str], user: str | None = None
    ) -> None:
        with (self.folder / f"{name}.log").open("ab") as log:
            process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env={**os.environ, **SILENT, **self.variables, **variables},
                user=user,
                start_new_session=True,
            )
        identity = [process.pid, psutil.Process(process.pid).create_time()]
        (self.folder / f"{name}.pid").write_text(json.dumps(identity))

    def _wait(self, name: str, check: Callable[[], object]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while True:
            try:
                check()
                return
            except Exception as error:
                if not running(self.folder, name) or time.monotonic() > deadline:
                    log = self.folder / f"{name}.log"
                    raise Refusal(f"{name} did not start: {error}. See {log}.") from None
                time.sleep(0.3)

    def _start_postgres(self) -> None:
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        initdb = _program("initdb", "apt-get install postgresql", *debian)
        # PostgreSQL refuses to run as root.
        data, user = self.folder / "postgres", "postgres" if os.geteuid() == 0 else None
        if not (data / "PG_VERSION").exists():
            data.mkdir(exist_ok=True)
            if user:
                shutil.chown(data, user)
            options = ["-U", USER, "-E", "UTF8", "--auth-host=scram-sha-256", "--auth-local=reject"]
            made = subprocess.run(
                [initdb, "-D", data, *options, "--pwprompt"],
                input=f"{self.variables['PGPASSWORD']}\n" * 2,
                capture_output=True,
                text=True,
                cwd="/",
                user=user,
                start_new_session=True,  # without a terminal, it reads the password from the pipe
            )
            if made.returncode:
                raise Refusal(f"initdb failed: {made.stderr.strip().splitlines()[-1]}")
        place = ["-h", LOOPBACK, "-p", self.ports["postgres"], "-k", ""]
        self._spawn("postgres", [initdb.with_name("postgres"), "-D", data, *place], {}, user)

    def _database(self, name: str, driver: str = "postgresql") -> str:
        """The password stays in PGPASSWORD, out of command lines and logs."""
        return f"{driver}://{USER}@{LOOPBACK}:{self.ports['postgres']}/{name}"

    def _make_databases(self) -> None:
        import psycopg2

        password = self.variables["PGPASSWORD"]
        with closing(psycopg2.connect(self._database("postgres"), password=password)) as database:
            database.autocommit = True
            for name in ("mlflow", "prefect"):
                with suppress(psycopg2.errors.DuplicateDatabase):
                    database.cursor().execute(f"CREATE DATABASE {name}")

    def _start_s3(self) -> None:
        weed = _program("weed", "micromamba install -c conda-forge seaweedfs")
        (self.folder / "s3").mkdir(exist_ok=True)
        ports = [f"-{name}.port={self.ports[name]}" for name in GRPC_LISTENERS]
        ports += [f"-{name}.port.grpc={self.ports[f'{name}.grpc']}" for name in GRPC_LISTENERS]
        # Only the S3 gateway asks for a key, so the other parts stay on loopback.
        command = [weed, "server", "-dir=s3", f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}", *ports]
        command += ["-s3", f"-s3.ip.bind={self.host}", "-s3.port.iceberg=0", "-s3.iam=false"]
        command += ["-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"]
        command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=1024", "-volume.max=0"]
        self._spawn("s3", command, {})

    def _make_bucket(self) -> None:
        import boto3
        from botocore.config import Config

        client = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=self.url("s3"),
            aws_access_key_id=self.variables["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=self.variables["AWS_SECRET_ACCESS_KEY"],
            config=Config(retries={"max_attempts": 0}),
        )
        if BUCKET not in [bucket["Name"] for bucket in client.list_buckets()["Buckets"]]:
            client.create_bucket(Bucket=BUCKET)
        # The gateway answers before its volumes can be written.
        client.put_object(Bucket=BUCKET, Key="ready", Body=b"ready")

    def _start_mlflow(self) -> None:
        port = self.ports["mlflow"]
        command = [sys.executable, "-m", "mlflow", "server", "--host", self.host, "--port", port]
        command += ["--backend-store-uri", self._database("mlflow", "postgresql+psycopg2")]
        command += ["--artifacts-destination", f"s3://{BUCKET}/mlflow", "--workers", 1]
        variables = {
            "MLFLOW_MODEL_CATALOG_URI": "",  # or it fetches a price list from the internet
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        }
        if self.address != LOOPBACK and "MLFLOW_SERVER_ALLOWED_HOSTS" not in os.environ:
            variables["MLFLOW_SERVER_ALLOWED_HOSTS"] = f"{self.address}:{port},localhost:{port}"
        self._spawn("mlflow", command, variables)

    def _start_prefect(self) -> None:
        command = [sys.executable, "-m", "prefect", "server", "start", "--host", self.host]
        database = self._database("prefect", "postgresql+asyncpg")
        variables = {
            "PREFECT_HOME": str(self.folder / "prefect"),
            "PREFECT_SERVER_API_AUTH_STRING": self.variables["PREFECT_API_AUTH_STRING"],
            "PREFECT_SERVER_DATABASE_CONNECTION_URL": database,
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        }
        self._spawn("prefect", [*command, "--port", self.ports["prefect"]], variables)


def _program(name: str, install: str, *folders: Path) -> Path:
    search = os.pathsep.join([os.environ.get("PATH", ""), *map(str, folders)])
    if found := shutil.which(name, path=search):
        return Path(found).resolve()
    raise Refusal(f"{name} is not on the PATH. Install it, for example with `{install}`.")


def _get(url: str) -> None:
    httpx.get(url, trust_env=False).raise_for_status()


def running(folder: Path, name: str) -> Any:
    """The service's process. Its start time tells it from a later one with the same number."""
    with suppress(FileNotFoundError, psutil.NoSuchProcess):
        pid, started = json.loads((folder / f"{name}.pid").read_text())
        process = psutil.Process(pid)
        if abs(process.create_time() - started) < 2 and process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None


def stop(folder: Path, names: list[str]) -> None:
    """The data stays in the folder."""
    for group in (("mlflow", "prefect"), ("postgres", "s3")):
        family = []
        for name in group:
            if name in names and (process := running(folder, name)):
                family += [process, *process.children(recursive=True)]
                process.terminate()
        for process in psutil.wait_procs(family, STOP_SECONDS)[1]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=["start", "stop"])
    parser.add_argument("--only", action="append", choices=LISTENERS[:4], help="repeatable")
    parser.add_argument("--folder", type=Path, default=Path(".services"), help="data and logs")
    parser.add_argument("--host", default=LOOPBACK, help="the address to listen on")
    parser.add_argument("--port", type=int, default=4200, help="the first of 11 ports")
    arguments = parser.parse_args()
    names = arguments.only or list(LISTENERS[:4])
    if arguments.action == "stop":
        stop(arguments.folder, names)
        return
    services = Services(arguments.folder, arguments.host, arguments.port)
    new = [name for name in names if not running(services.folder, name)]
    try:
        services.start(names)
    except (Refusal, KeyboardInterrupt) as error:
        stop(services.folder, new)
        sys.exit(f"Error: {error or 'interrupted'}")
    for name in sorted({"prefect", "mlflow", "s3"} & set(names)):
        print(f"{name:<8} {services.url(name)}")
    print(f"To use them:  . {services.folder / 'env'}\nDVC remote:   s3://{BUCKET}/dvc")


if __name__ == "__main__":
    main()
