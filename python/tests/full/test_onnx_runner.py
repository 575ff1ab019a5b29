"""ONNX's own runner drives the backend through a sample of its node tests."""

import re
import unittest
import warnings

import onnx.backend.test

import tensmith.backend

# Plain tensors, narrow types, sequences, optionals, control flow and sizes that depend on data.
SAMPLE = re.compile(
    r"test_(add|basic_conv|cast_FLOAT_to_(BFLOAT16|INT4|FLOAT8E4M3FN)|cast_INT4|gather|gemm"
    r"|identity|if|loop1[13]|lstm|matmul|nonzero|optional|sequence_insert|softmax|top_k|unique)"
    r"(_\w+)?_cpu$"
)


def test_a_sample_of_node_tests_passes():
    with warnings.catch_warnings():
        # Making the cases overflows and divides by zero on purpose.
        warnings.simplefilter("ignore", RuntimeWarning)
        cases = onnx.backend.test.BackendTest(tensmith.backend, __name__).test_cases
    nodes = cases["OnnxBackendNodeModelTest"]
    result = unittest.TestResult()
    unittest.TestSuite(nodes(name) for name in dir(nodes) if SAMPLE.match(name)).run(result)
    problems = result.errors + result.failures + result.skipped
    assert not problems, "\n".join(f"{case}: {text}" for case, text in problems)
    assert result.testsRun > 80
