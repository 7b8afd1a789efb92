"""A folder with its own settings, store, runs, DVC cache and MLflow database."""

import os
import shutil
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from explaincheck import storage
from explaincheck.errors import InputError
from explaincheck.lineage import layout

DEFAULT_FOLDER = "explaincheck-workspace"


class Workspace:
    """By default the current folder if it is a workspace, and else DEFAULT_FOLDER in it."""

    def __init__(self, folder: str | Path | None = None) -> None:
        if folder is None:
            folder = "." if Path(layout.LAUNCHER).exists() else DEFAULT_FOLDER
        self.root = Path(folder).expanduser().resolve()
        self.params = self.root / "params.yaml"
        self.lock_file = self.root / "dvc.lock"
        self.pipeline = self.root / "pipeline"
        self.store = self.root / "store"
        self.runs = self.root / "runs"
        self.private = self.root / ".explaincheck"

    @property
    def exists(self) -> bool:
        return (self.root / layout.LAUNCHER).exists()

    def require(self) -> "Workspace":
        if not self.exists:
            raise InputError(
                f"{self.root} is not a workspace. Name one with --workspace, or make one with "
                "`explaincheck verify`."
            )
        return self

    @contextmanager
    def held(self, say: Callable[[str], None]) -> Iterator[None]:
        """Create the workspace if need be, and keep other writers out. The lock dies with us."""
        self._refuse_foreign()
        try:
            self.private.mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise InputError(f"Cannot use {self.root} as a workspace: {error.strerror}.") from None
        lock, holder = FileLock(self.private / "lock"), self.private / "holder"
        try:
            lock.acquire(timeout=1)
        except Timeout:
            who = holder.read_text() if holder.exists() else "another process"
            say(f"Waiting for {who}, which holds the workspace {self.root}.")
            lock.acquire()
        try:
            self._clear_partial_files()
            storage.write_bytes(holder, f"process {os.getpid()} on {socket.gethostname()}".encode())
            self._fill()
            yield
        finally:
            lock.release()

    @contextmanager
    def night(self) -> Iterator[bool]:
        """Whether no other night is under way.

        Prefect's own limits will not do: a server that dies mid-night never frees the slot.
        """
        lock = FileLock(self.private / "night")
        with suppress(Timeout):
            if self.exists:
                lock.acquire(blocking=False)
        try:
            yield lock.is_locked or not self.exists
        finally:
            lock.release()

    def _refuse_foreign(self) -> None:
        # Looked at before the marker, which another run may be creating, and creates first.
        found = [
            name for name in (".dvc", "dvc.yaml", "pipeline", "store", "runs") if self._has(name)
        ]
        if found and not self.exists:
            raise InputError(
                f"{self.root} has a {found[0]} of its own, which a workspace would overwrite. "
                "Name a new folder with --workspace."
            )

    def _has(self, name: str) -> bool:
        return os.path.lexists(self.root / name)

    def _fill(self) -> None:
        if not self.exists:
            with storage.new_folder(self.root / ".dvc") as folder:
                for name, text in layout.dvc_files().items():
                    storage.write_bytes(folder / name, text.encode())
        for name, text in layout.top_files().items():
            if not self._has(name):
                storage.write_bytes(self.root / name, text.encode())
        storage.write_bytes(self.private / "python", sys.executable.encode())

    def _clear_partial_files(self) -> None:
        places = (
            "",
            ".explaincheck/",
            "pipeline/",
            "runs/",
            "runs/*/",
            "store/*/",
            "store/shards/*/",
        )
        for place in places:
            for path in self.root.glob(f"{place}{storage.PARTIAL}*"):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
