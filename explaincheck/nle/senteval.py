"""The files of SentEval's ten tasks (Conneau and Kiela, "SentEval"), found by their names."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from explaincheck.errors import InputError
from explaincheck.text.dataset import read_dataset
from explaincheck.text.decoding import decode
from explaincheck.text.sources import DEMOS, read_bytes

Row = tuple[tuple[str, ...], str]
Files = Mapping[str, Path]


class Task(NamedTuple):
    """Without test rows it is cross-validated. STS14 has only test rows, in several parts."""

    name: str
    training: list[Row]
    tests: list[list[Row]]


def _lines(path: Path) -> list[str]:
    try:
        text = decode(str(path), read_bytes(str(path)))[0]
    except InputError:
        # The published files mix Latin-1 into UTF-8.
        text = read_bytes(str(path)).decode("latin-1").replace("\r\n", "\n")
    return text.removesuffix("\n").split("\n")


def _rows(path: Path, read: Callable[[list[str]], Row], header: bool = False) -> list[Row]:
    rows = []
    for number, line in enumerate(_lines(path), 1):
        try:
            rows += [read(line.split("\t"))] if line.strip() and number > header else []
        except (IndexError, ValueError):
            raise InputError(f"Line {number} of {path} lacks a field of its task.") from None
    return rows


def _question(cells: list[str]) -> Row:
    label, text = cells[0].split(" ", 1)
    return (text,), label[: label.index(":")]


_BY_CLASS = {
    "MR": ("rt-polarity.pos", "rt-polarity.neg"),
    "CR": ("custrev.pos", "custrev.neg"),
    "SUBJ": ("subj.subjective", "subj.objective"),
    "MPQA": ("mpqa.pos", "mpqa.neg"),
}
_SICK = ("sick_train.txt", "sick_test_annotated.txt")
_SPLIT: dict[str, tuple[tuple[str, str], Callable[[list[str]], Row], bool]] = {
    "SST2": (("sentiment-train", "sentiment-test"), lambda c: ((c[0],), str(int(c[1]))), False),
    "TREC": (("train_5500.label", "trec_10.label"), _question, False),
    "MRPC": (
        ("msr_paraphrase_train.txt", "msr_paraphrase_test.txt"),
        lambda c: ((c[3], c[4]), str(int(c[0]))),
        True,
    ),
    "SICK-E": (_SICK, lambda c: ((c[1], c[2]), c[4].strip().lower()), True),
    "SICK-R": (_SICK, lambda c: ((c[1], c[2]), str(float(c[3]))), True),
}
NAMES = [*_BY_CLASS, *_SPLIT, "STS14"]


def read_tasks(source: str | Path) -> list[Task]:
    """Those that the folder holds, at any depth."""
    if str(source) == DEMOS[1]:
        data = read_dataset(str(source))
        labels = map(str, data.labels[0].values)
        return [
            Task("MR", [((t,), label) for t, label in zip(data.texts, labels, strict=True)], [])
        ]
    folder = Path(source).expanduser()
    # SentEval's download also has the five-class SST, and STS of other years, under these names.
    paths = sorted(p for p in folder.rglob("*") if p.is_file() and p.parent.name != "fine")
    files = {p.name.lower().removesuffix(".gz"): p for p in paths}
    similarity = [p for p in paths if p.name.lower().startswith("sts.input.")]
    similarity = [p for p in similarity if "14" in p.parent.name] or similarity
    tasks = list(_tasks(files))
    if similarity:
        tasks.append(Task("STS14", [], list(map(_similarities, similarity))))
    if not tasks:
        raise InputError(
            f"{folder} holds no task of SentEval. Name a folder with files such as "
            f"rt-polarity.pos, or {DEMOS[1]}."
        )
    return tasks


def _tasks(files: Files) -> Iterator[Task]:
    def both(names: tuple[str, str]) -> bool:
        if len(missing := set(names) - set(files)) == 1:
            raise InputError(f"{files[(set(names) - missing).pop()]} needs {missing.pop()} too.")
        return not missing

    for task, names in _BY_CLASS.items():
        if both(names):
            rows: list[Row] = [((x,), n) for n in names for x in _lines(files[n]) if x.strip()]
            yield Task(task, rows, [])
    for task, (names, read, header) in _SPLIT.items():
        if both(names):
            training, test = (_rows(files[name], read, header) for name in names)
            yield Task(task, training, [test])


def _similarities(inputs: Path) -> list[Row]:
    """A blank score means that the pair is left out."""
    scores = inputs.with_name(f"{inputs.name[:3]}.gs{inputs.name[9:]}")
    try:
        cells = zip((line.split("\t") for line in _lines(inputs)), _lines(scores), strict=True)
        return [((c[0], c[1]), str(float(score))) for c, score in cells if score.strip()]
    except InputError:
        raise
    except (IndexError, ValueError):
        raise InputError(f"{scores} needs a score for each two sentences of {inputs}.") from None
