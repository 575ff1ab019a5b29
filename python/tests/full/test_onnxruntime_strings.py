"""Strings and maps, beside onnxruntime."""

import random
import unicodedata

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

import tensmith

OPSETS = {"": 21, "com.microsoft": 1, "ai.onnx.ml": 1}
WORDS = ["", "a", "b", "ab", "grün", "a\0b", "日本", " a b ", "Zebra"]

onnxruntime.set_default_logger_severity(4)


def parse(graph):
    opsets = ", ".join(f'"{domain}": {version}' for domain, version in OPSETS.items())
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]> g {graph}")


def of_nodes(nodes, dims=("n",)):
    """A model of strings `x`, which gives what each node does."""
    outputs = [helper.make_empty_tensor_value_info(name) for n in nodes for name in n.output]
    x = helper.make_tensor_value_info("x", TensorProto.STRING, dims)
    opsets = [helper.make_opsetid(*opset) for opset in OPSETS.items()]
    graph = helper.make_graph(nodes, "g", [x], outputs)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def each(operator, all_attributes, outputs=1, **shared):
    """A node on `x` for each set of attributes."""
    return [
        helper.make_node(operator, ["x"], [f"y{n}_{k}" for k in range(outputs)], **own, **shared)
        for n, own in enumerate(all_attributes)
    ]


def compare(model, *feeds):
    """Each feed is the inputs in order."""
    source = model.SerializeToString()
    ours, theirs = tensmith.InferenceSession(source), onnxruntime.InferenceSession(source)
    makers = {name: node for node in model.graph.node for name in node.output}
    for values in feeds:
        feed = dict(zip((x.name for x in theirs.get_inputs()), values, strict=True))
        results = zip(model.graph.output, ours.run(None, feed), theirs.run(None, feed), strict=True)
        for output, got, want in results:
            about = helper.printable_node(makers[output.name])
            if isinstance(want, list):
                assert [list(row.items()) for row in got] == [list(row.items()) for row in want]
            else:
                np.testing.assert_array_equal(got, want, about, strict=True)
    return ours, theirs


def words(*shape):
    return np.random.default_rng(shape).choice(np.array(WORDS, object), shape)


def texts(alphabet, count, longest):
    rng = random.Random(0)
    chosen = ["".join(rng.choices(alphabet, k=rng.randrange(longest))) for _ in range(count)]
    return np.array(chosen, object)


def test_operators_that_move_elements():
    # `Gather` takes single strings here, as onnxruntime copies only the first of each row.
    model = parse("""(string[n, 4] x, string[m, 4] y, int64[k] at) => ()
        <int64[1] zero = {0}, int64[1] one = {1}, int64[1] back = {-1}, int64[1] far = {-99},
         int64[2] twice = {2, 1}, int64[2] pairs = {-1, 2}, int64[3] wide = {2, 1, 1},
         string[4] row = {"p", "", "q", "ü"}, bool[4] mask = {1, 0, 0, 1},
         int64[2, 1] cells = {1, 0}, int64[1, 4] places = {1, 0, 0, 1}> {
        same = Identity(x)
        reshaped = Reshape(x, pairs)
        flat = Flatten<axis = 0>(x)
        higher = Unsqueeze(x, one)
        lower = Squeeze(higher, one)
        turned = Transpose(x)
        picked = Gather<axis = 1>(x, at)
        labels = Gather(row, at)
        constant = Gather(row, twice)
        elements = GatherElements(x, places)
        rows = GatherND(x, cells)
        reversed = Slice(x, back, far, zero, back)
        top = Slice(x, zero, one)
        joined = Concat<axis = 0>(x, y, x)
        left, right = Split<axis = 1, num_outputs = 2>(x)
        tiled = Tile(x, twice)
        expanded = Expand(x, wide)
        chosen = Where(mask, x, row)
        kept = Compress<axis = 1>(x, mask)
        all = Compress(x, mask)
        scattered = ScatterElements(x, places, top)
        bottom = Slice(reversed, zero, one)
        both = Concat<axis = 0>(top, bottom)
        swapped = ScatterND(x, cells, both)
        features = ai.onnx.ml.ArrayFeatureExtractor(x, twice)
        shape = Shape(joined)
        size = Size(y)
        word = Constant<value_string = "a">()
        list = Constant<value_strings = ["a", "b", "", "ab"]>()
        is_word = Equal(x, word)
        in_list = Equal(list, x)
        crossed = Equal(higher, y)
        glued = StringConcat(higher, y)
        prefixed = StringConcat(word, y)
        u, first, inverse, counts = Unique(x)
        v, v_first, v_inverse, v_counts = Unique<axis = 0, sorted = 0>(joined)
    }""")
    names = [name for node in model.graph.node for name in node.output]
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    sizes = [(2, 1, [3]), (7, 0, []), (40, 3, [-1, 0, 0])]
    compare(model, *[(words(n, 4), words(m, 4), np.int64(at)) for n, m, at in sizes])


def test_branches_and_loops():
    model = parse("""(string[n] x, bool c, int64 trips) => (string[a] y, string[b] z) {
        y = If(c) <then_branch = t () => (string[p] r) { r = Concat<axis = 0>(x, x) },
                   else_branch = e () => (string[q] r) { r = Constant<value_strings = ["no"]>() }>
        z = Loop(trips, , x) <body = l (int64 i, bool go, string[u] s) => (bool on, string[v] w) {
            on = Identity(go)
            number = Cast<to = 8>(i)
            longer = StringConcat(s, number)
            w = Concat<axis = 0>(longer, y)
        }>
    }""")
    compare(model, *[(words(3), np.array(c), np.array(n)) for c, n in [(True, 3), (False, 0)]])


@pytest.mark.parametrize("kind", ["float", "double", "float16", "int8", "int64", "uint64", "bool"])
def test_casts(kind):
    code = getattr(TensorProto, kind.upper())
    dtype = helper.tensor_dtype_to_np_dtype(code)
    model = parse(f"""({kind}[n] x, string[m] s) => (string[n] y, {kind}[m] z, string[m] same) {{
        y = Cast<to = 8>(x)
        z = Cast<to = {code}>(s)
        same = Cast<to = 8>(s)
    }}""")
    rng = np.random.default_rng(0)
    numbers = rng.integers(0, 256, 4000, np.uint8).view(dtype if kind != "bool" else np.uint8)
    spelled = [" 1.5x", "+3", "-2.9", "1e3", "1e", "7e+", "300", "\t-0", "007", "5."]
    spelled += ["9223372036854775807", "-9223372036854775808"]
    if dtype.kind == "f":
        near = [0, -0.0, 1e-4, 99999999, 99999999.5, 1e7, 0.1, 0.5, 100, np.inf, -np.inf, np.nan]
        with np.errstate(over="ignore"):
            numbers = np.concatenate([numbers, np.array(near).astype(dtype)])
        spelled += ["NaN", "-INF", "+Infinity", ".5", "1e60", "-1.25E-7", "0.1", "65519.99"]
    compare(model, (numbers.astype(dtype), np.array(spelled, object)))


def test_split():
    attributes = [
        {name: value for name, value in [("delimiter", d), ("maxsplit", m)] if value is not None}
        for d in (None, "", " ", "-", "--", "aü")
        for m in (None, -1, 0, 1, 3)
    ]
    model = of_nodes(each("StringSplit", attributes, 2), ["n", "m"])
    compare(model, [texts("a ü--\t", 200, 12).reshape(50, 4)], [words(0, 2)], [np.full((1, 2), "")])


@pytest.mark.parametrize("dims", [["n"], [1, "n"]])
def test_normalizer(dims):
    attributes = [
        {"case_change_action": action, "is_case_sensitive": sensitive, "locale": locale} | stop
        for action in ("NONE", "LOWER", "UPPER")
        for sensitive in (0, 1)
        for locale in ("C", "C.utf8")
        for stop in ({}, {"stopwords": ["A", "ü", "ſ", "aa"]})
    ]
    feeds = [texts("aAüÜsſİ", 200, 3), np.array(["A", "ü"], object)]
    feeds = [[x.reshape(*dims[:-1], -1)] for x in feeds]
    compare(of_nodes(each("StringNormalizer", attributes), dims), *feeds)


def test_the_case_of_every_letter():
    # The C library and Rust may know different versions of Unicode, so newer letters are left out.
    letters = [
        c for c in map(chr, range(1, 0x20000)) if unicodedata.category(c) not in ("Cn", "Cs")
    ]
    letters = [c for c in letters if c not in "ƛɤꟓꟕ"]
    actions = [{"case_change_action": action} for action in ("LOWER", "UPPER")]
    compare(
        of_nodes(each("StringNormalizer", actions, locale="C.utf8")), [np.array(letters, object)]
    )


ATOMS = r"""a b ü K . \. \w \W \d \D \s \S \b \B ^ $ \A \z [ab] [^a] [a-c] []a] [^]a] [a-] [[a] [a&&b]
    [\w-] [\d-b] [^\W\d] [[:alpha:]] [[:^digit:]] [~~-] \pL \p{Lu} \PN \p{^Latin} [\p{Greek}1] \x61
    \x{fc} \141 \n \t \- \< \_ \Qa.\E { a{,2} } ] & -""".split()


def pattern(rng, depth=2):
    def part():
        atom = rng.choice(ATOMS)
        if depth and rng.random() < 0.3:
            opening = rng.choice(["(", "(?:", "(?i:", "(?s:", "(?m:", "(?U:"])
            atom = f"{opening}{pattern(rng, depth - 1)})"
        return atom + rng.choice(["", "", "", "*", "+", "?", "*?", "{2}", "{1,2}"])

    choices = ["".join(part() for _ in range(rng.randint(1, 2))) for _ in range(rng.randint(1, 2))]
    return "|".join(choices)


SAMPLES = texts("aaabbüÜkK.1 \n-][&{}λ_", 600, 6)


@pytest.mark.parametrize("seed", range(4))
def test_random_regular_expressions(seed):
    rng = random.Random(seed)
    patterns = [pattern(rng, 1) for _ in range(30)]
    compare(of_nodes(each("RegexFullMatch", [{"pattern": p} for p in patterns])), [SAMPLES])
    attributes = [
        {"mark": rng.randrange(2), "mincharnum": 1 if p == "." else rng.randint(1, 2)}
        | rng.choice([{"tokenexp": p}, {"separators": [p]}, {"separators": [" ", p]}])
        for p in patterns
        # onnxruntime fails where this matches inside a character.
        if r"\B" not in p
    ]
    compare(
        of_nodes(each("Tokenizer", attributes, domain="com.microsoft", pad_value="#")), [SAMPLES]
    )


def test_tokenizer():
    ways = [{"tokenexp": "."}, {"separators": [""]}, {"tokenexp": "[a-zA-Z0-9_]+"}]
    ways += [{"separators": [" ", r"\.", "b+"]}, {"tokenexp": r"\b\w\w+\b"}, {"tokenexp": "a*b"}]
    attributes = [way | {"mark": mark} for way in ways for mark in (0, 1)]
    nodes = each("Tokenizer", attributes, domain="com.microsoft", pad_value="<>", mincharnum=1)
    feeds = [texts("aab ü.\n", 60, 30).reshape(20, 3), np.full((2, 1), "")]
    compare(of_nodes(nodes, ["n", "c"]), *([x] for x in feeds))


@pytest.mark.parametrize(
    "kind", ["string", "int32", "uint32", "int64", "uint64", "float", "double"]
)
def test_murmur_hash(kind):
    model = parse(f"""({kind}[n, 2] x) => (uint32[n, 2] y, int32[n, 2] z) {{
        y = com.microsoft.MurmurHash3(x)
        z = com.microsoft.MurmurHash3<seed = -7, positive = 0>(x)
    }}""")
    dtype = helper.tensor_dtype_to_np_dtype(getattr(TensorProto, kind.upper()))
    keys = texts("abü", 40, 11) if kind == "string" else (np.arange(40) * 123457).astype(dtype)
    compare(model, [keys.reshape(20, 2)], [keys[:0].reshape(0, 2)])


@pytest.mark.parametrize("dims", [(3,), (0, 3), (4, 3)])
def test_zip_map(dims):
    model = parse(f"""(float[{"n, " * (len(dims) - 1)}3] x)
        => (seq(map(int64, float)) y, seq(map(string, float)) z) {{
        y = ai.onnx.ml.ZipMap<classlabels_int64s = [-1, 0, 7]>(x)
        z = ai.onnx.ml.ZipMap<classlabels_strings = ["ü", "z", "a"]>(x)
    }}""")
    ours, theirs = compare(model, [np.random.default_rng(0).random(dims, np.float32)])
    described = [[(x.type, x.shape) for x in engine.get_outputs()] for engine in (ours, theirs)]
    assert described[0] == described[1]


def test_cast_map():
    # onnxruntime's Python package cannot pass a map from integers to strings.
    model = parse("(map(int64, float) x) => () {}")
    attributes = [
        {"cast_to": to} | form
        for to in ("TO_FLOAT", "TO_INT64", "TO_STRING")
        for form in ({}, {"map_form": "SPARSE", "max_map": 5})
    ]
    model.graph.node.extend(each("CastMap", attributes, domain="ai.onnx.ml"))
    model.graph.output.extend(
        helper.make_empty_tensor_value_info(n.output[0]) for n in model.graph.node
    )
    compare(model, [{3: 1.5, 0: -2.75, 9: 1e10}], [{4: 0.1}])
