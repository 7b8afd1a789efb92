import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from explaincheck.text.tokens import normal_form, split_tokens, tokenize

FAMILY = "\U0001f468\u200d\U0001f469\u200d\U0001f467"
FLAG = "\U0001f1f8\U0001f1ee"
THUMB = "\U0001f44d\U0001f3fd"


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("", []),
        (" \t\n\u200b", []),
        ("good head , not good taste", ["good", "head", ",", "not", "good", "taste"]),
        ("Don't pay $4.50!!", ["Don't", "pay", "$", "4.50", "!", "!"]),
        ("it’s 1,5 l.", ["it’s", "1,5", "l", "."]),
        ("啤酒很好。", ["啤", "酒", "很", "好", "。"]),
        ("IPA很好", ["IPA", "很", "好"]),
        ("น้ำดี", ["น้ำ", "ดี"]),
        ("बहुत अच्छा", ["बहुत", "अच्छा"]),
        ("cafe\u0301 cre\u0300me", ["cafe\u0301", "cre\u0300me"]),
        (f"ok{FAMILY}{FLAG}{THUMB}", ["ok", FAMILY, FLAG, THUMB]),
        ("</td> =SUM(A1)", ["<", "/", "td", ">", "=", "SUM", "(", "A1", ")"]),
    ],
)
def test_known_tokens(text: str, tokens: list[str]) -> None:
    assert split_tokens(text) == tokens


def test_a_repeated_word_has_its_own_offsets() -> None:
    assert [(t.start, t.end) for t in tokenize("good, not  good")] == [
        (0, 4),
        (4, 5),
        (6, 9),
        (11, 15),
    ]


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from([*"a1 .,'\n好", "e\u0301", "น้ำ", FAMILY, FLAG, THUMB])))
def test_tokens_are_slices_that_keep_every_visible_character_whole(pieces: list[str]) -> None:
    text = "".join(pieces)
    tokens = tokenize(text)
    boundaries = {0} | {match.end() for match in regex.finditer(r"\X", text)}
    assert [text[token.start : token.end] for token in tokens] == split_tokens(text)
    assert {edge for token in tokens for edge in (token.start, token.end)} <= boundaries
    assert "".join(token.text for token in tokens) == "".join(text.split())


@settings(derandomize=True, database=None, deadline=None)
@given(st.text(st.characters(max_codepoint=127)) | st.text("a1'., _"))
def test_the_ascii_shortcut_agrees_with_the_general_rule(text: str) -> None:
    assert split_tokens(f"{text} é") == [*split_tokens(text), "é"]


def test_normal_form_joins_spellings_of_one_word() -> None:
    assert normal_form("CAFE\u0301") == normal_form("Café") == "café"
    assert normal_form("It’s") == normal_form("IT'S") == "it's"
