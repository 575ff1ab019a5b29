"""An op that Tensmith lacks, defined by a `.tsir` function and compared with TensorFlow."""

import numpy as np
import tensorflow as tf
from beside_tensorflow import compiled

# The results have no names, so only the SavedModel tells `loss` from `backprop`.
CROSS_ENTROPY = """
func f(%features: f32[n, classes], %labels: f32[n, classes]) {
  %logs = log_softmax(%features, axis=1)
  %loss = compute f32[n] sum [classes] { -%labels[i0, r0] * %logs[i0, r0] }
  %backprop = compute f32[n, classes] { exp(%logs[i0, i1]) - %labels[i0, i1] }
  return %loss, %backprop
}"""


def test_the_outputs_of_an_op_in_a_function():
    def function(x, y):
        loss, backprop = tf.raw_ops.SoftmaxCrossEntropyWithLogits(features=x, labels=y)
        return backprop, loss

    operators = {"SoftmaxCrossEntropyWithLogits": CROSS_ENTROPY}
    model = compiled(function, [None, 5], [None, 5], operators=operators)
    x, y = np.random.default_rng(0).random((2, 3, 5), np.float32)
    for got, want in zip(model(x, y), function(x, y), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-5)
