import pytest
from hypothesis import given
from hypothesis import strategies as st

from explaincheck.errors import InputError
from explaincheck.text.dataset import read_dataset
from explaincheck.text.passage import Passage
from explaincheck.text.units import units_of

TEXTS = st.text("ab .,!?'\"-)好é👍", max_size=30)


@pytest.mark.parametrize(
    ("text", "kept", "spelled"),
    [
        ("It's good, really.", [0, 1, 2, 3, 4], "It's good, really."),
        ("well-made film", [0, 2, 3], "well made film"),
        ("很好吃", [0, 2], "很吃"),
        ("a (b) c", [0, 2, 4], "a b c"),
    ],
)
def test_kept_tokens_stand_as_they_did_and_make_no_new_word(text, kept, spelled):
    assert Passage.read(text).spell(kept) == spelled


@pytest.mark.parametrize(
    ("name", "units"),
    [
        ("word", ["Dr.", "No", "left.", "Why?", "So", "sad"]),
        ("ngram:3", ["Dr. No", "left. Why", "?", "So sad"]),
        ("sentence", ["Dr. No left.", "Why?", "So sad"]),
    ],
)
def test_units_of_a_pair(name, units):
    passage = Passage.read("Dr. No left. Why?", "So sad")
    assert [passage.spell(unit) for unit in units_of(passage, name)] == units


@given(TEXTS, TEXTS, st.sampled_from(["token", "word", "ngram:2", "sentence"]))
def test_units_partition_the_tokens_and_keep_to_one_text(first, second, name):
    passage = Passage.read(first, second)
    units = units_of(passage, name)
    assert [position for unit in units for position in unit] == list(range(len(passage)))
    assert all((unit[0] < passage.boundary) == (unit[-1] < passage.boundary) for unit in units)


def test_a_pair_is_cut_from_its_longer_text():
    cut = Passage.read("a b c d e f", "g h").cut(5)
    assert ("".join(cut), cut.boundary) == ("abcgh", 3)


def test_pairs_are_found_by_their_usual_names_and_grouped_by_their_first_text(tmp_path):
    path = tmp_path / "pairs.csv"
    path.write_text(
        "premise,hypothesis,label\nA dog runs,It moves,yes\nA dog runs,It sleeps,no\nA,,no"
    )
    found = read_dataset(path)
    assert (found.seconds, dict(found.skipped)) == (("It moves", "It sleeps"), {"empty text": 1})
    assert found.groups[0] == found.groups[1]
    with pytest.raises(InputError, match="two different columns"):
        read_dataset(path, text="premise", second="premise")
