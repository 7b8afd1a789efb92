"""The Prefect API of a run: the user's if one is named, and else a private one on loopback."""

import logging
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import httpx
import prefect.main  # noqa: F401  (it installs the console handler that `quiet_console` filters)
from prefect.client.orchestration import get_client
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import (
    PREFECT_API_AUTH_STRING,
    PREFECT_API_URL,
    PREFECT_CLIENT_MAX_RETRIES,
    temporary_settings,
)

from explaincheck.errors import RunError
from explaincheck.lineage.privacy import redact

START_SECONDS = 300
DRAIN_SECONDS = 10
LOOPBACK = "127.0.0.1"


@contextmanager
def prefect_api(
    home: Path, *, scheduler: bool = False, meanwhile: Callable[[], object] = lambda: None
) -> Iterator[None]:
    """`home` holds a private server's database. `meanwhile` runs while that server starts."""
    with ExitStack() as stack:
        if url := PREFECT_API_URL.value():
            _check_reachable(url)
            meanwhile()
        else:
            _bypass_proxies()
            server = stack.enter_context(_PrivateServer(home, scheduler))
            meanwhile()
            server.wait()
            settings: dict[Any, str] = {
                PREFECT_API_URL: server.url,
                PREFECT_API_AUTH_STRING: server.password,
            }
            stack.enter_context(temporary_settings(settings))
            stack.callback(APILogWorker.drain_all, timeout=DRAIN_SECONDS)
            stack.callback(EventsWorker.drain_all, timeout=DRAIN_SECONDS)
        yield


@contextmanager
def quiet_console() -> Iterator[None]:
    """Prefect still sends its log to its server; the terminal is for progress and one message."""
    names = ("", "prefect", "prefect.flow_runs", "prefect._internal")
    handlers = (handler for name in names for handler in logging.getLogger(name).handlers)
    consoles = {handler for handler in handlers if isinstance(handler, logging.StreamHandler)}

    def not_from_prefect(entry: logging.LogRecord) -> bool:
        return not entry.name.startswith("prefect")

    for handler in consoles:
        handler.addFilter(not_from_prefect)
    try:
        yield
    finally:
        for handler in consoles:
            handler.removeFilter(not_from_prefect)


def _check_reachable(url: str) -> None:
    with temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 1}), get_client(sync_client=True) as api:
        try:
            api.read_flows(limit=1)
        except Exception as error:
            raise RunError(
                redact(f"The Prefect server at {url} cannot be used: {error}. ")
                + "Start it, or unset PREFECT_API_URL to run with a private one."
            ) from None


def _bypass_proxies() -> None:
    for name in ("NO_PROXY", "no_proxy"):
        hosts = os.environ.get(name) or os.environ.get(name.swapcase(), "")
        if LOOPBACK not in hosts.split(",") and hosts != "*":
            os.environ[name] = ",".join(filter(None, [hosts, LOOPBACK]))


class _PrivateServer:
    def __init__(self, home: Path, scheduler: bool) -> None:
        self._home, self._scheduler = home, scheduler
        self._log = home / "server.log"
        # Loopback is open to every user of the machine.
        self.password = f"explaincheck:{secrets.token_hex(16)}"

    def __enter__(self) -> "_PrivateServer":
        # A database whose first start was cut short is half migrated. It holds no results.
        if not (self._home / "started").exists():
            shutil.rmtree(self._home, ignore_errors=True)
        self._home.mkdir(parents=True, exist_ok=True)
        (self._home / "started").unlink(missing_ok=True)
        environment = {n: v for n, v in os.environ.items() if not n.startswith("PREFECT_")} | {
            "PREFECT_HOME": str(self._home),
            "PREFECT_PROFILES_PATH": str(self._home / "profiles.toml"),
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "PREFECT_SERVER_API_AUTH_STRING": self.password,
            "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
            "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "10",
            "PREFECT_SERVER_UI_ENABLED": "false",
            **({} if self._scheduler else {"PREFECT__SERVER_EPHEMERAL": "1"}),
        }
        with socket.create_server((LOOPBACK, 0)) as listener, self._log.open("wb") as log:
            self.url = f"http://{LOOPBACK}:{listener.getsockname()[1]}/api"
            module = "explaincheck.flows.server_process"
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(listener.fileno())],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=self._home,
                env=environment,
                pass_fds=[listener.fileno()],
                start_new_session=True,  # Ctrl-C is the driver's to handle
            )
        return self

    def wait(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                if httpx.get(f"{self.url}/health", timeout=1, trust_env=False).is_success:
                    (self._home / "started").touch()
                    return
            except httpx.TransportError:
                pass
            time.sleep(0.05)
        last = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
        raise RunError(f"The private Prefect server did not start: {last} (see {self._log}).")

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()
