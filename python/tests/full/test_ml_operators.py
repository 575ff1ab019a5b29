"""The models and steps of `ai.onnx.ml`, with random attributes, beside onnxruntime."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import tensmith

TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
EDGES = [-np.inf, -2.0, -1.0, -0.0, 0.0, 0.1, 1.0, 2.0, 3.0, np.inf]
COLUMNS = 4


def agree(op, x, outputs=1, version=3, more=(), **attributes):
    feed = {f"x{n}": value for n, value in enumerate([x, *more])}
    inputs = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(value.dtype), [None, *value.shape[1:]]
        )
        for name, value in feed.items()
    ]
    names = [f"y{n}" for n in range(outputs)]
    node = helper.make_node(op, list(feed), names, domain="ai.onnx.ml", **attributes)
    graph = helper.make_graph([node], "g", inputs, [onnx.ValueInfoProto(name=n) for n in names])
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", version)]
    model = helper.make_model(graph, ir_version=10, opset_imports=opsets).SerializeToString()
    theirs, ours = onnxruntime.InferenceSession(model), tensmith.InferenceSession(model)
    # One row, and a few, go through several trees at once.
    for rows in [len(x), 1, 5] if x.ndim > 1 else [len(x)]:
        part = {name: value[:rows] if value.ndim > 1 else value for name, value in feed.items()}
        for got, want in zip(ours.run(None, part), theirs.run(None, part), strict=True):
            if want.dtype.kind == "f":
                np.testing.assert_allclose(got, want, rtol=2e-4, atol=2e-4, strict=True)
            else:
                np.testing.assert_array_equal(got, want, strict=True)


def awkward_rows(random, dtype):
    if np.dtype(dtype).kind == "i":
        return random.integers(-3, 5, (300, COLUMNS)).astype(dtype)
    return random.choice([*EDGES, np.nan, -np.nan, 0.5], (300, COLUMNS)).astype(dtype)


def named_trees(random, prefix, targets, weight, wide=False):
    """Five trees of uneven depth, whose leaves vote for the targets that `targets()` gives."""
    nodes, votes = [], []

    def grow(tree, ids, depth):
        number, row = next(ids), len(nodes)
        nodes.append((tree, number, "LEAF", 0, 0.0, 0, 0, 0))
        if depth == 0 or random.random() < 0.25:
            votes.extend((tree, number, target, weight()) for target in targets())
        else:
            split = random.choice(MODES), random.integers(COLUMNS), random.choice(EDGES)
            children = [grow(tree, ids, depth - 1) for _ in range(2)]
            nodes[row] = (tree, number, *split, random.integers(2), *children)
        return number

    for tree in range(5):
        grow(tree, itertools.count(), 7)
    names = "treeids nodeids modes featureids values missing_value_tracks_true"
    names = [f"nodes_{name}" for name in [*names.split(), "truenodeids", "falsenodeids"]]
    names += [f"{prefix}_{name}" for name in ["treeids", "nodeids", "ids", "weights"]]
    columns = [*zip(*nodes, strict=True), *zip(*votes, strict=True)]
    found = {name: np.array(column).tolist() for name, column in zip(names, columns, strict=True)}
    for name in ["nodes_values", f"{prefix}_weights"] if wide else []:
        found[f"{name}_as_tensor"] = numpy_helper.from_array(np.array(found.pop(name)))
    return found


@pytest.mark.parametrize(
    ("tally", "transform", "targets", "dtype"),
    [
        ("SUM", "NONE", 1, "f4"),
        ("SUM", "LOGISTIC", 1, "f4"),
        ("SUM", "PROBIT", 1, "f8"),
        ("AVERAGE", "SOFTMAX", 3, "f8"),
        ("MIN", "LOGISTIC", 3, "f4"),
        ("MAX", "SOFTMAX_ZERO", 7, "f4"),
    ],
)
def test_tree_regressors(tally, transform, targets, dtype):
    random = np.random.default_rng(targets)
    low = 0 if transform == "PROBIT" else -0.2
    trees = named_trees(
        random,
        "target",
        lambda: [random.integers(targets)],
        lambda: random.uniform(low, 0.2),
        wide=dtype == "f8",
    )
    if dtype == "f4" and targets == 1:
        trees["base_values"] = random.random(targets).tolist()
    x = awkward_rows(random, dtype)
    options = {"aggregate_function": tally, "post_transform": transform, "n_targets": targets}
    agree("TreeEnsembleRegressor", x, **trees, **options)


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX"])
@pytest.mark.parametrize(
    ("classes", "voted", "bases"), [(2, [0], 0), (2, [0], 1), (2, [1], 0), (4, [], 0), (4, [], 4)]
)
def test_tree_classifiers(classes, voted, bases, transform):
    low = 0 if (voted, transform) == ([0], "NONE") else -0.2
    random = np.random.default_rng(classes + bases)
    trees = named_trees(
        random,
        "class",
        lambda: voted or [random.integers(classes)],
        lambda: random.uniform(low, 0.2),
    )
    if bases:
        trees["base_values"] = random.uniform(-0.1, 0.1, bases).tolist()
    x = awkward_rows(random, "i8" if bases else "f4")
    labels = {"classlabels_int64s": list(range(classes))}
    agree("TreeEnsembleClassifier", x, 2, **trees, **labels, post_transform=transform)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("tally", range(4))
def test_ensembles_with_sets(tally, dtype):
    random = np.random.default_rng(tally)
    splits, leaves, members = [], [], []

    def grow(depth):
        if depth == 0 or (depth < 6 and random.random() < 0.25):
            leaves.append((random.integers(3), random.normal()))
            return len(leaves) - 1, 1
        row, mode = len(splits), min(random.integers(10), 6)
        splits.append(None)
        if mode == 6:
            # With larger members, onnxruntime leaves the standard.
            members.extend([*random.choice(30, random.integers(1, 30), False), np.nan])
        own = mode, random.choice(EDGES), random.integers(COLUMNS), random.integers(2)
        splits[row] = (*own, *grow(depth - 1), *grow(depth - 1))
        return row, 0

    roots = [grow(6)[0] for _ in range(4)]
    modes, thresholds, *lists = zip(*splits, strict=True)
    names = "featureids missing_value_tracks_true truenodeids trueleafs falsenodeids falseleafs"
    tensors = {
        "nodes_modes": np.array(modes, "u1"),
        "nodes_splits": np.array(thresholds, dtype),
        "membership_values": np.array(members, dtype),
        "leaf_weights": np.array([weight for _, weight in leaves], dtype),
    }
    agree(
        "TreeEnsemble",
        awkward_rows(random, dtype),
        version=5,
        **{f"nodes_{name}": list(ints) for name, ints in zip(names.split(), lists, strict=True)},
        **{name: numpy_helper.from_array(array) for name, array in tensors.items()},
        leaf_targetids=[target for target, _ in leaves],
        tree_roots=roots,
        n_targets=3,
        aggregate_function=tally,
        post_transform=3 * (tally % 2),
    )


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(("scores", "labels"), [(1, [3, 7]), (2, [3, 7]), (3, ["a", "ü", ""])])
def test_linear_models(scores, labels, transform):
    if transform == "PROBIT" and scores == 1:
        pytest.skip("onnxruntime leaves half of the result unwritten")
    random = np.random.default_rng(scores)
    x = random.random((50, COLUMNS), np.float32)
    low = 0 if transform == "PROBIT" else -0.2
    model = {
        "coefficients": random.uniform(low, 0.2, scores * COLUMNS).tolist(),
        "intercepts": random.uniform(low, 0.1, scores).tolist(),
        "post_transform": transform,
    }
    key = "classlabels_strings" if isinstance(labels[0], str) else "classlabels_ints"
    agree("LinearClassifier", x.astype("f8"), 2, **model, **{key: labels})
    agree("LinearRegressor", x, **model, targets=scores)


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
@pytest.mark.parametrize("groups", [[3, 20], [5, 1, 9, 17]])
@pytest.mark.parametrize("outputs", ["NONE", "LOGISTIC", "probabilities"])
def test_support_vector_classifiers(kernel, groups, outputs):
    random = np.random.default_rng(len(groups))
    classes, pairs = len(groups), len(groups) * (len(groups) - 1) // 2
    sizes = {"support_vectors": sum(groups) * COLUMNS, "coefficients": sum(groups) * (classes - 1)}
    sizes |= {"rho": pairs} | ({"prob_a": pairs, "prob_b": pairs} if outputs.islower() else {})
    agree(
        "SVMClassifier",
        random.standard_normal((60, COLUMNS), np.float32),
        2,
        **{name: random.uniform(-1, 1, size).tolist() for name, size in sizes.items()},
        vectors_per_class=groups,
        kernel_type=kernel,
        kernel_params=[0.3, 0.5, 3.0],
        classlabels_ints=list(range(10, 10 + classes)),
        post_transform="NONE" if outputs.islower() else outputs,
    )


@pytest.mark.parametrize("vectors", [0, 11])
@pytest.mark.parametrize("one_class", [0, 1])
def test_support_vector_regressors(vectors, one_class):
    random = np.random.default_rng(0)
    x = random.standard_normal((60, COLUMNS), np.float32)
    model = {"kernel_type": "RBF", "kernel_params": [0.3, 0.0, 0.0], "rho": [0.1]}
    if vectors:
        model["support_vectors"] = random.normal(size=vectors * COLUMNS).tolist()
    weights = random.normal(size=vectors or COLUMNS).tolist()
    agree("SVMRegressor", x, **model, coefficients=weights, n_supports=vectors, one_class=one_class)
    if not vectors:
        weights = random.normal(size=3 * COLUMNS).tolist()
        agree("SVMClassifier", x, 2, **model, coefficients=weights, classlabels_ints=[4, 5, 6])


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8"])
@pytest.mark.parametrize("shape", [(9, COLUMNS), (COLUMNS,)])
def test_steps(dtype, shape):
    x = np.random.default_rng(0).integers(-2, 3, shape).astype(dtype)
    x[0] = 0
    each = [0.5, -1.0, 2.0, 3.0]
    agree("Scaler", x, offset=each, scale=each[::-1])
    agree("Scaler", x, offset=[0.5], scale=[3.0])
    for norm in ["MAX", "L1", "L2"]:
        agree("Normalizer", x, norm=norm)
    agree("ArrayFeatureExtractor", x, more=[np.array([3, 0, 3])])
    agree("FeatureVectorizer", x, more=[x + 1], inputdimensions=[2, 6])
    if dtype == "i8":
        agree("Imputer", x, imputed_value_int64s=[5, 6, 7, 8], replaced_value_int64=-1)
    if dtype == "f4":
        agree("Binarizer", x, threshold=1.0)
        agree("Imputer", x, imputed_value_floats=[9.0], replaced_value_float=0.0)
        holed = np.where(x > 0, np.float32("nan"), x)
        agree("Imputer", holed, imputed_value_floats=each, replaced_value_float=np.nan)
