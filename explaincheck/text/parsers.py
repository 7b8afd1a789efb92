"""Dependency parsers: spaCy, Stanza, or a file of trees. None downloads anything."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

from explaincheck.errors import InputError
from explaincheck.libraries import library_versions
from explaincheck.text.passage import Passage
from explaincheck.text.treebank import Treebank
from explaincheck.text.trees import Sentence, Tree, align

DEFAULT_PARSER = "spacy:en_core_web_sm"


class Parser(Protocol):
    @property
    def identity(self) -> str:
        """All that decides its trees."""

    def parse(self, passage: Passage, *, cut: bool = False) -> Tree: ...


def is_library(name: str) -> bool:
    return name.partition(":")[0] in _LIBRARIES


def find_parser(name: str) -> Parser:
    """spacy:MODEL, stanza:LANGUAGE, or the path of a CoNLL-U file."""
    return Library(name, _load(name).version) if is_library(name) else Treebank(name)


class _Loaded(NamedTuple):
    version: str
    sentences: Callable[[str], Iterator[Sentence]]


@dataclass(frozen=True)
class Library:
    name: str
    identity: str

    def parse(self, passage: Passage, *, cut: bool = False) -> Tree:
        loaded = _load(self.name)
        if loaded.version != self.identity:
            raise InputError(f"The parser is {loaded.version} here, but {self.identity} elsewhere.")
        found = [list(loaded.sentences(text)) if text else [] for text in passage.texts]
        return align(passage, found, self.identity)


@lru_cache(4)
def _load(name: str) -> _Loaded:
    library, _, model = name.partition(":")
    try:
        return _LIBRARIES[library](model)
    except ImportError:
        raise InputError(
            f'This parser needs the {library} extra: in the checkout, run `pip install ".'
            f'[{library}]"`. Or give trees in CoNLL-U with --parse.'
        ) from None


def _spacy(model: str) -> _Loaded:
    import spacy

    model = model or DEFAULT_PARSER.partition(":")[2]
    try:
        pipeline = spacy.load(model, exclude=["ner", "lemmatizer"])
    except OSError:
        raise InputError(
            f"spaCy has no model {model}. Run `python -m spacy download {model}`, or give trees "
            "in CoNLL-U with --parse."
        ) from None

    def sentences(text: str) -> Iterator[Sentence]:
        words = pipeline(text)
        if not words.has_annotation("DEP"):
            raise InputError(f"spaCy's model {model} has no dependency parser.")
        yield Sentence(
            [word.text for word in words],
            list(range(len(words))),
            [-1 if word.head == word else word.head.i for word in words],
            [word.dep_ for word in words],
        )

    meta = pipeline.meta
    name = f"{meta['lang']}_{meta['name']} {meta['version']}"
    return _Loaded(f"spaCy {library_versions(['spacy'])['spacy']}, {name}", sentences)


def _stanza(language: str) -> _Loaded:
    import stanza

    language = language or "en"
    try:
        pipeline = stanza.Pipeline(
            language, processors="tokenize,pos,lemma,depparse", download_method=None, verbose=False
        )
    except (OSError, ValueError):
        raise InputError(
            f'Stanza has no model for {language}. Run `python -c "import '
            f"stanza; stanza.download('{language}')\"`, or give trees in CoNLL-U with --parse."
        ) from None
    version = f"Stanza {library_versions(['stanza'])['stanza']}, {language}"
    return _Loaded(version, lambda text: map(from_stanza, pipeline(text).sentences))


def from_stanza(sentence: Any) -> Sentence:
    return Sentence(
        [token.text for token in sentence.tokens],
        [number for number, token in enumerate(sentence.tokens) for _ in token.words],
        [word.head - 1 for word in sentence.words],
        [word.deprel for word in sentence.words],
    )


_LIBRARIES = {"spacy": _spacy, "stanza": _stanza}
