"""Strings and maps. `full/test_onnxruntime_strings.py` compares their operators with onnxruntime."""

import pickle

import numpy as np
import onnx
import pytest

import tensmith
import tensmith.backend


def parse(graph):
    opsets = '["": 21, "com.microsoft": 1, "ai.onnx.ml": 1]'
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: {opsets}> g {graph}")


def results(graph, *inputs):
    outputs = tensmith.backend.prepare(parse(graph)).run(list(inputs))
    return [output.tolist() for output in outputs]


@pytest.fixture(scope="module")
def exclaim():
    graph = '(string[n] x) => (string[n] y) <string end = {"!"}> { y = StringConcat(x, end) }'
    return tensmith.compile(parse(graph))


def test_strings_come_in_any_form_and_leave_as_objects(exclaim):
    assert exclaim.inputs == (tensmith.Port("x", np.dtype(object), ("n",)),)
    words = ["grün", "", "a\0b"]
    encoded = [word.encode() for word in words]
    arrays = [np.array(words), np.array(encoded), np.array(words[::-1], object)[::-1]]
    for given in [words, tuple(encoded), *arrays]:
        result = exclaim(given)
        assert result.dtype == object and result.tolist() == ["grün!", "!", "a\0b!"]
    assert exclaim([]).shape == (0,)
    assert exclaim(np.array([None, np.nan, 3], object)).tolist() == ["None!", "nan!", "3!"]
    assert exclaim(exclaim([b"\xff"]))[0].encode(errors="surrogateescape") == b"\xff!!"
    assert pickle.loads(pickle.dumps(exclaim))(["a"]).tolist() == ["a!"]


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        (np.ones(2), "expected strings, got float64"),
        ([1], "got int"),
        ([["a"], ["b", "c"]], "got list"),
        (np.array([{}], object), "got dict"),
        ("word", "the rank must be 1"),
        (["\ud800"], "surrogates"),
    ],
)
def test_what_is_not_strings_is_refused(exclaim, given, problem):
    with pytest.raises(tensmith.InputError, match=f"input `x`.*{problem}"):
        exclaim(given)


def test_maps_are_dicts():
    model = parse("""(map(int64, string) m) => (seq(map(string, float)) scores) {
        row = ai.onnx.ml.CastMap<map_form = "SPARSE", max_map = 2>(m)
        scores = ai.onnx.ml.ZipMap<classlabels_strings = ["stop", "go"]>(row)
    }""")
    session = tensmith.InferenceSession(model.SerializeToString())
    assert session.get_inputs()[0].type == "map(int64,tensor(string))"
    assert session.get_outputs()[0].type == "seq(map(string,tensor(float)))"
    assert session.run(None, {"m": {1: "2.5", 7: "1"}}) == [[{"go": 2.5, "stop": 0.0}]]
    assert session.run(None, {"m": {}}) == [[{"go": 0.0, "stop": 0.0}]]
    for wrong in [[1], {"a": "1"}, {0: 1.0}, [{0: "1"}]]:
        with pytest.raises(tensmith.InputError, match="input `m`"):
            session.run(None, {"m": wrong})
    with pytest.raises(tensmith.Error, match=r'CastMap.*"many", is not a decimal number'):
        session.run(None, {"m": {0: "many"}})


def test_operators_that_move_elements_take_strings():
    graph = """(string[n] x) => (string[] padded, string[] distinct, bool[] is_b)
        <int64[2] pads = {1, 0}, string b = {"b"}> {
        twice = Concat<axis = 0>(x, x)
        padded = Pad(x, pads)
        distinct = Unique(twice)
        is_b = Equal(x, b)
    }"""
    assert results(graph, ["b", "a"]) == [["", "b", "a"], ["a", "b"], [True, False]]


def test_a_scan_reads_and_carries_strings():
    graph = """(string[n] x) => (string joined) <string start = {">"}> {
        joined = Scan(start, x) <num_scan_inputs = 1,
            body = g (string before, string word) => (string after) {
                after = StringConcat(before, word)
            }>
    }"""
    assert results(graph, ["a", "", "bc"]) == [">abc"]


def test_a_scan_collects_strings():
    graph = """(string[n, 2] x) => (string[] rows, string[] columns) {
        rows, columns = Scan(x) <num_scan_inputs = 1, scan_output_axes = [0, 1],
            scan_output_directions = [0, 1],
            body = g (string[2] row) => (string[] loud, string[] twice) {
                loud = StringNormalizer<case_change_action = "UPPER">(row)
                twice = StringConcat(row, row)
            }>
    }"""
    assert results(graph, [["a", ""], ["ü", "bc"]]) == [
        [["A", ""], ["Ü", "BC"]],
        [["üü", "aa"], ["bcbc", ""]],
    ]


def test_text_is_normalised_and_cut():
    graph = r"""(string[n] x) => (string[] tokens, string[] parts, int64[] counts, bool[] plain) {
        kept = StringNormalizer<case_change_action = "UPPER", stopwords = ["ÜBER"]>(x)
        tokens = com.microsoft.Tokenizer<mark = 0, mincharnum = 2, pad_value = "#",
            tokenexp = "A|A[BÜ]+">(kept)
        parts, counts = StringSplit<delimiter = "-", maxsplit = 1>(kept)
        plain = RegexFullMatch<pattern = "[\\w-]+">(x)
    }"""
    assert results(graph, ["abb-a-ab", "über", "aüß"]) == [
        [["ABB", "AB"], ["AÜ", "#"]],
        [["ABB", "A-AB"], ["AÜß", ""]],
        [2, 1],
        [True, False, False],
    ]


def test_a_search_reads_a_long_text_only_once():
    graph = """(string[1] x) => (string[] y) { y = com.microsoft.Tokenizer<mark = 0,
        mincharnum = 1, pad_value = "", tokenexp = "a*b">(x) }"""
    found = tensmith.compile(parse(graph)).run({"x": ["a" * 500_000 + " ab"]}, timeout=20)
    assert found["y"].tolist() == [["ab"]]


def test_numbers_are_spelled_read_and_hashed():
    graph = """(float[n] x, string[m] s) => (string[n] y, float[n] z, int64[m] i, uint32[m] h) {
        y = Cast<to = 8>(x)
        z = Cast<to = 1>(y)
        i = Cast<to = 7>(s)
        h = com.microsoft.MurmurHash3(s)
    }"""
    x = [0.5, -100.0, 2.0**40, -np.inf]
    spelled, read, whole, hashes = results(graph, x, ["1", " -12.9"])
    assert spelled == ["0.5", "-100", "1.0995116e+12", "-INF"]
    assert (read, whole, hashes[0]) == (x, [1, -12], 0x9416AC93)


@pytest.mark.parametrize(
    ("node", "problem"),
    [
        ("SequenceConstruct(x)", "cannot hold strings"),
        ("Concat<axis = 0>(x, i)", "input 1 must be strings"),
        ("Gather(i, x)", "input 0 must be strings"),
        ("Add(x, x)", r"found string\[n\]"),
        ("StringConcat(x, i)", "expected strings"),
        ('ScatterElements<reduction = "add">(x, i, x)', "without a reduction"),
        ('RegexFullMatch<pattern = "(?=a)">(x)', "RE2's syntax"),
        ('RegexFullMatch<pattern = "(a">(x)', "unclosed group"),
        ('RegexFullMatch<pattern = "((a{1000}){1000}){1000}">(x)', "32768 states"),
    ],
)
def test_refusals_name_the_node(node, problem):
    with pytest.raises(tensmith.Error, match=f'(?s)"y".*{problem}'):
        tensmith.compile(parse(f"(string[n] x, int64[n] i) => (string[] y) {{ y = {node} }}"))
