import hashlib
from pathlib import Path

import pytest

from explaincheck import storage
from explaincheck.errors import InputError
from explaincheck.seeds import derive_rng, derive_seed


class Note(storage.Versioned):
    text: str
    weight: float = 0


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("fault", [OSError, KeyboardInterrupt])
def test_an_interrupted_write_leaves_the_old_file(tmp_path, fault):
    path = tmp_path / "file"
    storage.write_bytes(path, b"old")

    def pieces():
        yield b"new"
        assert path.read_bytes() == b"old"
        raise fault

    with pytest.raises(fault):
        storage.write_bytes(path, pieces())
    assert (path.read_bytes(), names(tmp_path)) == (b"old", ["file"])


def test_a_folder_appears_whole_or_not_at_all(tmp_path):
    path = tmp_path / "folder"
    for name in ("first", "second"):
        with storage.new_folder(path) as folder:
            (folder / name).touch()
    with pytest.raises(KeyboardInterrupt), storage.new_folder(path) as folder:
        (folder / "third").touch()
        raise KeyboardInterrupt
    assert (names(tmp_path), names(path)) == (["folder"], ["second"])


def test_a_failed_replacement_puts_the_old_folder_back(tmp_path):
    storage.write_bytes(tmp_path / "folder" / "old", b"")
    with pytest.raises(FileNotFoundError):
        storage.replace_folder(tmp_path / "gone", tmp_path / "folder")
    assert (names(tmp_path), names(tmp_path / "folder")) == (["folder"], ["old"])


def test_any_text_survives_json_lines(tmp_path):
    notes = [Note(text=text) for text in ("a\nb", "\u2028\x85", "好 👍🏽", '"\\', "")]
    storage.write_lines(tmp_path / "notes", notes)
    placed = list(storage.read_placed_lines(tmp_path / "notes", Note))
    assert [note for _, _, note in placed] == notes
    assert [storage.read_line_at(tmp_path / "notes", at, Note) for _, at, _ in placed] == notes


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf", b"\xef\xbb\xbf\r\n", b"\n \n"])
def test_marks_and_blank_lines_are_passed_over(tmp_path, start):
    (tmp_path / "notes").write_bytes(start + b'{"text": "a", "later": 1}\r\n\r\n{"text": "b"}')
    assert [note.text for note in storage.read_lines(tmp_path / "notes", Note)] == ["a", "b"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"format_version": 2, "other": 1}', "format version 2.*Upgrade"),
        (b'{"text": "a", "weight": NaN}', "weight.*finite"),
        (b'{"text": "a"', "Invalid JSON"),
        (b'{"text": "\xe9"}', "Invalid JSON"),
        (b"{}", "text: Field required"),
        pytest.param(b"[" * 100_000, "cannot be used", id="deep"),
        ('{"text": "a"}'.encode("utf-16"), "UTF-16"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, content, message):
    (tmp_path / "note.json").write_bytes(content)
    with pytest.raises(InputError, match=f"note.json.*{message}"):
        storage.read_json(tmp_path / "note.json", Note)


def test_a_missing_file_or_a_folder_is_refused(tmp_path):
    for path in (tmp_path, Path(tmp_path, "missing")):
        with pytest.raises(InputError, match="Cannot read"):
            storage.read_json(path, Note)


def test_nan_is_never_written(tmp_path):
    with pytest.raises(ValueError, match="JSON"):
        storage.write_lines(tmp_path / "rows", [[1.0], [float("nan")]])
    assert not names(tmp_path)


def test_digests_follow_content(tmp_path):
    assert storage.digest({"a": 1, "b": 2}) == storage.digest({"b": 2, "a": 1})
    assert storage.digest("ab", "c") != storage.digest("a", "bc")
    storage.write_bytes(tmp_path / "a" / "b", b"x")
    assert storage.file_digests(tmp_path) == {"a/b": hashlib.sha256(b"x").hexdigest()}


def test_seeds_are_fixed_by_their_parts():
    expected = int(hashlib.sha256(b'[0, "r1", "lime"]').hexdigest()[:16], 16) // 2
    assert derive_seed(0, "r1", "lime") == expected
    assert len({derive_seed(*parts) for parts in [(1, "23"), (12, "3"), ("1", "23")]}) == 3
    assert derive_rng(-1, "a").random() == derive_rng(-1, "a").random()
