import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from explaincheck.errors import InputError
from explaincheck.lineage.privacy import redact
from explaincheck.names import check_distinct, safe_name


@given(st.text(max_size=80))
@example("stars @ 5 (avg)")
@example("../../x")
@example("--force")
@example("${seed}")
@example("a" * 500)
def test_any_name_becomes_plain(name):
    assert re.fullmatch(r"[a-z0-9_][a-z0-9_-]{0,46}", safe_name(name))


def test_plain_names_stay_and_similar_ones_differ():
    assert [safe_name(name) for name in ("food", "lime-defaults")] == ["food", "lime-defaults"]
    alike = ["a b", "a-b", "A-B", "a/b", "-a-b", "味", "香", "", "x" * 50, "y" + "x" * 50]
    assert len(set(map(safe_name, alike))) == len(alike)


def test_names_that_would_share_files_are_refused():
    check_distinct(["Food", "food", "food"], "labels")
    with pytest.raises(InputError, match="would share files"):
        check_distinct(["Food", safe_name("Food")], "labels")


@pytest.mark.parametrize(
    "name", ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "MLFLOW_TRACKING_PASSWORD", "HF_TOKEN"]
)
def test_the_environments_secrets_are_removed(monkeypatch, name):
    monkeypatch.setenv(name, "made/up+value")
    assert redact("made/up+value was refused") == f"<{name}> was refused"


@pytest.mark.parametrize("user", ["me", "me:word", "me:p@ss", "me%40x:w%2Frd"])
def test_users_are_removed_from_addresses(user):
    assert redact(f"at postgresql://{user}@db:5432/a@b") == "at postgresql://db:5432/a@b"


def test_ordinary_text_is_left_alone(monkeypatch):
    monkeypatch.setenv("SOME_PASSWORD", "the")
    monkeypatch.setenv("TOKENIZERS_MODE", "parallel")
    text = "the parallel run of me@example.org read s3://bucket/a@b.csv"
    assert redact(text) == text
