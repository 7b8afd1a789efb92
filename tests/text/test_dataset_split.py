from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import pytest

from explaincheck.errors import InputError
from explaincheck.text.dataset import Dataset, read_dataset
from explaincheck.text.split import check_trainable, hold_out

TEXTS = [f"review {index}" for index in range(200)]


def unlabelled(texts: Sequence[str], groups: Sequence[str] = ()) -> Dataset:
    ids = tuple(map(str, range(len(texts))))
    return Dataset("reviews", "text", ids, tuple(texts), tuple(groups or ids), (), {}, (), "")


def test_the_split_follows_the_seed_and_not_the_row_order() -> None:
    def held(texts: list[str], seed: int) -> set[str]:
        return set(compress(texts, hold_out(unlabelled(texts), 40, seed)))

    assert len(held(TEXTS, 0)) == 40
    assert held(TEXTS, 0) == held(TEXTS[::-1], 0) != held(TEXTS, 1)


def test_duplicates_and_groups_stay_together_through_a_chain() -> None:
    texts = ["first", "Good beer!", "good  BEER !", "last", *TEXTS[:16]]
    dataset = unlabelled(texts, ["a", "a", "b", "b", *TEXTS[:16]])
    sides = {tuple(hold_out(dataset, 10, seed)[:4]) for seed in range(30)}
    assert sides == {(True,) * 4, (False,) * 4}


def test_the_smallest_group_is_held_out_when_none_fits() -> None:
    dataset = unlabelled(TEXTS[:8], list("aaaaabbb"))
    assert hold_out(dataset, 2, seed=0) == [False] * 5 + [True] * 3
    assert not any(hold_out(dataset, 0, seed=0))


def test_a_single_group_cannot_be_split() -> None:
    with pytest.raises(InputError, match="cannot be split.*--group"):
        hold_out(unlabelled(TEXTS, ["a"] * 200), 40, seed=0)


def labelled(folder: Path, cells: Sequence[object]) -> Dataset:
    path = folder / "reviews.csv"
    path.write_text("text,label\n" + "".join(f"review {i},{c}\n" for i, c in enumerate(cells)))
    return read_dataset(path)


@pytest.mark.parametrize("cells", [[0, 1] * 50, [index / 7 for index in range(100)]])
def test_a_hundred_rows_are_enough(tmp_path: Path, cells: list[object]) -> None:
    check_trainable(labelled(tmp_path, cells))


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["Pos", "pos"] * 60, "only one class, 'pos'"),
        ([0, 1] * 49 + [1, "", ""], "too few labelled rows to train on: 99"),
        (range(1000, 1300, 3), "looks like an id"),
        ([f"user{index // 3 * 2 + index % 3 // 2}" for index in range(120)], "looks like an id"),
    ],
)
def test_what_cannot_be_learnt_is_refused(
    tmp_path: Path, cells: Sequence[object], cause: str
) -> None:
    with pytest.raises(InputError, match=cause):
        check_trainable(labelled(tmp_path, cells))
