"""Variables that a call assigns to, in a session beside TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf

import tensmith

v1 = tf.compat.v1
CALLS = [np.float32(x) for x in ([1, 2], [-3, 1], [4, 4], [0, 1], [-1, -1])]


def in_order(a, b, x):
    before = a + 0
    a.assign(a * x + b)
    b.assign_sub(a)
    return before + tf.function(lambda: a.assign_add(x), autograph=False)() * b


def in_nested_branches(a, b, x):
    def inner():
        return tf.switch_case(int32(x[1]), [lambda: a.assign(x), lambda: b.assign_add(a)]) + 0

    return tf.cond(x[0] > -2, inner, lambda: b.assign(-x) + 0) + a


def only_on_a_later_call(a, b, x):
    tf.cond(a[0] > 3, lambda: b.assign_add(x) + 0, lambda: x)
    return a.assign_add([1.0, 1.0]) + b


def until_a_variable_says(a, b, x):
    def step(total):
        a.assign_add([1.0, 0.5])
        return [total + tf.cond(a[1] > 3, lambda: b.assign_add(x) + 0, lambda: x)]

    return tf.while_loop(lambda _: a[0] < x[0] + 3, step, [x])[0] + a.assign_sub([2.0, 0.0])


def growing(a, b, x):
    return b.assign(tf.concat([b, x * a], 0))


def int32(x):
    return tf.cast(x, tf.int32)


def saved(folder, serve):
    module = tf.Module()
    module.a = tf.Variable([1.0, 2.0], name="x")
    module.b = tf.Variable([0.5, 0.25], name="x", shape=[None] if serve is growing else None)
    module.call = tf.function(
        lambda x: serve(module.a, module.b, x), [tf.TensorSpec([2], name="x")], autograph=False
    )
    tf.saved_model.save(module, str(folder), signatures=module.call)
    return module


@pytest.mark.parametrize(
    "serve", [in_order, in_nested_branches, only_on_a_later_call, until_a_variable_says, growing]
)
def test_a_session_follows_the_module(tmp_path, serve):
    module = saved(tmp_path, serve)
    session = tensmith.compile(tmp_path).session()
    for x in CALLS:
        np.testing.assert_allclose(session(x), module.call(x), rtol=1e-6)


def test_an_assignment_in_a_condition_is_refused(tmp_path):
    def serve(a, _, x):
        return tf.while_loop(lambda _: a.assign_add(x)[0] < 9, lambda y: [y + 1], [x])[0]

    saved(tmp_path, serve)
    with pytest.raises(tensmith.UnsupportedError, match="loop's condition"):
        tensmith.compile(tmp_path)


@pytest.mark.parametrize("use_resource", [False, True])
def test_tensorflow_1_goes_on_from_what_the_main_op_left(tmp_path, use_resource):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [2])
        total, scale = (v1.Variable([1.0, 2.0], use_resource=use_resource) for _ in range(2))
        with tf.control_dependencies([v1.assign_add(total, x * scale)]):
            y = total.read_value() * 2
        signatures = {"serving_default": v1.saved_model.predict_signature_def({"x": x}, {"y": y})}
        main_op = tf.group(v1.assign_sub(total, [5.0, 5.0]))
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(tmp_path))
        builder.add_meta_graph_and_variables(session, ["serve"], signatures, main_op=main_op)
        builder.save()
        session.run(main_op)
        expected = [session.run(y, {x: call}) for call in CALLS]
    model = tensmith.compile(tmp_path)
    assert len(model.states) == 1
    np.testing.assert_array_equal(list(map(model.session(), CALLS)), expected)
