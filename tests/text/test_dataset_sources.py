import hashlib
import os
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from explaincheck.errors import InputError
from explaincheck.text.dataset import read_dataset
from explaincheck.text.sources import source_files

CONTENT = b"text,label\ngood beer,1\nbad beer,0\n"
SHA256 = hashlib.sha256(CONTENT).hexdigest()


def test_a_file_is_hashed_under_its_absolute_path(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    path = tmp_path / "reviews [1]*.csv"
    path.write_bytes(CONTENT)
    monkeypatch.chdir(tmp_path)
    assert source_files(path.name) == {str(path): SHA256}
    assert read_dataset(f"file://{path}").digest == read_dataset(path).digest


def test_what_is_not_a_data_file_is_refused(tmp_path: Path) -> None:
    (tmp_path / "reviews.csv").write_bytes(CONTENT)
    os.mkfifo(tmp_path / "pipe")
    for source, cause in [
        (tmp_path / "absent.csv", "does not exist"),
        (tmp_path, "is a folder.*reviews.csv"),
        (tmp_path / "pipe", "pipe or a device"),
        ("", "not a path"),
        ("unknown://reviews.csv", "unknown:// addresses are not read"),
    ]:
        with pytest.raises(InputError, match=cause):
            source_files(str(source))


class Bucket(BaseHTTPRequestHandler):
    """Enough of S3 to serve one object, deny another and list nothing."""

    def do_HEAD(self) -> None:
        self.send_head()

    def do_GET(self) -> None:
        self.wfile.write(self.send_head())

    def send_head(self) -> bytes:
        if self.path == "/bucket/reviews.csv":
            status, body = 200, CONTENT
        elif "private" in self.path:
            status, body = 403, b"<Error><Code>AccessDenied</Code></Error>"
        elif "list-type" in self.path:
            status, body = 200, b"<ListBucketResult><KeyCount>0</KeyCount></ListBucketResult>"
        else:
            status, body = 404, b""
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def log_message(self, format: str, *args: object) -> None:
        pass


@pytest.fixture
def bucket(monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in {
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
        }.items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield
        server.shutdown()


@pytest.mark.usefixtures("bucket")
def test_s3_objects_are_read_and_refusals_explained() -> None:
    url = "s3://bucket/reviews.csv"
    assert read_dataset(url).texts == ("good beer", "bad beer")
    assert source_files(Path(url)) == {url: SHA256}
    with pytest.raises(InputError, match="does not exist"):
        read_dataset("s3://bucket/absent.csv")
    with pytest.raises(InputError, match="cannot be read.*AWS credentials"):
        read_dataset("s3://bucket/private.csv")
