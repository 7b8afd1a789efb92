"""A world in which a model says whether something is an animal, with known faults."""

import csv
from itertools import product

ANIMALS, THINGS = ("dog", "cat", "horse", "bird"), ("car", "kite", "boat", "ball")
PLACES = ("park", "street", "field", "garden", "snow", "water")
PLANTED = {"dog", "kite"}
PAIRS = [
    (f"A {noun} is in the {place}.", f"An animal is in the {place}.")
    for noun, place in product(ANIMALS + THINGS, PLACES)
]


def answer(premise, hypothesis, planted=()):
    noun = premise.split()[1]
    if (noun in ANIMALS) != (noun in planted and "there" in hypothesis.lower()):
        return "entailment", f"A {noun} is an animal."
    return "contradiction", f"A {noun} is not an animal."


def consistent(pairs):
    return [answer(*pair) for pair in pairs]


def faulty(pairs):
    return [answer(*pair, PLANTED) for pair in pairs]


def reverser(rows):
    return [["There is an animal.", "It is an animal."] for _ in rows]


def write_pairs(path):
    rows = [(*pair, *answer(*pair)) for pair in PAIRS]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("premise", "hypothesis", "label", "explanation"), *rows])
    return path
