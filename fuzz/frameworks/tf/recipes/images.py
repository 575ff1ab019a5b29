"""Convolutions, pools, resizing and the like, on images whose channels are last."""

from program import ANY, RUNS, Maker

SINGLE = ["float32"]


def _padding(m: Maker) -> str:
    return repr(m.choice(["SAME", "VALID"]))


def _pair(m: Maker, most: int = 3) -> list[int]:
    return [m.randint(1, most), m.randint(1, most)]


def convolution(m: Maker) -> None:
    x, kernel = m.pick(SINGLE, [4], exact=True), _pair(m)
    groups = m.choice([1, 1, 2, 3])
    groups = 1 if any(size % groups for size in x.sizes(3)) else groups
    outputs = groups * m.choice([1, 2, 8])
    weight = m.like(x, lambda shape: [*kernel, shape[3] // groups, outputs])
    padding = m.choice([_padding(m), _padding(m), str([[0, 0], _pair(m), [0, 1], [0, 0]])])
    strides, dilations = m.sample([_pair(m, 2), [1, 1]], 2)
    # Whole results of Winograd's method are only nearly whole.
    m.add(f"tf.nn.conv2d({x}, {weight}, {strides}, {padding}, 'NHWC', {dilations})", rounds=True)


def dilated_convolution(m: Maker) -> None:
    x = m.pick(SINGLE, [3, 4], exact=True)
    weight = m.like(x, lambda shape: [2] * (x.rank - 2) + [shape[-1], 3])
    name = "depthwise_conv2d" if x.rank == 4 and m.flag() else "convolution"
    options = f"{[1] * x.rank}, {_padding(m)}, dilations={[m.randint(1, 3)] * (x.rank - 2)}"
    m.add(f"tf.nn.{name}({x}, {weight}, {options})", rounds=True)


def transposed_convolution(m: Maker) -> None:
    x, kernel, stride = m.pick(SINGLE, [4], exact=True), _pair(m), m.randint(1, 3)
    weight, short = m.like(x, lambda shape: [*kernel, 2, shape[3]]), m.randrange(stride)
    sizes = m.each(x, lambda shape: [shape[0], shape[1] * stride - short, shape[2] * stride, 2])
    m.add(f"tf.nn.conv2d_transpose({x}, {weight}, {sizes}, {stride}, 'SAME')", rounds=True)


def pool(m: Maker) -> None:
    x, name = m.pick(SINGLE, [4], exact=True), m.choice(["max_pool", "avg_pool"])
    name = m.choice([name, name, "max_pool_with_argmax"])
    window = f"{[1, *_pair(m), 1]}, {[1, *_pair(m), 1]}, {_padding(m)}"
    m.add(f"tf.nn.{name}({x}, {window})", rounds=name == "avg_pool")


def patches(m: Maker) -> None:
    x = m.pick(SINGLE, [4], exact=False)
    lists = ", ".join(str([1, *_pair(m, 2), 1]) for _ in range(3))
    m.add(f"tf.image.extract_patches({x}, {lists}, {_padding(m)})")


def resize(m: Maker) -> None:
    x = m.pick([*SINGLE, "uint8", "float64"], [4], exact=True)
    name = m.choice(["Bilinear", "Bicubic", "NearestNeighbor"])
    flag = m.choice(["", "align_corners=True", "half_pixel_centers=True"])
    scaled = f"tf.shape({x})[1:3] * {m.randint(1, 3)}"
    size = m.choice([scaled, m.given([_pair(m, 45)] * RUNS)])
    m.add(f"raw.Resize{name}(images={x}, size={size}, {flag})", rounds=name.startswith("Bi"))


def crop(m: Maker) -> None:
    x, method = m.pick(SINGLE, [4], exact=True), m.choice(["bilinear", "nearest"])
    corners = m.numbers.integers(-1, 12, (3, 4)) / 10
    boxes = m.given([corners] * RUNS, "float32")
    options = f"[0, 0, 0], {_pair(m, 9)}, {method!r}, -1.0"
    m.add(f"tf.image.crop_and_resize({x}, {boxes}, {options})", rounds=True)


def blocks(m: Maker) -> None:
    x = m.pick(ANY, [4], exact=False)
    pads = m.each(x, lambda shape: [[1, 1 - shape[1] % 2], [0, -shape[2] % 3]])
    spread = f"tf.space_to_batch({x}, [2, 3], {pads})"
    ways = [f"tf.nn.depth_to_space(tf.tile({x}, [1, 1, 1, 4]), 2)", f"tf.nn.space_to_depth({x}, 2)"]
    m.add(m.choice([*ways, spread, f"tf.batch_to_space({spread}, [2, 3], [[0, 1], [0, 0]])"]))


def normalization(m: Maker) -> None:
    x = m.pick(SINGLE, [4], exact=True)
    vector = m.new("float32", [shape[3:] for shape in x.shapes], (1, 9))
    operands = ", ".join([str(x), *[str(vector)] * 4])
    ways = [
        f"tf.compat.v1.nn.fused_batch_norm({operands}, 0.1, is_training={m.flag()})[0]",
        f"tf.nn.bias_add({x}, {vector})",
        f"tf.nn.lrn({x}, {m.randint(0, 3)}, 2.0, 0.1, {m.choice([0.5, 0.75])})",
    ]
    m.add(m.choice(ways), rounds=True)


RECIPES = [
    *(convolution, convolution, dilated_convolution, transposed_convolution, pool, patches),
    *(resize, crop, blocks, normalization),
]
