"""Branches, loops and lists of tensors."""

from program import RUNS, Maker, Value

SIGNED = ["float32", "float32", "float64", "int32", "int64"]


def _step(m: Maker, x: Value, name: str) -> str:
    """An expression on `name` that keeps the shape and the dtype of `x`."""
    ways = [name, f"-{name}", f"{name} + {m.like(x)}", f"tf.maximum({name}, {x}) - 1"]
    return m.choice([*ways, f"tf.reverse({name}, {[-1][: x.rank]})"])


def _condition(m: Maker, x: Value) -> str:
    flag = m.given([m.flag() for _ in range(RUNS)], "bool")
    return m.choice([str(flag), f"tf.size({x}) % 2 > 0", f"tf.reduce_sum({x}) > 0"])


def _count(m: Maker) -> Value:
    return m.given([m.randint(-1, 4) for _ in range(RUNS)] if m.flag() else [3] * RUNS)


def branch(m: Maker) -> None:
    x = m.pick(SIGNED, exact=True)
    other = m.choice([_step(m, x, str(x)), f"{x}[1:]", f"tf.concat([{x}, {x}], -1)"])
    m.add(f"tf.cond({_condition(m, x)}, lambda: {_step(m, x, str(x))}, lambda: {other})")


def branch_of_two_ranks(m: Maker) -> None:
    x = m.pick(SIGNED, range(1, 4), exact=True)
    chosen = f"tf.cond({_condition(m, x)}, lambda: {x}, lambda: tf.reduce_max({x}[None], [0, 1]))"
    m.add(m.choice([chosen, f"tf.reshape(-{chosen}, [-1])", f"tf.reduce_sum({chosen})"]))


def guarded_index(m: Maker) -> None:
    x, index = m.pick(SIGNED, range(1, 4), exact=False), m.randint(0, 4)
    sides = f"lambda: tf.gather({x}, {index}), lambda: tf.zeros(tf.shape({x})[1:], {x}.dtype)"
    m.add(f"tf.cond(tf.shape({x})[0] > {index}, {sides})")


def case(m: Maker) -> None:
    x = m.pick(SIGNED, exact=True)
    arms = ", ".join(f"lambda: {_step(m, x, str(x))}" for _ in range(3))
    m.add(f"tf.switch_case({_count(m)}, [{arms}])")


def loop(m: Maker) -> None:
    x = m.pick(SIGNED, exact=True)
    limit = m.choice([f"i < {_count(m)}", f"i <= {_count(m)}", "(i < 5) & (tf.reduce_sum(x) > -9)"])
    step = _step(m, x, "x")
    step = m.choice([step, f"tf.cond(i % 2 > 0, lambda: {step}, lambda: x + 1)"])
    body = f"lambda i, x: (i + {m.choice([1, 1, 2])}, {step})"
    options = f"(tf.TensorShape([]), tf.TensorShape({[None] * x.rank}))"
    options += f", maximum_iterations={m.choice([None, None, 2])}"
    m.add(f"tf.while_loop(lambda i, x: {limit}, {body}, ({m.randint(-1, 1)}, {x}), {options})")


def growing_loop(m: Maker) -> None:
    x = m.pick(SIGNED, range(1, 4), exact=False)
    body = f"lambda i, x: (i + 1, {m.choice(['tf.concat([x, x[:1]], 0)', 'x[1:]'])})"
    shapes = f"(tf.TensorShape([]), tf.TensorShape({[None] * x.rank}))"
    m.add(f"tf.while_loop(lambda i, x: i < {_count(m)}, {body}, (0, {x}), {shapes})[1]")


def over_rows(m: Maker) -> None:
    x = m.pick(SIGNED, range(1, 4), exact=True)
    if 0 in x.sizes(0):
        m.excluded["a map over no rows, whose rank TensorFlow loses when it runs eagerly"] += 1
        return
    ways = [
        f"tf.map_fn(lambda row: tf.abs(row) - 1, {x}[:9])",
        f"tf.scan(lambda state, row: row - state, {x}[:9], reverse={m.flag()})",
        f"tf.foldl(tf.maximum, {x}[:9])",
    ]
    m.add(m.choice(ways))


def array(m: Maker) -> None:
    x = m.pick(SIGNED, range(1, 4), exact=False)
    rows = f"tf.TensorArray({x}.dtype, 0, True, False).unstack({x})"
    written = f"{rows}.write(tf.shape({x})[0], -{x}[0])"
    m.add(f"{written}.{m.choice(['stack()', 'concat()', 'read(1)', 'gather([1, 0])', 'size()'])}")


RECIPES = [branch, branch, branch_of_two_ranks, guarded_index, case, loop, loop]
RECIPES += [growing_loop, over_rows, array]
