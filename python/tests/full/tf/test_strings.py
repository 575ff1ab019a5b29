"""Ops on strings."""

import numpy as np
import tensorflow as tf
from beside_tensorflow import compare, texts

TEXTS = texts(
    "", " ", "a", "  Ab  c\v\fd\te\r\n", "a,,b,", ",", "aÉ😀ab", "baaab ab", "x\0y", "a b "
)
CASES = [[TEXTS], [TEXTS[:1]], [TEXTS[:0]]]
FAULTY = texts(
    b"a\xffb", b"\xe2\x82", b"\xed\xa0\x80\x01\x7f", b"\xf0\x9f\x98z\xc0\xaf", "é\ufffd\uffff"
)
strings, raw = tf.strings, tf.raw_ops


def test_hashes_of_every_length():
    random = np.random.default_rng(0)

    def buckets(x):
        fast = strings.to_hash_bucket_fast(x, 2**63 - 1)
        return [fast, strings.to_hash_bucket_strong(x, 2**63 - 1, [-5, 2**62])]

    compare(buckets, [[texts(*(random.bytes(length) for length in range(600)))], [TEXTS[:0]]])


def test_numbers_as_strings():
    def spelt(x):
        floats = [
            strings.as_string(y, precision=p)
            for y in (x, tf.cast(x, tf.float64))
            for p in (-1, 0, 9)
        ]
        small = tf.where(tf.abs(x) < 100, x, 0)
        return floats + [
            strings.as_string(tf.cast(small, to)) for to in (tf.int8, tf.int64, tf.bool)
        ]

    compare(spelt, [[np.float32([0, -0.0, 0.5, 2.5, -1.1, 1e20, 1e-9, np.inf, -np.inf, np.nan])]])


def test_replacing():
    patterns = ["a*", "a|ab", "a+?", r"\b", "", "^.", "$", r"[^\w]", "(?i)é", r"\s+"]

    def replaced(x):
        options = [(p, r"<\0\\>", everywhere) for p in patterns for everywhere in (True, False)]
        every = [strings.regex_replace(x, *option) for option in options]
        return [tf.stack(every), strings.regex_replace(x, tf.constant("b"), tf.constant(""))]

    compare(replaced, CASES)


def test_the_other_elementwise_ops():
    def changed(x):
        joined = strings.join([x, "-", x], "+")
        tests = [strings.regex_full_match(x, "a.*"), tf.equal(x, "a"), tf.not_equal(x, x[::-1])]
        return [
            strings.lower(x),
            strings.upper(x),
            strings.strip(x),
            joined,
            tf.add(x, "!"),
            *tests,
        ]

    compare(changed, CASES)


def test_splitting():
    for most in (-1, 0, 1, 2):

        def split(x, most=most):
            each = [raw.StringSplitV2(input=x, sep=sep, maxsplit=most) for sep in ("", ",", "ab")]
            return tf.nest.flatten(each)

        compare(split, CASES)

    def split_at_bytes(x):
        options = [(marks, skips) for marks in ("", ",", ", ") for skips in (True, False)]
        return tf.nest.flatten(
            [raw.StringSplit(input=x, delimiter=d, skip_empty=s) for d, s in options]
        )

    compare(split_at_bytes, CASES)


def test_ngrams():
    def ngrams(x):
        words = strings.split(x)
        each = [
            strings.ngrams(words, [2, 1]),
            strings.ngrams(words, [3], "_", ("<", ">")),
            strings.ngrams(words, [5, 2], "", "#", 1),
            strings.ngrams(words, [4], preserve_short_sequences=True),
            strings.ngrams(words, [6], "+", "#", 1, preserve_short_sequences=True),
        ]
        return [part for ragged in each for part in (ragged.values, ragged.row_splits)]

    compare(ngrams, CASES)


def test_characters():
    def decoded(x):
        options = [{}, {"errors": "ignore"}, {"replace_control_characters": True}]
        options += [
            {"errors": "ignore", "replace_control_characters": True, "replacement_char": 63}
        ]
        return tf.nest.flatten(
            [raw.UnicodeDecode(input=x, input_encoding="UTF-8", **o) for o in options]
        )

    compare(decoded, [*CASES, [FAULTY]])

    def encoded(codes, splits):
        given = {"input_values": codes, "input_splits": splits, "output_encoding": "UTF-8"}
        return [
            raw.UnicodeEncode(**given),
            raw.UnicodeEncode(**given, errors="ignore", replacement_char=63),
        ]

    codes = np.int32([97, 0, 0x1F600, -1, 0xD800, 0x110000, 0xFFFE, 0xFDD0, 0xFFFD, 0x10FFFF])
    compare(encoded, [[codes, np.int64([0, 3, 3, 4, 5, 6, 7, 8, 9, 10])]])


def test_moving():
    def moved(x, picks):
        flat = tf.reshape(x, [-1])
        sparse = tf.sparse.fill_empty_rows(tf.compat.v1.string_split(flat), "none")[0]
        return [
            tf.concat([x[:, ::-1], tf.fill(tf.shape(x), "z"), tf.zeros_like(x)], 1),
            tf.stack(tf.unstack(tf.transpose(x), 2)),
            tf.tile(tf.gather(flat, picks)[None], [2, 1]),
            tf.where(tf.equal(x, "a"), "A", tf.pad(x, [[1, 0], [0, 0]], constant_values="p")[:-1]),
            tf.boolean_mask(flat, tf.not_equal(flat, "")),
            tf.one_hot(picks, 3, "on", "off"),
            tf.sparse.to_dense(sparse),
            strings.split(flat).to_tensor("-"),
            *tf.unique(tf.concat([flat, flat], 0)),
        ]

    compare(moved, [[TEXTS.reshape(5, 2), np.int32([2, 0])], [texts(["a", ""]), np.int32([1])]])


def test_strings_pass_through_variables_branches_and_loops():
    mark = tf.Variable(["!", "?"])

    def repeated(x, trips):
        x = tf.while_loop(lambda n, _: n < trips, lambda n, y: (n + 1, y + mark[n % 2]), [0, x])[1]
        return tf.cond(trips > 1, lambda: x, lambda: tf.constant(["none"]))

    compare(repeated, [[TEXTS, np.int32(n)] for n in (0, 3)], parts=[mark])


def test_joining_along_axes_and_by_segment():
    def joined(x):
        ids = tf.range(tf.shape(x)[0]) % 2 * 2
        words = strings.split(tf.reshape(x, [-1]), ",")
        return [
            *[strings.reduce_join(x, axis, separator="+") for axis in (None, -1, 0, [0, 1])],
            strings.reduce_join(x, 1, keepdims=True),
            strings.unsorted_segment_join(x, ids, 4, "+"),
            strings.reduce_join(words, -1, separator="+"),
        ]

    compare(joined, [[TEXTS.reshape(5, 2)], [TEXTS[:1].reshape(1, 1)]])
