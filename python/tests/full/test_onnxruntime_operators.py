"""onnxruntime's own operators, defined from outside and compared with it."""

import numpy as np
import onnx
import onnxruntime

import tensmith

QUICK_GELU = """
func f(%x: f32[a, b, c], %alpha: f32[] = constant f32[] {1.702}) {
  %y = compute f32[a, b, c] { %x[i0, i1, i2] / (1.0 + exp(-%alpha[] * %x[i0, i1, i2])) }
  return %y
}"""

SKIP_LAYER_NORM = """
func f(%x: f32[b, s, h], %skip: f32[b, s, h], %gamma: f32[h], %beta: f32[h], %epsilon: f32[]) {
  %sum = add(%x, %skip)
  %mean = compute f32[b, s] sum [h] { %sum[i0, i1, r0] / f32(index(h)) }
  %variance = compute f32[b, s] sum [h] {
    let offset = %sum[i0, i1, r0] - %mean[i0, i1]
    offset * offset / f32(index(h))
  }
  %y = compute f32[b, s, h] {
    let spread = sqrt(%variance[i0, i1] + %epsilon[])
    (%sum[i0, i1, i2] - %mean[i0, i1]) / spread * %gamma[i2] + %beta[i2]
  }
  return %y, %mean, %variance, %sum
}"""

MODEL = """
<ir_version: 10, opset_import: ["": 21, "DOMAIN": 1]>
g (float[b, s, 8] x, float[8] gamma, float[8] beta) => (float[b, s, 8] y, float[b, s, 8] total) {
    a = DOMAIN.QuickGelu<alpha = 0.7>(x)
    normed, "", "", total = DOMAIN.SkipLayerNormalization<epsilon = 0.01>(a, x, gamma, beta)
    y = DOMAIN.QuickGelu(normed)
}"""


def test_definitions_give_what_onnxruntime_does():
    # Tensmith gets them in a domain that it will never have itself.
    theirs, ours = (
        onnx.parser.parse_model(MODEL.replace("DOMAIN", domain)).SerializeToString()
        for domain in ("com.microsoft", "acme")
    )
    operators = {"acme.QuickGelu": QUICK_GELU, "acme.SkipLayerNormalization": SKIP_LAYER_NORM}
    reference = onnxruntime.InferenceSession(theirs)
    session = tensmith.InferenceSession(ours, operators=operators)
    random = np.random.default_rng(0)
    for batch, length in [(1, 1), (3, 37)]:
        shapes = {"x": (batch, length, 8), "gamma": 8, "beta": 8}
        feed = {name: random.standard_normal(dims, np.float32) for name, dims in shapes.items()}
        for got, want in zip(session.run(None, feed), reference.run(None, feed), strict=True):
            np.testing.assert_allclose(got, want, atol=1e-5)
