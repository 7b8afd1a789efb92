import json

import numpy as np
import pytest
from synthetic import MaskModel, random_masks, random_testbed, random_tokens

from explaincheck import Game, predict
from explaincheck.errors import InputError, ModelError

COUNTING = MaskModel(lambda masks: masks.sum(1))
QUERY = {"id": "a", "tokens": ["x", "y"], "masks": [[1, 0], [True, True], [0.0, 0.0]]}


@pytest.mark.parametrize(
    "query",
    [
        QUERY,
        json.dumps(QUERY),
        b"\xef\xbb\xbf" + json.dumps(QUERY).encode() + b"\r\n",
        QUERY | {"masks": np.array(QUERY["masks"], bool), "tokens": ("x", "y")},
        QUERY | {"masks": list(np.array(QUERY["masks"], bool))},
        QUERY | {"masks": [list(row) for row in np.array(QUERY["masks"], np.int64)]},
    ],
)
def test_every_form_of_a_query_gets_the_same_answer(query):
    assert list(predict(["\n", query], COUNTING)) == [{"id": "a", "predictions": [1, 2, 0]}]


def test_no_masks_means_the_whole_text_and_ids_keep_their_type():
    queries = [{"id": 7, "tokens": ["x"]}, {"id": "7", "tokens": []}, QUERY | {"masks": []}]
    answers = [tuple(answer.values()) for answer in predict(queries, COUNTING)]
    assert answers == [(7, [1]), ("7", [0]), ("a", [])]


def test_each_query_is_answered_before_the_next_is_read():
    queries = iter([QUERY, "not read"])
    assert next(predict(queries, COUNTING))["id"] == "a"
    assert next(queries) == "not read"


@pytest.mark.parametrize(
    "query",
    [
        "{",
        "[1]",
        '{"id": "a", "tokens": ["\udce9"]}',
        ["x"],
        None,
        {"tokens": ["x"]},
        QUERY | {"tokens": "x y"},
        *(QUERY | {"masks": m} for m in ([1, 0], [[1]], [[1, 2]], [["1", "0"]], [[1, 0], [1]])),
    ],
)
def test_a_bad_query_is_refused_by_its_number(query):
    with pytest.raises(InputError, match="Query 2"):
        list(predict([QUERY, query], COUNTING))


def test_a_fault_names_the_query_that_met_it():
    model = MaskModel(lambda masks: np.where(masks.any(1), 1, np.nan))
    with pytest.raises(ModelError, match="instance b,"):
        list(predict([QUERY | {"masks": None}, QUERY | {"id": "b"}], model))


def test_a_testbed_removes_words_as_in_its_training():
    testbed = random_testbed("rcnn", removal="occlude")
    tokens, masks = random_tokens(20), random_masks(30, 20)
    query = {"id": 1, "tokens": tokens, "masks": masks}
    (own,), (deleted,) = predict([query], testbed), predict([query], testbed, "delete")
    assert own["predictions"] == Game(testbed, tokens, "occlude")(masks).tolist()
    assert deleted["predictions"] == Game(testbed, tokens)(masks).tolist() != own["predictions"]


def test_a_text_of_mostly_unknown_tokens_is_answered_with_one_warning():
    queries = [{"id": n, "tokens": list(text)} for n, text in enumerate(["a.", "很好看.", "不好"])]
    with pytest.warns(UserWarning, match="75% of the tokens of query 2 are unknown") as told:
        assert len(list(predict(queries, random_testbed("sealed")))) == 3
    assert len(told) == 1
