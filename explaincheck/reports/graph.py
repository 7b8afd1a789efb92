"""Lays out a run's artifacts from left to right, so that no arrow passes behind a box.

An arrow turns in the first gap and then runs along its target's row. Only a chain of artifacts,
such as a testbed and its test, shares a row, so that row is clear.
"""

import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from explaincheck import storage
from explaincheck.reports.provenance import Origin, source_digests

SOURCE = "source"
COLUMNS = {
    SOURCE: "Source files",
    "dataset": "Dataset",
    "testbed": "Testbeds",
    "model": "Models",
    "survey": "Surveys",
    "test": "Tests",
    "fit": "Fits",
    "attributions": "Attributions",
    "probe": "Probes",
    "perturbations": "Perturbations",
    "scores": "Scores",
}
WIDTH, HEIGHT, COLUMN_GAP, ROW_GAP, HEADER, MARGIN = 136, 40, 28, 8, 30, 2
LABEL_LENGTH = 18
# A source file and an artifact could have the same name.
Key = tuple[bool, str]


@dataclass(frozen=True)
class Box:
    name: str
    label: str
    digest: str
    is_source: bool
    faulty: bool
    x: int
    y: int


@dataclass(frozen=True)
class Arrow:
    start: Box
    end: Box

    @property
    def path(self) -> str:
        x, y, level = self.start.x + WIDTH, self.start.y + HEIGHT // 2, self.end.y + HEIGHT // 2
        bend, turned = x + COLUMN_GAP // 3, x + COLUMN_GAP - 6
        return f"M{x} {y}C{bend + 4} {y} {bend} {level} {turned} {level}H{self.end.x - 1}"


@dataclass(frozen=True)
class Graph:
    width: int
    height: int
    # Each column's title, by its left edge.
    columns: dict[int, str]
    boxes: list[Box]
    arrows: list[Arrow]
    box_width: int = WIDTH
    box_height: int = HEIGHT


def lay_out(artifacts: Sequence[Origin], faulty: Collection[str]) -> Graph:
    """`faulty` holds places of artifacts and paths of source files."""
    sources = source_digests(artifacts)
    kinds = {(True, path): SOURCE for path in sources}
    kinds |= {(False, one.place): one.kind for one in artifacts}
    digests = {(True, path): digest for path, digest in sources.items()}
    digests |= {(False, one.place): storage.digest(one.files) for one in artifacts}
    used = [kind for kind in dict.fromkeys([*COLUMNS, *kinds.values()]) if kind in kinds.values()]
    columns = {key: used.index(kind) for key, kind in kinds.items()}
    parents = _direct_parents(artifacts, columns)
    rows = _rows(kinds, columns, parents)
    boxes = {
        (is_source, name): Box(
            name,
            _label(name),
            digests[is_source, name],
            is_source,
            name in faulty,
            _left(columns[is_source, name]),
            HEADER + row * (HEIGHT + ROW_GAP),
        )
        for (is_source, name), row in rows.items()
    }
    return Graph(
        width=_left(len(used)) - COLUMN_GAP + MARGIN,
        height=HEADER + (max(rows.values(), default=0) + 1) * (HEIGHT + ROW_GAP),
        columns={_left(index): COLUMNS.get(kind, kind) for index, kind in enumerate(used)},
        boxes=list(boxes.values()),
        arrows=[Arrow(boxes[one], boxes[key]) for key in parents for one in parents[key]],
    )


def _left(column: int) -> int:
    return MARGIN + column * (WIDTH + COLUMN_GAP)


def _direct_parents(
    artifacts: Sequence[Origin], columns: Mapping[Key, int]
) -> dict[Key, list[Key]]:
    """Leaves out an input that is reached through another, and any that a damaged record names."""
    parents: dict[Key, list[Key]] = {}
    ancestors: dict[Key, set[Key]] = {}
    for one in sorted(artifacts, key=lambda one: columns[False, one.place]):
        key = False, one.place
        named = [*((True, path) for path in one.sources), *((False, p) for p in one.inputs)]
        known = [other for other in named if other in columns and columns[other] < columns[key]]
        indirect = {far for near in known for far in ancestors.get(near, ())}
        parents[key] = [other for other in known if other not in indirect]
        ancestors[key] = indirect | set(known)
    return parents


def _rows(
    kinds: Mapping[Key, str], columns: Mapping[Key, int], parents: Mapping[Key, Sequence[Key]]
) -> dict[Key, int]:
    children = {key: [other for other in parents if key in parents[other]] for key in kinds}
    rows: dict[Key, int] = {}

    def place(key: Key, row: int) -> None:
        rows[key] = row
        for child in children[key]:
            if child not in rows and kinds[child] != "scores":
                chained = parents[child] == [key] and children[key] == [child]
                place(child, row if chained else max(rows.values()) + 1)

    for key in parents:
        if key not in rows and kinds[key] != "scores":
            place(key, max(rows.values(), default=-1) + 1)
    # Scores stand level with the middle of their inputs, and a source with its first reader.
    for key in [*parents, *kinds]:
        if key not in rows:
            near = sorted(rows[other] for other in parents.get(key, children[key]) if other in rows)
            row = near[len(near) // 2 if key in parents else 0] if near else 0
            taken = {rows[other] for other in rows if columns[other] == columns[key]}
            while row in taken:
                row += 1
            rows[key] = row
    return rows


def _label(name: str) -> str:
    """The last part of a path, shortened in the middle: its two ends tell names apart."""
    last = name.rstrip("/").rpartition("/")[2]
    wide = any(unicodedata.east_asian_width(character) in "WF" for character in last)
    room = LABEL_LENGTH // 2 if wide else LABEL_LENGTH
    return last if len(last) <= room else f"{last[: room // 2 - 2]}…{last[-room // 2 :]}"
