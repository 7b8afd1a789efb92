"""Trees from a CoNLL-U file, found by their text."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import Any

from explaincheck import storage
from explaincheck.errors import InputError
from explaincheck.text.decoding import decode
from explaincheck.text.passage import Passage
from explaincheck.text.sources import file_name, list_files, read_bytes
from explaincheck.text.table import quote
from explaincheck.text.trees import Sentence, Tree, align, letters, shared_length


def read_sentences(path: str) -> Iterator[Sentence]:
    """A multiword token is one form. Empty nodes are not in the text, and are left out."""
    import conllu
    from conllu.exceptions import ParseException

    text, _ = decode(path, read_bytes(path))
    try:
        for number, rows in enumerate(filter(None, conllu.parse(text)), 1):
            yield _sentence(rows, f"Sentence {number} of {path}")
    except ParseException as error:
        raise InputError(f"{path} is not CoNLL-U: {error}.") from None


def _sentence(rows: Any, place: str) -> Sentence:
    found, spanned = Sentence([], [], [], []), 0
    for row in rows:
        number = row["id"]
        if isinstance(number, tuple):
            if number[1] == "-":
                found.forms.append(row["form"])
                spanned = number[2]
            continue
        if number != len(found.heads) + 1 or row.get("head") is None or row["head"] < 0:
            raise InputError(f"{place} must number its words from 1, and give each a head.")
        if number > spanned:
            found.forms.append(row["form"])
        found.owners.append(len(found.forms) - 1)
        found.heads.append(row["head"] - 1)
        found.relations.append(row.get("deprel") or "")
    return found


class Treebank:
    """A text may be any run of the file's sentences."""

    def __init__(self, source: str) -> None:
        path = list_files(source)[0]
        self.name = file_name(path)
        self._sentences = {letters(one.text): one for one in reversed(list(read_sentences(path)))}
        self._sentences.pop("", None)
        if not self._sentences:
            raise InputError(f"{path} holds no sentence in CoNLL-U.")
        self._keys = sorted(self._sentences)
        self._lengths = sorted(set(map(len, self._keys)))
        self.identity = storage.digest(self._sentences)

    def parse(self, passage: Passage, *, cut: bool = False) -> Tree:
        """With `cut`, a text may end in the middle of a sentence."""
        return align(passage, [self._cover(text, cut) for text in passage.texts], self.name)

    def _cover(self, text: str, cut: bool) -> list[Sentence]:
        wanted = letters(text)
        # For each length of the text's beginning, the fewest sentences that make it up.
        covers: dict[int, list[str]] = {0: []}
        for start in range(len(wanted)):
            for length in self._lengths if start in covers else ():
                if start + length > len(wanted):
                    break
                if (key := wanted[start : start + length]) in self._sentences:
                    covers.setdefault(start + length, [*covers[start], key])
        for start in sorted(covers, reverse=True):
            rest = wanted[start:]
            if not rest or (cut and self._nearest(rest).startswith(rest)):
                keys = covers[start] + [self._nearest(rest)] * bool(rest)
                return [self._sentences[key] for key in keys]
        rest = wanted[max(covers) :]
        raise InputError(
            f"The trees of {self.name} do not match the text {quote(text)}: none is for "
            f"{quote(rest)}. The nearest is {quote(self._sentences[self._nearest(rest)].text)}."
        )

    def _nearest(self, text: str) -> str:
        place = bisect_left(self._keys, text)
        around = self._keys[max(0, place - 1) : place + 1]
        return max(reversed(around), key=lambda key: shared_length(key, text))
