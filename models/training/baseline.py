"""The full-text baseline: a linear model on TF-IDF weights of every word."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression, Ridge

from explaincheck.game import Floats
from explaincheck.models.training.examples import Examples
from explaincheck.models.vocabulary import RESERVED


class BagOfWords:
    def __init__(self, examples: Examples, words: int) -> None:
        self._words, self._outputs = words, examples.outputs
        counts = self._counts(examples)
        self._frequency = np.asarray(counts.sum(0)).ravel()
        self._tfidf = TfidfTransformer(sublinear_tf=True).fit(counts)
        self._model = Ridge(2.0) if self._outputs == 1 else LogisticRegression(C=4.0, max_iter=1000)
        self._model.fit(self._tfidf.transform(counts), examples.targets)

    def _counts(self, examples: Examples) -> Any:
        rows = np.repeat(np.arange(len(examples)), [len(text) for text in examples.texts])
        cells = np.ones(len(rows)), (rows, np.concatenate(examples.texts))
        return sparse.csr_matrix(cells, shape=(len(examples), self._words))

    def predict(self, examples: Examples) -> Floats:
        """Shape (texts, outputs), as a testbed answers."""
        features = self._tfidf.transform(self._counts(examples))
        if self._outputs == 1:
            return np.asarray(self._model.predict(features).clip(0, 1)[:, None])
        probabilities = np.zeros((len(examples), self._outputs))
        probabilities[:, self._model.classes_.astype(int)] = self._model.predict_proba(features)
        return probabilities

    def strongest_words(self, share: float) -> NDArray[np.bool_]:
        """The words whose one occurrence weighs most, up to `share` of all training tokens."""
        weight = np.abs(np.atleast_2d(self._model.coef_)).max(0) * self._tfidf.idf_
        room = share * self._frequency.sum()
        chosen = np.zeros(self._words, bool)
        for word in np.argsort(-weight, kind="stable"):
            if word >= RESERVED and self._frequency[word] <= room:
                chosen[word] = True
                room -= self._frequency[word]
            elif word >= RESERVED and chosen.any() and room < 0.1 * share * self._frequency.sum():
                break
        return chosen
