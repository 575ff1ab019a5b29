"""The operators that look labels, categories and n-grams up, beside onnxruntime."""

import itertools

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import tensmith

RANDOM = np.random.default_rng(0)
# Each list repeats its second entry, and its last is no key.
LISTS = {
    "strings": np.array(["a", "é", "", "é", "absent"], object),
    "int64s": np.int64([2**62, -1, 0, -1, 5]),
    "floats": np.float32([np.nan, 0.1, -0.0, 0.1, np.inf]),
    "doubles": np.float64([np.nan, 0.1, -0.0, 0.1, np.inf]),
    "shorts": np.int16([7, -1, 0, -1, 5]),
}


def type_of(x):
    if isinstance(x, dict):
        key, value = (type_of(np.array(it)).tensor_type.elem_type for it in next(iter(x.items())))
        return helper.make_map_type_proto(key, helper.make_tensor_type_proto(value, []))
    is_text = x.dtype.kind in "OU"
    code = TensorProto.STRING if is_text else helper.np_dtype_to_tensor_dtype(x.dtype)
    return helper.make_tensor_type_proto(code, [None] * x.ndim)


def sessions(op, version, x, **attributes):
    domain = "" if op == "TfIdfVectorizer" else "ai.onnx.ml"
    node = helper.make_node(op, ["x"], ["y"], domain=domain, **attributes)
    ports = [helper.make_value_info("x", type_of(x))], [helper.make_empty_tensor_value_info("y")]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", version)]
    graph = helper.make_graph([node], "g", *ports)
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()
    return onnxruntime.InferenceSession(model), tensmith.InferenceSession(model)


def compare(op, version, inputs, **attributes):
    theirs, ours = sessions(op, version, inputs[0], **attributes)
    for x in inputs:
        [expected], [found] = theirs.run(None, {"x": x}), ours.run(None, {"x": x})
        if op == "TfIdfVectorizer":
            np.testing.assert_allclose(found, expected, rtol=1e-6, strict=True)
        else:
            np.testing.assert_array_equal(found, expected, strict=True)


def queries(kind):
    return [RANDOM.choice(LISTS[kind], shape) for shape in [(7, 9), (0, 2)]]


def values_of(kind):
    return LISTS[kind][[0, 1, 2, 4]]


@pytest.mark.parametrize("version", [2, 4])
@pytest.mark.parametrize(("keys", "values"), list(itertools.product(list(LISTS)[:3], repeat=2)))
def test_labels_in_lists(version, keys, values):
    lists = {f"keys_{keys}": list(LISTS[keys][:4]), f"values_{values}": list(values_of(values))}
    default = {f"default_{values[:-1]}": LISTS[values].tolist()[1]}
    for given in ({}, default):
        compare("LabelEncoder", version, queries(keys), **lists, **given)


@pytest.mark.parametrize(
    ("keys", "values"),
    [("doubles", "doubles"), ("doubles", "strings"), ("int64s", "doubles"), ("strings", "shorts")],
)
def test_labels_in_tensors(keys, values):
    tensors = {"keys": LISTS[keys][:4], "values": values_of(values), "default": LISTS[values][:1]}
    tensors = {f"{name}_tensor": numpy_helper.from_array(x) for name, x in tensors.items()}
    compare("LabelEncoder", 4, queries(keys), **tensors)
    del tensors["default_tensor"]
    compare("LabelEncoder", 4, queries(keys), **tensors)


@pytest.mark.parametrize("kind", ["strings", "int64s"])
def test_encoders_that_go_either_way(kind):
    texts = list(LISTS["strings"][:4])
    compare("LabelEncoder", 1, queries(kind), classes_strings=texts, default_int64=9)
    compare("CategoryMapper", 1, queries(kind), cats_strings=texts, cats_int64s=[0, 5, 0, -1])


@pytest.mark.parametrize("kind", ["strings", "int64s", "floats", "doubles"])
def test_one_hot(kind):
    listed = "strings" if kind == "strings" else "int64s"
    categories = {f"cats_{listed}": list(LISTS[listed][:4])}
    compare("OneHotEncoder", 1, queries(kind), **categories)
    compare("OneHotEncoder", 1, [LISTS[kind][1:4], LISTS[kind][:0]], zeros=0, **categories)
    for session in sessions("OneHotEncoder", 1, LISTS[kind], zeros=0, **categories):
        with pytest.raises(Exception, match="ategory"):
            session.run(None, {"x": LISTS[kind]})


@pytest.mark.parametrize(
    ("vocabulary", "maps"),
    [
        (["a", "é", "b", "a"], [{"é": np.float32(2), "a": np.float32(1), "z": np.float32(3)}]),
        ([5, -1, 7], [{7: np.float32(0.5), 9: np.float32(2)}]),
    ],
)
def test_dictionaries(vocabulary, maps):
    name = "string_vocabulary" if isinstance(vocabulary[0], str) else "int64_vocabulary"
    compare("DictVectorizer", 1, maps, **{name: vocabulary})


def test_dictionaries_of_values_that_onnxruntime_cannot_be_fed():
    for x, vocabulary, expected in [
        ({"b": 2**40}, {"string_vocabulary": ["a", "b"]}, [[0, 2**40]]),
        ({-1: "x"}, {"int64_vocabulary": [-1, 5]}, [["x", ""]]),
    ]:
        _, session = sessions("DictVectorizer", 1, x, **vocabulary)
        assert session.run(None, {"x": x})[0].tolist() == expected


@pytest.mark.parametrize("seed", range(24))
def test_ngrams(seed):
    random = np.random.default_rng(seed)
    words = [LISTS["strings"][[0, 1, 2, 4]], np.int64([9, -2, 0, 4]), np.int32([9, -2, 0, 4])][
        seed % 3
    ]
    pool, starts, count = [], [], 0
    for length in (1, 2, 3):
        starts.append(len(pool))
        kept = [
            it
            for it in itertools.product(words[:3].tolist(), repeat=length)
            if random.random() < 0.7
        ]
        pool, count = pool + [word for ngram in kept for word in ngram], count + len(kept)
    shortest, longest = sorted(random.integers(1, 4, 2).tolist())
    attributes = {
        "pool_strings" if words.dtype == object else "pool_int64s": pool,
        "ngram_counts": starts,
        "ngram_indexes": (
            random.permutation(count) if seed % 4 else random.integers(0, 5, count)
        ).tolist(),
        "min_gram_length": shortest,
        "max_gram_length": longest,
        "max_skip_count": int(random.choice([0, 1, 3, 50])),
        "mode": ["TF", "IDF", "TFIDF"][seed // 3 % 3],
        "weights": random.random(count).tolist() if seed % 5 else None,
    }
    shapes = [(3, 12), (1, 1), (2, 0)] if seed % 2 else [(15,), (0,)]
    compare("TfIdfVectorizer", 1, [random.choice(words, shape) for shape in shapes], **attributes)
