"""The statements that programs are made of. `programs.py` fills in each `{field}`.

| Field | Stands for |
|---|---|
| `x` | The tensor that the statement is about |
| `y`, `z` | Tensors of any dtype that broadcast to `x` |
| `like` | A tensor with the shape and the dtype of `x` |
| `mask` | Booleans that broadcast to `x` |
| `d`, `e` | Two axes of `x`, often negative |
| `n` | The size of axis `d` |
| `i`, `j` | Small integers of either sign |
| `k` | A small positive integer |
| `s`, `t` | Python numbers, often beyond the dtype of `x` |
| `indices` | Distinct positions along `d` |
| `order`, `dtype`, `format`, `flag` | A permutation, a dtype, a memory format, a boolean |
"""


def _listed(text: str) -> list[str]:
    return [part.strip() for line in text.strip().splitlines() for part in line.split(" ; ")]


VIEWS = _listed("""
{x}.transpose({d}, {e}) ; {x}.permute({order}) ; {x}.movedim({d}, {e}) ; {x}.mT ; {x}.detach()
{x}.select({d}, {i}) ; {x}[{i}:] ; {x}[..., :{j}] ; {x}[..., {i}:{j}:{k}] ; {x}[None] ; {x}[:, {i}]
{x}.narrow({d}, {i}, {k}) ; {x}.unsqueeze({d}) ; {x}.squeeze({d}) ; {x}.squeeze()
{x}.diagonal({i}, {d}, {e}) ; {x}.unfold({d}, {k}, 2) ; {x}.expand(2, *{x}.shape)
{x}.view(-1) ; {x}.view({n}, -1) ; {x}.unflatten({d}, (-1, {k})) ; {x}.view_as({like})
{x}.reshape(-1) ; {x}.reshape(-1, {n}) ; {x}.reshape({n}, 1, -1) ; {x}.flatten({d}, {e})
{x}.ravel() ; {x}.contiguous() ; {x}.contiguous(memory_format={format})
{x}.to(memory_format={format}) ; {x}.to({dtype}) ; {x}.type_as({y}) ; {x}.to({x}.dtype, copy={flag})
{x}.chunk(2, {d})[-1] ; {x}.split([1, {n} - 1], {d})[1] ; {x}.tensor_split(3, {d})[1]
{x}.as_strided((2, 2), (1, 2)) ; torch.atleast_3d({x}) ; torch.broadcast_tensors({x}, {y})[0]
torch.einsum("...ij->...ji", {x}) ; torch.einsum("...ii->i...", {x}) ; torch.einsum("i...", {x})
{x}.sum_to_size({x}.shape) ; torch.cartesian_prod({x}) ; F.dropout({x}, training=False) ; +{x}
{x}[torch.tensor({i}) + 0 :] ; {x}.select({d}, {mask}.any().long().item() - 1)
""")

COPIES = _listed("""
{x}.clone() ; {x}.clone(memory_format={format}) ; {x}.flip({d}) ; {x}.roll({i}, {d})
{x} + {y} ; {x} - {y} ; {x} * {y} ; {x} / {y} ; {x} // {y} ; {x} % {y} ; {x}.fmod({y}) ; -{x}
{x} & {y} ; {x} ^ {y} ; ~{x} ; {x} < {y} ; {x} == {y} ; {x}.maximum({y}) ; {x}.abs() ; {x}.sign()
{x}.clamp({y}, {z}) ; torch.where({mask}, {x}, {y}) ; {x}.logical_xor({y}) ; {x}.floor()
torch.cat([{x}, {like}], {d}) ; torch.stack([{x}, {y}.expand_as({x})], {d}) ; {x}.tril({i})
{x}.sum({d}, keepdim={flag}) ; {x}.sum(({d}, {e}), dtype={dtype}) ; {x}.amax({d}) ; {x}.any({d})
{x}.argmax({d}, {flag}) ; {x}.min({d}).values ; {x}.cumsum({d}) ; {x}.cummax({d}).indices
{x}.sort(dim={d}, descending={flag}, stable=True).indices ; {x}.topk({k}, {d}).values
{x}.index_select({d}, {indices}) ; {x}[{mask}.expand_as({x})] ; {x}.count_nonzero({d})
{x}.gather({d}, {like}.argsort(dim={d}, stable=True)) ; {x}.repeat_interleave({k}, {d})
{x} @ {like}.mT ; {x}.diff(dim={d}) ; {x}.diag_embed({i}) ; {x}.median({d}).values
{x}.select_scatter({like}.select({d}, 0), {d}, {i}) ; {x}.slice_scatter({like}, {d})
{x}.to(torch.float8_e4m3fn).float() ; ({x} * 100).to(torch.float8_e4m3fn).float()
torch.cond({mask}.all(), lambda a: a + a, lambda a: a * a, ({x}.clone(),))
torch.while_loop(lambda n, _: n < {k}, lambda n, a: (n + 1, a + a), (0, {x}.clone()))[1]
""")

SCALARS = _listed("""
{x} + {s} ; {s} - {x} ; {x} * {s} ; {x} / {s} ; {s} / {x} ; {x} // {s} ; {x} % {s} ; {x} ** {s}
{x}.fmod({s}) ; torch.remainder({s}, {x}) ; {x}.div({s}, rounding_mode="trunc") ; {s} ** {x}
{x} < {s} ; {x} >= {s} ; {x} == {s} ; {x} & {s} ; {x} << {s} ; {x} >> {s} ; torch.isin({x}, {s})
{x}.add({y}, alpha={s}) ; {x}.sub({y}, alpha={s}) ; {x}.addcmul({y}, {z}, value={s})
{x}.clamp({s}, {t}) ; {x}.clamp(min={s}) ; {x}.clamp_max({s}) ; F.hardtanh({x}, {s}, {t})
F.threshold({x}, {s}, {t}) ; F.hardshrink({x}, {s}) ; F.leaky_relu({x}, {s}) ; {x}.lerp({like}, {s})
{x}.masked_fill({mask}, {s}) ; torch.where({mask}, {s}, {x}) ; torch.where({mask}, {s}, {t})
F.pad({x}, ({i}, {k}), value={s}) ; {x}.index_fill({d}, {indices}, {s}) ; torch.full_like({x}, {s})
{x}.scatter({d}, {x}.argmax({d}, True), {s}) ; {x}.new_full((2,), {s}) ; {x}.copysign({s})
{x} * torch.tensor({s}) ; torch.tensor({s}, dtype=torch.float64) + {x} ; {x}.clamp(torch.tensor({s}))
""")

SIZES = _listed("""
{x} + {n} ; {x} / {n} ; {x} * {n} ** -0.5 ; {x} < {n} / 2 ; {x}.clamp(max={n} * {k})
{x}.new_ones(math.ceil({n} / {k})) ; {x}.new_zeros(math.floor({n} * 0.7)) ; {x} * round({n} / 4)
{x} * round({n} / 8, 2) ; {x} + abs(5 - {n}) ; {x} + torch.sym_max({n}, 4) ; {x} * ({n} & 5)
{x}.new_full((2,), {n} * 9) ; torch.arange({n}, dtype={dtype}) ; torch.tensor([{n}, {x}.numel()])
torch.tensor({n} / {k}) ; {x}.narrow({d}, {n} // 2, {n} - {n} // 2) ; {x}.roll({n} // 3, {d})
F.pad({x}, (0, math.ceil({x}.shape[-1] / 4) * 4 - {x}.shape[-1])) ; {x} + {mask}.sum().item()
""")

# No statement uses their results, since a last bit could change a comparison or a cast.
ROUNDED = _listed("""
{x}.exp() ; {x}.sigmoid() ; {x}.sqrt() ; {x}.atan2({y}) ; {x}.softmax({d}) ; {x}.logsumexp({d})
{x}.mean({d}) ; {x}.var({d}) ; {x}.norm(dim={d}) ; F.normalize({x}, dim={d}) ; F.gelu({x})
torch._weight_norm({x}, torch.norm_except_dim({like}, 2, {d}), {d})
""")

UPDATES = _listed("""
{x}.add_({y}) ; {x}.sub_({y}, alpha={k}) ; {x}.mul_({y}) ; {x}.copy_({y}) ; {x}.neg_() ; {x}.zero_()
{x}.add_({s}) ; {x}.mul_({s}) ; {x}.fill_({s}) ; {x}.clamp_({s}, {t}) ; {x}.relu_() ; {x}.add_(1)
{x}.masked_fill_({mask}, {s}) ; {x}.index_fill_({d}, {indices}, {s}) ; {x}.bitwise_xor_({y})
{x}.addcmul_({y}, {z}, value={k}) ; {x}.cumsum_({d}) ; {x}.triu_({i}) ; {x}.lt_({y})
{x}[{i}] = {s} ; {x}[..., {i}:] = {k} ; {x}[{mask}.expand_as({x})] = {k} ; {x}[{i}] += {k}
{x}.index_add_({d}, {indices}, {like}.index_select({d}, {indices}))
{x}.scatter_({d}, {like}.argsort(dim={d}, stable=True), {like}) ; torch.add({like}, {y}, out={x})
{x}.addcdiv_({y}, {like}.abs() * 0 + 2, value={k})
""")

OUTS = _listed("""
torch.mul({x}, {y}, out=torch.empty(0, dtype={dtype})) ; {x}.new_empty(0).resize_({n}).fill_({k})
torch.max({x}, {d}, out=({x}.new_empty(0), torch.empty(0, dtype=torch.long)))[0]
torch.sum({x}, {d}, out=torch.empty(0, dtype={dtype}))
""")

# Each kind, with how often it is chosen.
KINDS = {
    "view": (VIEWS, 30),
    "copy": (COPIES, 16),
    "scalar": (SCALARS, 17),
    "size": (SIZES, 7),
    "rounded": (ROUNDED, 3),
    "update": (UPDATES, 25),
    "out": (OUTS, 2),
}
