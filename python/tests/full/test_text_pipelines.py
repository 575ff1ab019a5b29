"""scikit-learn's pipelines of text, categories and dicts, as skl2onnx writes them."""

import numpy as np
import onnxruntime
import pytest
import skl2onnx
from skl2onnx.common import data_types
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction import DictVectorizer, FeatureHasher
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

import tensmith

RANDOM = np.random.default_rng(0)
WORDS = ["the", "The", "cat", "sat", "on", "a", "mat,", "Grün", "don't", "x_1", "and", "dog."]
DOCUMENTS = np.array([" ".join(RANDOM.choice(WORDS, n % 9)) for n in range(60)], object)
TABLE = RANDOM.choice(np.array(WORDS, object), (60, 3))
LABELS = RANDOM.choice(["spam", "ham", "über"], 60)


def compare(step, x, kind, feeds, options=None):
    pipeline = make_pipeline(step, LogisticRegression()).fit(x, LABELS)
    model = skl2onnx.convert_sklearn(
        pipeline, initial_types=[("x", kind)], options=options and {id(step): options}
    )
    engines = [e.InferenceSession(model.SerializeToString()) for e in (tensmith, onnxruntime)]
    for feed in feeds:
        (labels, scores), (their_labels, their_scores) = (e.run(None, {"x": feed}) for e in engines)
        assert labels.tolist() == their_labels.tolist()
        assert scores == [pytest.approx(row, abs=1e-5) for row in their_scores]


@pytest.mark.parametrize(
    ("step", "options"),
    [
        (CountVectorizer(), {}),
        (CountVectorizer(lowercase=False, binary=True), {"separators": [" ", "[.,]"]}),
        (CountVectorizer(analyzer="char"), {}),
        (TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), {"tokenexp": r"\b\w\w+\b"}),
        (TfidfVectorizer(stop_words="english"), {}),
        (TfidfVectorizer(stop_words="english"), {"keep_empty_string": True}),
    ],
)
def test_text(step, options):
    # onnxruntime needs the locale to be installed, and its default often is not.
    options = options | {"locale": "C.utf8"}
    feeds = [DOCUMENTS[:, None], np.array([["THE"]], object), np.array([["A DOG"]], object)]
    compare(step, DOCUMENTS, data_types.StringTensorType([None, 1]), feeds, options)


@pytest.mark.parametrize(
    "step",
    [
        OneHotEncoder(handle_unknown="ignore"),
        make_column_transformer((OrdinalEncoder(), [2]), (OneHotEncoder(drop="first"), [0, 1])),
        FeatureHasher(16, input_type="string", dtype=np.float32),
    ],
)
def test_categories(step):
    compare(step, TABLE, data_types.StringTensorType([None, 3]), [TABLE, TABLE[:1]])


def test_dicts():
    rows = [{word: float(at) for at, word in enumerate(row, 1)} for row in TABLE]
    kind = data_types.DictionaryType(
        data_types.StringTensorType([1]), data_types.FloatTensorType([1])
    )
    compare(DictVectorizer(), rows, kind, [*rows[:3], {"unknown": 1.0}])
