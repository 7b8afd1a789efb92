"""Aligns and merges every sentence of CoNLL-U files, and asserts that the units are sound."""

import argparse
from collections.abc import Callable

import conllu
import numpy as np

from benchmarks.tables import print_table
from explaincheck.explainers.merging import merged_by
from explaincheck.game import Floats
from explaincheck.text.passage import Passage
from explaincheck.text.sources import file_name, read_bytes
from explaincheck.text.treebank import Treebank
from explaincheck.text.trees import subtrees


def check(path: str) -> list[object]:
    bank, rng, phrases = Treebank(path), np.random.default_rng(0), 0
    texts = [one.metadata["text"] for one in conllu.parse(read_bytes(path).decode())]
    # Scores under which every candidate merges, and scores under which any may.
    scorers: list[Callable[[list[int]], Floats]] = [
        lambda owners: np.bincount(owners, minlength=len(owners))[None].astype(float) ** 2,
        lambda owners: rng.normal(size=(1, len(owners))),
    ]
    for passage in map(Passage.read, texts):
        tree = bank.parse(passage)
        assert [position for word in tree.words for position in word] == list(range(len(passage)))
        below = [w for w, head in zip(subtrees(tree.heads), tree.heads, strict=True) if head >= 0]
        for score in scorers:
            units = merged_by(score, tree.heads, 1.0).units
            assert sorted(word for unit in units for word in unit) == list(range(len(tree.words)))
            assert all(len(unit) == 1 or unit in below for unit in units)
            phrases += sum(len(unit) > 1 for unit in units)
    return [file_name(path), len(texts), phrases]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    rows = list(map(check, parser.parse_args().files))
    print_table("All units are sound", ["File", "Sentences", "Phrases formed"], rows)


if __name__ == "__main__":
    main()
