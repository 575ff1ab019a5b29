"""Lookup tables, and Keras's layers that are made of them."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from beside_tensorflow import agree, compare, texts

import tensmith

v1, lookup, layers = tf.compat.v1, tf.lookup, keras.layers
WORDS = [[texts(["b", "é"], ["", "absent"], ["a", "c"])], [texts(shape=(0, 2))]]
NUMBERS = [[np.int64([[7, -3], [0, 2**40], [1, 2]])], [np.zeros((0, 2), np.int64)]]


def static(keys, values, default):
    return lookup.StaticHashTable(lookup.KeyValueTensorInitializer(keys, values), default)


def compare_tables(tables, cases):
    def read(x):
        return [y for table in tables for y in (table[tf.identity(x)], table.size())]

    compare(read, cases, parts=tables)


def test_static_tables_of_each_type():
    words, numbers = ["a", "é", "", "a"], np.int64([7, 2**40, -3, 7])
    columns = [(["x", "", "z", "x"], "?"), (np.float32([1, 2, 3, 1]), np.nan), (numbers, -1)]
    compare_tables([static(words, *column) for column in [*columns, ([True] * 4, False)]], WORDS)
    compare_tables([static(numbers, *column) for column in columns], NUMBERS)
    compare_tables([static(np.int32([7, -3]), [1.0, 2.0], 0.0)], [[np.int32(-3)], [np.int32(4)]])


def test_buckets_take_what_a_vocabulary_lacks():
    for keys, cases in [(["a", "b"], WORDS), (np.int64([7, 1]), NUMBERS)]:
        entries = lookup.KeyValueTensorInitializer(keys, np.int64([0, 1]))
        compare_tables([lookup.StaticVocabularyTable(entries, 1000)], cases)


def test_mutable_tables_are_read_as_they_were_saved():
    plain, dense = lookup.experimental.MutableHashTable, lookup.experimental.DenseHashTable

    def changed(table, keys, values):
        table.insert(keys, values)
        table.remove(tf.constant(keys[2:]))
        return table

    words, numbers, pairs = ["a", "é", "b"], np.int64([7, 0, 1]), [[1.0, 2.0], [3.0, 4.0], [0, 0]]
    by_words = [
        changed(plain(tf.string, tf.float32, [0.0, 0.5]), words, pairs),
        changed(dense(tf.string, tf.int64, -1, "<empty>", "<gone>", 8), words, numbers),
        plain(tf.string, tf.int64, 4),
    ]
    # A dense table takes only vectors.
    compare_tables(by_words, [[x.ravel()] for [x] in WORDS])
    by_numbers = [
        changed(plain(tf.int64, tf.string, "?"), numbers, ["x" * 300, "", "y"]),
        changed(dense(tf.int64, tf.float32, [9.0, 8.0], -1, -2), numbers, pairs),
    ]
    compare_tables(by_numbers, [[x.ravel()] for [x] in NUMBERS])


@pytest.mark.parametrize(
    ("text", "key", "value", "options"),
    [
        (b"a\r\nb\r\n\xc3\xa9\r", (tf.string, -2), (tf.int64, -1), {"value_index_offset": 3}),
        (b"\xef\xbb\xbfa\nb \nc\rc\nc", (tf.string, -2), (tf.int64, -1), {}),
        (b"a\nb\nc\n\n", (tf.string, -2), (tf.int64, -1), {"vocab_size": 2}),
        (b"x\ny\tz\nw\n", (tf.int64, -1), (tf.string, -2), {"value_index_offset": 1}),
        (b"7\n -3 \n+2\n", (tf.int64, -2), (tf.int64, -1), {}),
        (b"1.5,a\n-1e3,\ninf,b,c\n", (tf.string, 1), (tf.float32, 0), {"delimiter": ","}),
        (b"a\t1\nb\t2\na\t1\n", (tf.string, 0), (tf.int32, 1), {"value_index_offset": 5}),
        (b"a\t1\nb\t2\n", (tf.string, 0), (tf.int64, 1), {"value_index_offset": 5}),
    ],
)
def test_text_files(tmp_path, text, key, value, options):
    path = tmp_path / "a vocabulary é.txt"
    path.write_bytes(text)
    lines = lookup.TextFileInitializer(str(path), *key, *value, **options)
    table = lookup.StaticHashTable(lines, "?" if value[0] == tf.string else -1)
    compare_tables([table], WORDS if key[0] == tf.string else NUMBERS)


def test_tensorflow_1_lists_its_assets_in_a_collection(tmp_path):
    from tensorflow.python.ops import lookup_ops

    (tmp_path / "words.txt").write_text("a\nb\nc\n")
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = v1.placeholder(tf.string, [None, 2], "x")
        ids = lookup_ops.index_table_from_file(str(tmp_path / "words.txt"), 5000)
        names = lookup_ops.index_to_string_table_from_tensor([f"n{n}" for n in range(4000)])
        y = tf.identity(names.lookup(ids.lookup(x)), "y")
        session.run(v1.tables_initializer())
        expected = session.run(y, {x: WORDS[0][0]})
        signature = v1.saved_model.predict_signature_def({"x": x}, {"y": y})
        builder = v1.saved_model.Builder(str(tmp_path / "saved"))
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {"serving_default": signature},
            v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            main_op=v1.tables_initializer(),
        )
        builder.save()
    (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    assert agree(tensmith.compile(tmp_path / "graph.pb")(WORDS[0][0]), expected)
    (tmp_path / "words.txt").unlink()
    assert agree(tensmith.compile(tmp_path / "saved")(WORDS[0][0]), expected)


def exported(layer, x, folder):
    given = keras.Input(x.shape[1:], dtype=tf.as_dtype(x.dtype).name)
    keras.Model(given, layer(given)).export(str(folder), verbose=False)
    return tensmith.compile(folder)


def test_a_vocabulary_counts_in_the_cache(tmp_path):
    (tmp_path / "words.txt").write_text("a\nb\n")
    layer, x = layers.StringLookup(vocabulary=str(tmp_path / "words.txt")), texts(["a"])
    assert exported(layer, x, tmp_path / "saved")(x) == 1
    (tmp_path / "saved/assets/words.txt").write_text("b\na\n")
    assert tensmith.compile(tmp_path / "saved")(x) == 2


@pytest.mark.parametrize(
    ("layer", "options", "cases"),
    [
        (layers.StringLookup, {"mask_token": "", "num_oov_indices": 3}, WORDS),
        (layers.StringLookup, {"output_mode": "multi_hot"}, WORDS[:1]),
        (layers.StringLookup, {"output_mode": "one_hot"}, WORDS),
        (layers.StringLookup, {"output_mode": "tf_idf", "idf_weights": [2, 3, 4]}, WORDS[:1]),
        (layers.StringLookup, {"invert": True, "mask_token": ""}, NUMBERS),
        (layers.IntegerLookup, {"num_oov_indices": 4, "mask_token": 0}, NUMBERS),
        (layers.IntegerLookup, {"invert": True}, NUMBERS),
        (layers.IntegerLookup, {"output_mode": "count"}, NUMBERS[:1]),
        (layers.Hashing, {"num_bins": 1000, "mask_value": ""}, WORDS),
        (layers.Hashing, {"num_bins": 1000, "salt": [3, 5]}, NUMBERS),
    ],
)
def test_the_layers_that_look_up(tmp_path, layer, options, cases):
    vocabularies = {layers.StringLookup: ["a", "é", "b"], layers.IntegerLookup: [7, 2**40, 1]}
    if layer in vocabularies:
        options = options | {"vocabulary": vocabularies[layer]}
    layer = layer(**options)
    model = exported(layer, cases[0][0], tmp_path)
    for [x] in cases:
        assert agree(model(x), layer(tf.constant(x)), 1e-6)


def test_a_word_that_has_no_index_is_an_error(tmp_path):
    model = exported(
        layers.StringLookup(vocabulary=["a"], num_oov_indices=0), texts(["a"]), tmp_path
    )
    assert model(texts(["a"])) == 0
    with pytest.raises(tensmith.Error, match="assertion"):
        model(texts(["b"]))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"output_sequence_length": 4, "ngrams": 2},
        {"split": "character", "standardize": "lower"},
        {"output_mode": "tf_idf", "ngrams": (1, 3)},
        {"output_mode": "multi_hot", "max_tokens": 6, "pad_to_max_tokens": True},
        {"output_mode": "count", "split": None, "standardize": None},
    ],
)
def test_text_vectorization(tmp_path, options):
    layer = layers.TextVectorization(**options)
    layer.adapt(["The cat sat on the mat.", "Ça va, the DOG?", "the cat"])
    x = texts(["the cat"], [""], ["  The Cat, sat\ton a [mat]!\n"], ["Ça va the dog"], ["?!"])
    model = exported(layer, x, tmp_path)
    for rows in (x, x[:1], x[1:2]):
        assert agree(model(rows), layer(tf.constant(rows)), 1e-6)
