"""How columns are chosen, and how their cells become labels."""

import dataclasses
import json
from pathlib import Path

import pytest

from explaincheck.errors import InputError
from explaincheck.text.dataset import Label, Task, read_dataset
from explaincheck.text.inspection import inspect


def save(folder: Path, content: str) -> Path:
    path = folder / "reviews.csv"
    path.write_text(content, encoding="utf-8")
    return path


def label_of(folder: Path, cells: str, task: Task = "auto", separator: str = "\t") -> Label:
    """Read a label column whose cells are given with bars between them."""
    rows = [("text", "label"), *((f"review {i}", cell) for i, cell in enumerate(cells.split("|")))]
    return read_dataset(save(folder, "\n".join(map(separator.join, rows))), task=task).labels[0]


@pytest.mark.parametrize(
    ("cells", "classes", "values"),
    [
        ("pos|neg|POS | Neg.|ｐｏｓ", ("neg", "pos"), (1, 0, 1, 0, 1)),
        ("1|0|1.0|-0", ("0", "1"), (1, 0, 1, 0)),
        ("1|-1|+1", ("-1", "1"), (1, 0, 1)),
        ("TRUE|false|None", ("false", "true"), (1, 0)),
        ("+|-", ("+", "-"), (0, 1)),
        ("spam|none|N/A|ad|-", ("ad", "none", "spam"), (2, 1, 0)),
    ],
)
def test_classes(
    tmp_path: Path, cells: str, classes: tuple[str, ...], values: tuple[int, ...]
) -> None:
    label = label_of(tmp_path, cells)
    assert (label.classes, label.values, label.scale) == (classes, values, None)
    assert label.task == ("binary" if len(classes) == 2 else "multiclass")


@pytest.mark.parametrize(
    ("cells", "scale"),
    [
        ("1|2|5", (1, 5)),
        ("-2|-1|2", (-2, 2)),
        ("0|0,25|1", (0, 1)),
        ("0|0,125|0,5", (0, 0.5)),
        ("1,0|1,125|1,5", (1, 1.5)),
        ("0%|25 %|100%", (0, 100)),
        ("1 star|2 Stars|5", (1, 5)),
        ("1|NA|none|#N/A|2||5", (1, 5)),
    ],
)
def test_ratings_are_rescaled(tmp_path: Path, cells: str, scale: tuple[float, float]) -> None:
    assert label_of(tmp_path, cells) == Label("label", "rating", (), scale, (0, 0.25, 1))


def test_the_task_flag_overrides_the_guess(tmp_path: Path) -> None:
    assert label_of(tmp_path, "10|2|1", "classes").classes == ("1", "2", "10")
    assert label_of(tmp_path, "1|5", "rating").scale == (1, 5)
    assert label_of(tmp_path, "1|2|other", "classes").classes == ("1", "2", "other")


def test_semicolons_settle_a_comma_before_three_digits(tmp_path: Path) -> None:
    assert label_of(tmp_path, "1|3,667|2", separator=";").scale == (1, 3.667)


@pytest.mark.parametrize(
    ("cells", "task", "cause"),
    [
        ("1|2|five", "auto", "line 4: 'five'.*--task classes"),
        ("1|2|inf", "auto", "line 4: 'inf'"),
        ("pos|neg|1", "auto", "line 4: '1'.*among names"),
        ("pos|neg", "rating", "line 2: 'pos'.*--task rating"),
        ("1|3,667|2", "auto", "line 3: '3,667'.*thousands"),
        ("1,5|1.250|2", "auto", "line 3: '1.250'.*thousands"),
        ("4/5|8/10|1/5", "auto", "line 3: '8/10'.*one scale"),
        ("1e308|-1e308|0", "auto", "too large"),
        ("NA|NA", "auto", "has no labels"),
    ],
)
def test_doubtful_labels_are_refused(tmp_path: Path, cells: str, task: Task, cause: str) -> None:
    with pytest.raises(InputError, match=cause):
        label_of(tmp_path, cells, task)


def test_a_misspelt_class_is_pointed_out(tmp_path: Path) -> None:
    path = save(tmp_path, "text,label\n" + "good,pos\nbad,neg\n" * 20 + "fine,pso\n")
    assert "misspelt: 'pso'" in read_dataset(path).notes[0]


TWO_OF_EACH = """user_id,headline,story,stars @ 5 (avg),Taste
u1,A very good pint,Poured clear and tasted fresh,4.5,good
u1,Not for me at all,Flat and far too sweet,,bad
u2,Nothing to say here, ,3,good
,Fine on a hot day,Light with a dry finish,2.5,good
u3,Forgot to rate it,It was dark and strong,,
u4,Never again for me,Sour in a bad way,0.5,bad
"""


def test_ambiguous_columns_are_listed_with_their_flag(tmp_path: Path) -> None:
    path = save(tmp_path, TWO_OF_EACH)
    with pytest.raises(InputError, match="'headline', 'story'.*--text"):
        read_dataset(path)
    with pytest.raises(InputError, match=r"'stars @ 5 \(avg\)', 'Taste'.*--label"):
        read_dataset(path, text="story")
    with pytest.raises(InputError, match="no column 'smell'.*--label.*'Taste'"):
        read_dataset(path, text="story", labels=["smell"])
    with pytest.raises(InputError, match="both the text and a label"):
        read_dataset(path, text="story", labels=["story"])


def test_named_columns_stay_aligned_when_rows_are_skipped(tmp_path: Path) -> None:
    dataset = read_dataset(
        save(tmp_path, TWO_OF_EACH),
        text="STORY",
        labels=["stars @ 5 (avg)", " taste", "Taste"],
        group="user id",
    )
    assert dataset.skipped == {"empty text": 1, "no label": 1}
    assert dataset.ids == ("0", "1", "3", "5")
    assert dataset.groups == ("u1", "u1", "3", "u4")
    assert dataset.labels == (
        Label("stars @ 5 (avg)", "rating", (), (0.5, 4.5), (1, None, 0.5, 0)),
        Label("Taste", "binary", ("bad", "good"), None, (1, 0, 1, 0)),
    )


def test_usual_names_win_and_the_alternatives_are_noted(tmp_path: Path) -> None:
    content = TWO_OF_EACH.replace("story", "Review Text").replace("Taste", "label")
    dataset = read_dataset(save(tmp_path, content))
    assert (dataset.text_column, dataset.labels[0].name) == ("Review Text", "label")
    assert "--text could also name 'headline'" in dataset.notes[0]
    assert "--label could also name 'stars @ 5 (avg)'" in dataset.notes[1]


def test_ids_dates_and_links_are_not_candidates(tmp_path: Path) -> None:
    rows = (f"{i},2024-01-0{i % 2 + 1},https://a.example/b/{i},啤酒很好,{i % 2}" for i in range(20))
    dataset = read_dataset(save(tmp_path, "\n".join(["nr,day,link,评论,好评", *rows])))
    assert (dataset.text_column, dataset.labels[0].name) == ("评论", "好评")


def test_a_repeated_column_name_is_refused(tmp_path: Path) -> None:
    with pytest.raises(InputError, match="2 columns named 'label'"):
        read_dataset(save(tmp_path, "text,label,label\ngood,1,0\n"), labels=["label"])


@pytest.mark.parametrize(
    ("second", "ids"), [("b", ("a", "b")), ("a", ("0", "1")), ("", ("0", "1"))]
)
def test_own_ids_are_kept_only_when_unique(
    tmp_path: Path, second: str, ids: tuple[str, str]
) -> None:
    assert read_dataset(save(tmp_path, f"ID,text,label\na,good,1\n{second},bad,0\n")).ids == ids


def test_inspection_describes_a_file_too_small_to_train_on(tmp_path: Path) -> None:
    path = save(tmp_path, "text,label\nGood beer!,pos\ngood  beer !,pos\n\u200b,neg\nbad,neg\n")
    report = json.loads(json.dumps(dataclasses.asdict(inspect(path))))
    assert "too few labelled rows" in report.pop("problems")[0]
    assert report.pop("examples")[2] == {
        "id": "3",
        "text": "bad",
        "labels": {"label": "neg"},
        "second": None,
    }
    counts = {"neg": 1, "pos": 2}
    assert report == {
        "rows": 3,
        "skipped": 1,
        "skipped_reasons": {"empty text": 1},
        "text_columns": ["text"],
        "label_columns": ["label"],
        "task": "binary",
        "digest": read_dataset(path).digest,
        "labels": [
            {"name": "label", "task": "binary", "counts": counts, "scale": None, "missing": 0}
        ],
        "lengths": {"min": 1, "median": 3, "max": 3},
        "duplicates": 1,
        "notes": [],
    }
