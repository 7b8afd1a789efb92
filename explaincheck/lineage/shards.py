"""Finished explanations, kept outside DVC's outputs so that no interruption loses them."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from explaincheck import storage

KEY_LENGTH = 24


class Finished(NamedTuple):
    # A digest of the instance: the same text in a larger test is not explained again.
    key: str
    seconds: float
    attribution: bytes


def instance_key(line: bytes) -> str:
    return storage.bytes_digest(line.strip())[:KEY_LENGTH]


class Shards:
    """The results of one explainer on one testbed. Only their places are held in memory.

    A line of a shard is the key, the seconds and the attribution's JSON, with tabs between.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: list[Path] = []
        self._places: dict[str, int] = {}
        self._lock = threading.Lock()
        for path in sorted(folder.glob(f"*.v{storage.FORMAT_VERSION}.tsv")):
            content = path.read_bytes()
            # A file is named by its digest, so a damaged one is computed again, not believed.
            if path == self._path(content):
                self._index(path, content)

    def _path(self, content: bytes) -> Path:
        return self._folder / f"{storage.bytes_digest(content)[:20]}.v{storage.FORMAT_VERSION}.tsv"

    def _index(self, path: Path, content: bytes) -> None:
        with self._lock:
            # One number for the file and the offset in it.
            place = len(self._files) << 40
            self._files.append(path)
            for line in content.split(b"\n")[:-1]:
                self._places[line[:KEY_LENGTH].decode()] = place
                place += len(line) + 1

    def __contains__(self, key: str) -> bool:
        return key in self._places

    def get(self, key: str) -> Finished:
        number, offset = divmod(self._places[key], 1 << 40)
        with self._files[number].open("rb") as file:
            file.seek(offset)
            _, seconds, attribution = file.readline().split(b"\t", 2)
        return Finished(key, float(seconds), attribution)

    def add(self, rows: Sequence[Finished]) -> None:
        if rows:
            content = b"".join(b"%s\t%.6f\t%s" % (k.encode(), s, line) for k, s, line in rows)
            storage.write_bytes(self._path(content), content)
            self._index(self._path(content), content)
