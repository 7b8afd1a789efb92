import os

import pytest
from synthetic import conllu

from explaincheck.errors import InputError
from explaincheck.text.parsers import find_parser
from explaincheck.text.passage import Passage

# A multiword token, an empty node, and a word that is three tokens of ours.
FRENCH = """# text = Va au rendez-vous.
1|Va|0|root
2-3|au|_|_
2|à|4|case
3|le|4|det
3.1|vite|_|_
4|rendez-vous|1|obl
5|.|1|punct
"""


def treebank(tmp_path, text):
    (tmp_path / "a.conllu").write_text(text)
    return find_parser(str(tmp_path / "a.conllu"))


def test_words_align_by_their_characters_across_sentences_and_pairs(tmp_path):
    rows = [line.split("|") for line in FRENCH.splitlines()]
    lines = ["\t".join([*r[:2], *"____", *r[2:], "_", "_"]) if r[1:] else r[0] for r in rows]
    english = conllu((["I", "do", "n't", "go"], [3, 3, 3, -1]))
    parser = treebank(tmp_path, "\n".join([*lines, "", english]))
    passage = Passage.read("Va au  rendez-vous. I don't go", "I don't go")
    tree = parser.parse(passage)
    assert "|".join(map(passage.spell, tree.words)) == "Va|au|rendez-vous|.|I|don't|go|I|don't|go"
    assert tree.heads == [-1, 2, 0, 0, 6, 6, -1, 9, 9, -1]
    assert parser.parse(Passage.read("Va au rendez"), cut=True).heads == [-1, 2, 0]
    assert parser.parse(Passage.read("Va au"), cut=True).heads == [-1, 0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (conllu((["a", "b", "c"], [1, 0, -1])), "has a cycle"),
        (conllu((["a", "b", "c"], [0, 2, -1])), "has a cycle"),
        (conllu((["a", "b", "c"], [7, 2, -1])), "none of its words"),
        (conllu((["a", "x", "c"], [2, 2, -1])), "do not match .* nearest is 'a x c'"),
        (conllu((["a", "b", "c", "d"], [2, 2, -1, 2])), "do not match"),
        (conllu((["a", "b"], [1, -1])), "none is for 'c'"),
        ("1\ta\t_\t_\t_\t_\t_\t_\t_\t_\n", "give each a head"),
        ("a b c\n", "not CoNLL-U"),
        ("\n# nothing\n", "no sentence"),
    ],
)
def test_a_bad_tree_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        treebank(tmp_path, content).parse(Passage.read("a b c"))


def test_a_missing_model_gives_its_install_command():
    with pytest.raises(InputError, match="python -m spacy download xx_absent"):
        find_parser("spacy:xx_absent")


def test_spacy_parses():
    try:
        parser = find_parser("spacy")
    except InputError as error:
        (pytest.fail if os.environ.get("EXPLAINCHECK_REQUIRE_SERVICES") else pytest.skip)(
            str(error)
        )
    assert parser.parse(Passage.read("This show isn't very good.")).heads == [1, 2, -1, 4, 2, 2]
