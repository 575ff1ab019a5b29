"""The fused LSTMs, the greedy decoder, and ragged tensors."""

import numpy as np
import pytest
import tensorflow as tf
from beside_tensorflow import compare, compiled

import tensmith

RANDOM = np.random.default_rng(0)


def noise(*shape, dtype=np.float32):
    return RANDOM.standard_normal(shape).astype(dtype)


def parameters(dtype):
    shapes = {"w": (7, 16), "wci": (4,), "wcf": (4,), "wco": (4,), "b": (16,)}
    return {name: noise(*shape, dtype=dtype) for name, shape in shapes.items()}


@pytest.mark.parametrize(
    ("op", "dtype", "options"),
    [
        ("BlockLSTM", np.float32, {}),
        ("BlockLSTM", np.float32, {"use_peephole": True, "cell_clip": 0.4, "forget_bias": -0.5}),
        ("BlockLSTM", np.float16, {"cell_clip": -1}),
        ("BlockLSTMV2", np.float32, {}),
        ("BlockLSTMV2", np.float32, {"use_peephole": True, "cell_clip": 0.7}),
    ],
)
def test_block_lstm(op, dtype, options):
    options = options | parameters(dtype)

    def layer(steps, x, c, h):
        y = getattr(tf.raw_ops, op)(seq_len_max=steps, x=x, cs_prev=c, h_prev=h, **options)
        return [y.cs, y.h] + [gate[:steps] for gate in (y.i, y.f, y.o, y.ci, y.co)]

    def case(taken, steps, batch):
        shapes = [(steps, batch, 3), (batch, 4), (batch, 4)]
        return [np.int64(taken)] + [3 * noise(*shape, dtype=dtype) for shape in shapes]

    cases = [case(6, 6, 2), case(2, 5, 3), case(0, 2, 1), case(0, 0, 2)]
    compare(layer, cases, atol=1e-5 if dtype == np.float32 else 0.05)


@pytest.mark.parametrize("options", [{}, {"use_peephole": True, "cell_clip": 0.5}])
def test_one_cell_with_weights_that_are_inputs(options):
    weights = parameters(np.float32)

    def cell(x, c, h, *given):
        named = dict(zip(weights, given, strict=True))
        return list(tf.raw_ops.LSTMBlockCell(x=x, cs_prev=c, h_prev=h, **named, **options))

    cases = [[noise(n, 3), 4 * noise(n, 4), noise(n, 4), *weights.values()] for n in (1, 5)]
    compare(cell, cases, atol=1e-5)


@pytest.mark.parametrize(
    ("merges", "blank", "dtype"),
    [
        (True, -1, np.float32),
        (False, -1, np.float64),
        (True, 0, np.float32),
        (False, -2, np.float32),
    ],
)
def test_greedy_decoder(merges, blank, dtype):
    def decode(scores, lengths):
        scores = tf.identity(scores)
        options = {"merge_repeated": merges, "blank_index": blank}
        return list(tf.raw_ops.CTCGreedyDecoder(inputs=scores, sequence_length=lengths, **options))

    tied, spoilt = noise(9, 2, 3, dtype=dtype).round(), noise(9, 2, 3, dtype=dtype)
    spoilt[1, 0, 0] = spoilt[2, 1, 1] = np.nan
    cases = [(noise(40, 4, 3, dtype=dtype), [40, 0, 7, -1]), (tied, [9, 9]), (spoilt, [9, 9])]
    cases += [(tied, [0, 0])]
    compare(decode, [(scores, np.int32(lengths)) for scores, lengths in cases], atol=1e-4)


def test_a_length_past_the_last_step_is_an_error():
    def decode(scores, lengths):
        return tf.nn.ctc_greedy_decoder(scores, lengths)[0][0].values

    model = compiled(decode, [None, 1, 3], tf.TensorSpec([1], tf.int32))
    with pytest.raises(tensmith.Error, match="CTCGreedyDecoder"):
        model(noise(2, 1, 3), np.int32([3]))


@pytest.mark.parametrize("by_ids", [False, True])
def test_ragged_tensors_are_padded_and_cut(by_ids):
    def dense(values, inner, outer):
        for lengths in (inner, outer):
            values = tf.RaggedTensor.from_row_lengths(values, lengths, validate=False)
            if by_ids:
                ids, rows = values.value_rowids(), values.nrows()
                values = tf.RaggedTensor.from_value_rowids(values.values, ids, rows, validate=False)
        return [
            values.to_tensor(),
            values.to_tensor([8.0, 9.0], shape=[4, None, 2, 2]),
            values.values.to_tensor(-1.0, shape=[1, 5, None]),
        ]

    cases = [(noise(6, 2), [3, 0, 1, 2], [1, 0, 3]), (noise(0, 2), [0], [0, 1])]
    specs = [tf.TensorSpec([None, 2]), *[tf.TensorSpec([None], tf.int64)] * 2]
    compare(dense, cases, specs)
