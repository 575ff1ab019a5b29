"""What TensorFlow does to a SavedModel as it loads it, and the remedies for what is refused."""

import numpy as np
import pytest
import tensorflow as tf
from beside_tensorflow import compiled

import tensmith

v1 = tf.compat.v1
ONE = np.ones((), np.float32)
either_variable = pytest.mark.parametrize("use_resource", [False, True])


def save(folder, use_resource, init, argument="main_op", tags=(["serve"],), **saver):
    """Saves `x * a + b`, where a is 2 and b is 3, with the op that `init(a, b)` gives."""
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [])
        a, b = (v1.Variable(value, use_resource=use_resource) for value in (2.0, 3.0))
        signature = v1.saved_model.predict_signature_def({"x": x}, {"y": x * a + b})
        options = {"signature_def_map": {"serving_default": signature}, argument: init(a, b)}
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(folder))
        saver = v1.train.Saver(**saver)
        builder.add_meta_graph_and_variables(session, tags[0], saver=saver, **options)
        for more in tags[1:]:
            builder.add_meta_graph(more, options["signature_def_map"])
        builder.save()
    return folder


def in_turn(a, b):
    with tf.control_dependencies([a.assign_add(5.0)]):
        return tf.group(b.assign_sub(a.read_value() * 10))


def in_a_branch(a, b):
    if a.op.type == "VarHandleOp":
        return tf.cond(b > 0, lambda: a.assign(1.0), lambda: 0.0)
    skipped, taken = tf.raw_ops.RefSwitch(data=a, pred=b > 0)
    return tf.raw_ops.Merge(inputs=[tf.identity(v1.assign(taken, 1.0)), skipped])[0]


def beside_a_table(a, _):
    tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["key"], [1]), 0)
    return tf.group(v1.tables_initializer(), a.assign(4.0))


@either_variable
@pytest.mark.parametrize("argument", ["main_op", "legacy_init_op"])
@pytest.mark.parametrize(("init", "expected"), [(in_turn, -60), (beside_a_table, 7)])
def test_the_init_op_assigns(tmp_path, use_resource, argument, init, expected):
    assert tensmith.compile(save(tmp_path, use_resource, init, argument))(ONE) == expected
    with tf.Graph().as_default(), v1.Session() as session:
        signature = v1.saved_model.load(session, ["serve"], str(tmp_path)).signature_def
        x, y = signature["serving_default"].inputs["x"], signature["serving_default"].outputs["y"]
        assert session.run(y.name, {x.name: ONE}) == expected


@either_variable
@pytest.mark.parametrize(
    ("init", "message"),
    [
        (lambda a, _: a.assign(tf.random.uniform([])), "random"),
        (in_a_branch, "branch"),
        (lambda a, _: v1.train.GradientDescentOptimizer(1.0).minimize(a * a), "GradientDescent"),
    ],
)
def test_other_changes_by_the_init_op_are_refused(tmp_path, use_resource, init, message):
    with pytest.raises(tensmith.UnsupportedError, match=message):
        tensmith.compile(save(tmp_path, use_resource, lambda a, b: tf.group(init(a, b))))


def test_a_resource_of_tensorflow_2_initialises_a_variable(tmp_path):
    class Setter(tf.saved_model.experimental.TrackableResource):
        def _create_resource(self):
            return tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name="unused")

        def _initialize(self):
            module.weight.assign(7.0)

    module = tf.Module()
    module.weight, module.setter = tf.Variable(1.0), Setter()
    module.call = tf.function(lambda x: x + module.weight, [tf.TensorSpec([])], autograph=False)
    tf.saved_model.save(module, str(tmp_path), signatures=module.call)
    assert tensmith.compile(tmp_path)(ONE) == tf.saved_model.load(str(tmp_path)).call(ONE) == 8


@either_variable
def test_a_saver_may_reshape(tmp_path, use_resource):
    assert tensmith.compile(save(tmp_path, use_resource, lambda *_: None, reshape=True))(ONE) == 5


def test_numbered_inputs_and_outputs_keep_their_order():
    model = compiled(lambda *xs: [x * 2 for x in xs], *[[]] * 12)
    assert list(model(*range(12))) == list(range(0, 24, 2))


def test_a_graph_with_another_tag_can_be_saved_for_serving(tmp_path):
    folder = save(tmp_path / "old", True, lambda *_: None, tags=(["train"], ["eval"]))
    with pytest.raises(tensmith.Error, match=r"load\(path, tags\)"):
        tensmith.compile(folder)
    loaded = tf.saved_model.load(str(folder), ["eval"])
    tf.saved_model.save(loaded, str(tmp_path / "new"), loaded.signatures)
    assert tensmith.compile(tmp_path / "new")(ONE) == 5


@pytest.mark.parametrize("first_signature", [None, lambda x: tf.strings.length(tf.as_string(x))])
def test_a_signature_can_be_added_to_the_file_alone(tmp_path, first_signature):
    module, spec = tf.Module(), [tf.TensorSpec([])]
    module.double = tf.function(lambda x: x * 2, spec, autograph=False)
    signatures = tf.function(first_signature, spec, autograph=False) if first_signature else {}
    tf.saved_model.save(module, str(tmp_path / "old"), signatures)
    with pytest.raises(tensmith.Error, match="tf.saved_model.load"):
        tensmith.compile(tmp_path / "old")
    loaded = tf.saved_model.load(str(tmp_path / "old"))
    tf.saved_model.save(loaded, str(tmp_path / "new"), signatures=loaded.double)
    assert tensmith.compile(tmp_path / "new")(ONE) == 2
