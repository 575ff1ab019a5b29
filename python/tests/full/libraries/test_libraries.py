"""Libraries that are written for onnxruntime, after `replace_onnxruntime`."""

import functools
import pickle
import subprocess
import sys

import numpy as np
import programs
import pytest
from models import run_python


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")

    @functools.cache
    def results(when):
        command = [sys.executable, programs.__file__, when, folder]
        done = subprocess.run(command, capture_output=True, text=True, timeout=1800, check=False)
        return done, folder / f"{when}.pickle"

    def checked(when, program):
        done, path = results(when)
        assert done.returncode == 0, done.stderr
        assert "Tensmith:" not in done.stderr, "nothing is ignored"
        return pickle.loads(path.read_bytes())[program]

    return checked


@pytest.mark.parametrize("program", [program.__name__ for program in programs.PROGRAMS])
@pytest.mark.parametrize("when", ["first", "last", "absent"])
def test_a_library_gives_the_same_results_on_tensmith(results, when, program):
    (their_engines, theirs), (our_engines, ours) = results("never", program), results(when, program)
    assert (their_engines, our_engines) == ({"onnxruntime"}, {"tensmith"})
    for got, expected in zip(ours, theirs, strict=True):
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        is_float = expected.dtype.kind == "f"
        tolerance = 1e-4 * np.abs(expected).max() if is_float else 0
        np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance)


def test_optimum_exports_optimises_and_quantises_after_the_replacement(tmp_path):
    script = f"""
        import tensmith
        tensmith.replace_onnxruntime()
        import numpy as np
        from optimum import onnxruntime as optimum
        from transformers import AutoTokenizer

        name, folder = {programs.RANKER!r}, sys.argv[1]
        inputs = AutoTokenizer.from_pretrained(name)("Who sleeps?", "A cat.", return_tensors="np")
        Ranker = optimum.ORTModelForSequenceClassification
        model = Ranker.from_pretrained(name, export=True)
        optimum.ORTOptimizer.from_pretrained(model).optimize(
            optimum.AutoOptimizationConfig.O2(), folder + "/optimised"
        )
        optimum.ORTQuantizer.from_pretrained(model).quantize(
            optimum.AutoQuantizationConfig.avx2(is_static=False), folder + "/quantised"
        )
        for part, tolerance in [("/optimised", 1e-3), ("/quantised", 1.0)]:
            other = Ranker.from_pretrained(folder + part)
            assert type(other.session) is type(model.session) is tensmith.InferenceSession
            np.testing.assert_allclose(other(**inputs).logits, model(**inputs).logits, 0, tolerance)
    """
    run_python(script, tmp_path)
