"""Complex numbers and Fourier transforms, each beside eager PyTorch."""

import itertools
import warnings

import pytest
import torch
from torch import fft, nn
from torch.export import Dim
from torch.nn import functional

import tensmith

pytestmark = pytest.mark.filterwarnings("ignore")

FORMS = pytest.mark.parametrize("decomposed", [False, True], ids=["exported", "decomposed"])


class Cases(nn.Module):
    """Each function's result, as real numbers, on what `prepare` makes of the inputs."""

    def __init__(self, functions, prepare):
        super().__init__()
        self.functions, self.prepare = functions, prepare

    def forward(self, *inputs):
        results = [function(*self.prepare(*inputs)) for function in self.functions.values()]
        return [torch.view_as_real(y.resolve_conj()) if y.is_complex() else y for y in results]


def noise(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(sum(shape)))


def as_complex(x):
    """Two complex tensors and a real one."""
    return torch.complex(x[0], x[1]), torch.complex(x[2], x[3]), x[4]


def check(functions, inputs, prepare=as_complex, dynamic=(), decomposed=False, tolerance=3e-5):
    module = Cases(functions, prepare)
    shapes = ((dict.fromkeys(dynamic, Dim.AUTO),),)
    program = torch.export.export(module, (inputs[0],), dynamic_shapes=shapes)
    model = tensmith.compile(program.run_decompositions() if decomposed else program)
    wrong = {}
    for x in inputs:
        for name, found, expected in zip(functions, model(x), module(x), strict=True):
            try:
                sizes = expected.double().nan_to_num(0, 0, 0).abs().clamp(0.01, 100)
                close = {
                    "rtol": tolerance,
                    "atol": tolerance * float(sizes.max() if sizes.numel() else 0),
                }
                torch.testing.assert_close(found, expected, equal_nan=True, **close)
            except AssertionError as error:
                wrong[name, tuple(x.shape)] = str(error)
    assert not wrong, "\n".join(f"{case}: {error}" for case, error in wrong.items())


UNARY = """abs angle conj conj_physical cos cosh exp exp2 expm1 imag isfinite isinf isnan isreal log
    log10 log1p log2 logical_not neg real reciprocal rsqrt sgn sigmoid sin sinh sqrt square tan tanh
    acos acosh asin asinh atan atanh"""
ARITHMETIC = {name: lambda z, w, x, name=name: getattr(torch, name)(z) for name in UNARY.split()}
ARITHMETIC |= {
    f"**{p}": lambda z, w, x, p=p: z**p for p in (0, 1, 2, 5, -3, 0.5, -0.5, 1.7, 1 - 2j)
}
ARITHMETIC |= {
    "sums": lambda z, w, x: z + w - x + 2 + (3j - z) + torch.rsub(z, w, alpha=2),
    "alpha": lambda z, w, x: torch.add(z, w, alpha=1 - 2j) * torch.sub(x, z, alpha=3),
    "products": lambda z, w, x: z * w[0] * x * 2 * (x * 1j),
    "quotients": lambda z, w, x: z / w + x / z + z / x + 2j / w + z / 3,
    "powers": lambda z, w, x: z**w + 2**z + 1j**x + z**x,
    "polar": lambda z, w, x: torch.polar(x.abs(), z.real[0]),
    "fused": lambda z, w, x: torch.addcmul(z, w, z, value=2) + torch.addcdiv(z, z, w, value=3),
    "lerp": lambda z, w, x: torch.lerp(z, w, 0.7),
    "equal": lambda z, w, x: (torch.where(x > 0, z, w) == z) & (z != z.real) & (z != 1j),
    "close": lambda z, w, x: torch.isclose(z, w, atol=1.5),
    "integers": lambda z, w, x: (x * 3).long() * 2j + z * (x > 0),
    "wider": lambda z, w, x: z.to(torch.complex64) * x.double(),
    "weak": lambda z, w, x: x.float() * z[0, 0].to(torch.complex128),
    "to_real": lambda z, w, x: z.to(x.dtype) + z.to(torch.float32),
    "to_complex": lambda z, w, x: x.to(z.dtype) + x.type_as(z) * w,
    "to_bool": lambda z, w, x: (1j * x.relu()).bool(),
    "sum": lambda z, w, x: z.sum(0) + z.mean(0, keepdim=True) + z.sum() + z.cumsum(-1),
    "prod": lambda z, w, x: z.prod(0) + z.cumprod(-1),
    "spread": lambda z, w, x: z.var(0) + z.std(-1, keepdim=True),
    "norms": lambda z, w, x: torch.linalg.vector_norm(z, dim=0) + z.norm(1) + z.count_nonzero(),
    "matmul": lambda z, w, x: z @ w.mH + torch.addmm(z[:, :1], z, w.T, beta=2, alpha=3),
    "linear": lambda z, w, x: functional.linear(z, w, w[:, 0]),
    "vectors": lambda z, w, x: z.mv(w[0]) + z[0].dot(w[0]) + z[0].vdot(w[0]),
    "outer": lambda z, w, x: z[0].outer(w[1]) + torch.linalg.vecdot(z, w, dim=0),
    "einsum": lambda z, w, x: torch.einsum("ij,kj,kl->il", z, w, z) + torch.einsum("ij->j", z),
    "conv": lambda z, w, x: functional.conv1d(z[None], w[None, :, :2], w[0, :1], padding=1),
}


@FORMS
def test_arithmetic(decomposed):
    check(ARITHMETIC, [noise(5, 3, 4), noise(5, 3, 9)], dynamic=[2], decomposed=decomposed)


def test_arithmetic_in_double_precision():
    check(ARITHMETIC, [noise(5, 3, 4, dtype=torch.float64)], tolerance=1e-12)


def test_zeros_cuts_and_extreme_sizes():
    parts = torch.tensor([0.0, -0.0, 1, -4, 1e-30, -3e30])
    grid = torch.cartesian_prod(parts, parts).T
    names = "abs angle log sqrt sgn tanh isreal acos acosh asin asinh atan atanh".split()
    functions = {name: getattr(torch, name) for name in names}
    functions |= {"quotient": lambda z: z / (z * (1 + 2j)), "root": lambda z: z**0.3}
    for name, function in functions.items():
        module = Cases({name: function}, lambda x: [torch.complex(x[0], x[1])])
        found, expected = tensmith.compile(module, (grid,))(grid), module(grid)
        torch.testing.assert_close(found, expected, equal_nan=True, msg=lambda m: f"{name}: {m}")  # noqa: B023


def changed(z, change):
    z = z.clone()
    change(z)
    return z


ORDER = torch.tensor([2, 0, 2])
MOVES = {
    "views": lambda z, w, x: z.T.unsqueeze(-1).expand(-1, -1, 2).permute(2, 0, 1)[1, 1::2],
    "reshape": lambda z, w, x: z.T.reshape(-1) + z.flatten() + w.T.contiguous().view(-1),
    "windows": lambda z, w, x: z.unfold(-1, 2, 2).sum(1) + z.diagonal(1)[:2],
    "split": lambda z, w, x: z.split([1, 2])[1] * z.unbind()[2],
    "join": lambda z, w, x: torch.cat([z, x, w], -1) + torch.stack([z, w], -1).sum(),
    "pad": lambda z, w, x: (
        functional.pad(z, (1, 2), value=2) + functional.pad(z, (2, 1), "reflect")
    ),
    "roll": lambda z, w, x: z.roll(1, -1).flip(-1).repeat(2, 1).tril() + fft.fftshift(z)[0],
    "index": lambda z, w, x: z[ORDER] + z[ORDER, ORDER][:, None] + z.gather(-1, ORDER[:, None]),
    "columns": lambda z, w, x: functional.unfold(functional.dropout(z[None], training=False), 2),
    "masked": lambda z, w, x: z[x > 0],
    "where": lambda z, w, x: torch.where(x > 0, z, x) + torch.where(x > 1, 2j, z),
    "fill": lambda z, w, x: z.masked_fill(x > 0, 1 - 2j) + torch.full_like(z, 3j),
    "new": lambda z, w, x: torch.ones_like(z) + z.new_zeros(1) + torch.eye(3, 1, dtype=z.dtype),
    "scatter": lambda z, w, x: z.index_add(0, ORDER, w) + z.index_fill(-1, ORDER, 2),
    "broadcast": lambda z, w, x: torch.mul(*torch.broadcast_tensors(z[0], x)),
    "adjoint": lambda z, w, x: z.mH.T + z.conj().imag + z.H.real.T,
    "pairs": lambda z, w, x: torch.view_as_complex(torch.view_as_real(z).flip(-1)),
    "dtype": lambda z, w, x: (z.view(x.dtype) * 2).view(z.dtype),
    "constant": lambda z, w, x: z * torch.tensor([[1j], [2], [3 - 1j]]),
    "scalar": lambda z, w, x: z[0, 0].sum() * w[1, 1].unsqueeze(0),
    "write": lambda z, w, x: changed(z, lambda y: y[1:, ::2].mul_(w[0, 0]).add_(1)),
    "write_real": lambda z, w, x: changed(z, lambda y: y[0].copy_(x[0])),
    "write_parts": lambda z, w, x: changed(z, lambda y: (y.imag.mul_(x), y.real[0].zero_())),
    "write_conj": lambda z, w, x: changed(z, lambda y: y.conj()[1, 2].add_(1j)),
    "write_diagonal": lambda z, w, x: changed(z, lambda y: y.diagonal().conj().fill_(2 + 1j)),
    "write_index": lambda z, w, x: changed(z, lambda y: y.index_put_((ORDER,), w, True)),
    "write_pairs": lambda z, w, x: changed(
        torch.stack([x, x], -1), lambda y: torch.view_as_complex(y)[1].mul_(w[0])
    ),
    "out": lambda z, w, x: changed(z, lambda y: torch.mul(w, x, out=y)),
    "strided": lambda z, w, x: (z + 1).as_strided((2, 2), (1, 3), 1),
    "strided_part": lambda z, w, x: (z + 1).imag.as_strided((2, 2), (1, 3), 1),
}


def test_moving_elements():
    check(MOVES, [noise(5, 3, 4), noise(5, 3, 8)], dynamic=[2])


def test_moving_elements_when_decomposed():
    # PyTorch's functionalisation itself loses writes through these views.
    kept = {name: f for name, f in MOVES.items() if name not in ("write_conj", "write_diagonal")}
    check(kept, [noise(5, 3, 4)], decomposed=True)


def test_control_flow():
    from torch._higher_order_ops import scan, while_loop

    functions = {
        "cond": lambda z, w, x: torch.cond(x.sum() > 0, lambda z: z * 1j, lambda z: z.exp(), [z]),
        "while": lambda z, w, x: while_loop(
            lambda z: z.abs().sum() < 100, lambda z: (z * (1 + 1j),), (z,)
        )[0],
        "scan": lambda z, w, x: scan(lambda h, u: (h * 0.5j + u, h * u), w[0].clone(), z)[1],
    }
    check(functions, [noise(5, 3, 4), -noise(5, 3, 4)])


def transforms():
    functions = {}
    norms = itertools.cycle([None, "ortho", "forward", "backward", "ortho"])
    sizes = {
        "": [{}, {"n": 7, "dim": 0}, {"n": 134, "dim": 1}],
        "2": [{}, {"s": (67, 5), "dim": (1, 0)}],
        "n": [{}, {"s": (6, -1)}, {"dim": (1,)}],
    }
    for kind, suffix in itertools.product("fft ifft rfft irfft hfft ihfft".split(), sizes):
        transform = getattr(fft, kind + suffix)
        for options in sizes[suffix]:
            options = options | {"norm": next(norms)}
            takes_reals = kind in ("rfft", "ihfft") or options["norm"] == "backward"
            functions[f"{kind}{suffix}{options}"] = (
                lambda z, w, x, f=transform, o=options, r=takes_reals: f(x if r else z, **o)
            )
    return functions


@FORMS
def test_transforms(decomposed):
    inputs = [noise(5, 2, 3, length) for length in (12, 7, 97, 400)]
    check(transforms(), inputs, dynamic=[3], decomposed=decomposed)


def test_long_transforms_and_convolutions():
    functions = {
        "rfft": lambda z, w, x: fft.rfft(x, norm="ortho"),
        "ifft": lambda z, w, x: fft.ifft(z, norm="ortho"),
        "convolve": lambda z, w, x: fft.irfft(
            fft.rfft(x, 2 * x.shape[-1]) * fft.rfft(z.real[0, :50], 2 * x.shape[-1])
        ),
        "integers": lambda z, w, x: fft.fft((x * 2).int(), norm="ortho"),
    }
    for dtype, tolerance in [(torch.float32, 1e-5), (torch.float64, 1e-13)]:
        inputs = [noise(5, 3, length, dtype=dtype) for length in (65536, 65537, 44100)]
        check(functions, inputs, dynamic=[2], tolerance=tolerance)
        functions.pop("integers", None)


def spectrograms():
    hann, short = torch.hann_window(16), torch.hamming_window(11)
    turning = torch.polar(hann + 0.5, torch.arange(16.0) / 9)
    forward = [
        {"window": hann},
        {"hop_length": 5, "win_length": 11, "window": short, "pad_mode": "constant"},
        {"win_length": 9, "center": False, "normalized": True},
        {"onesided": False, "pad_mode": "replicate"},
        {"window": turning, "pad_mode": "circular"},
        {"win_length": 10, "center": False, "align_to_window": True},
        {"n_fft": 15, "return_complex": False},
        {"n_fft": 100, "hop_length": 33, "window": torch.blackman_window(100)},
    ]
    inverse = [
        {"window": hann},
        {"hop_length": 5, "win_length": 11, "window": short, "normalized": True},
        {"center": False, "hop_length": 16},
        {"window": hann, "length": 90},
        {"window": hann, "length": 300},
        {"n_fft": 17},
        {"n_fft": 9},
        {"n_fft": 9, "return_complex": True, "window": turning[:9]},
        {"n_fft": 9, "return_complex": True, "onesided": False},
    ]
    functions = {
        "complex": lambda z, w, x: torch.stft(z, 16, window=hann),
        "unbatched": lambda z, w, x: torch.istft(x[0].stft(128, return_complex=True) * 1j, 128),
    }
    for at, options in enumerate(forward):
        options = {"n_fft": 16, "return_complex": True} | options
        functions[f"stft {at}"] = lambda z, w, x, o=options: torch.stft(x, **o)
    for at, options in enumerate(inverse):
        options = {"n_fft": 16} | options
        functions[f"istft {at}"] = lambda z, w, x, o=options: torch.istft(
            z.unfold(-1, 9, 3).mT, **o
        )
    return functions


def test_spectrograms():
    check(spectrograms(), [noise(5, 2, 150), noise(5, 3, 131)], dynamic=[1, 2])


def test_spectrograms_when_decomposed():
    kept = ["complex", "istft 1", "istft 7", *(f"stft {at}" for at in (0, 1, 2, 3, 4, 6, 7))]
    functions = spectrograms()
    check({name: functions[name] for name in kept}, [noise(5, 2, 150)], decomposed=True)


def test_windows_that_leave_gaps_are_refused():
    module = Cases({"": lambda z, w, x: z.istft(4, 4, window=torch.hann_window(4))}, as_complex)
    with pytest.raises(tensmith.Error, match="leave some samples out"):
        tensmith.compile(module, (noise(5, 3, 6),))(noise(5, 3, 6))


def test_windows_and_frequencies():
    functions = {}
    for length, periodic in itertools.product((0, 1, 2, 9), (False, True)):
        for name, *more in [
            ("hann",),
            ("hamming", 0.6, 0.3),
            ("blackman",),
            ("bartlett",),
            ("kaiser", 5),
        ]:
            arguments = getattr(torch, f"{name}_window"), length, periodic, *more
            functions[name, length, periodic] = lambda *_, a=arguments: a[0](*a[1:])
    for length, f in itertools.product((1, 6, 7), (fft.fftfreq, fft.rfftfreq)):
        functions[f, length] = lambda *_, f=f, length=length: f(length, 0.3, dtype=torch.float64)
    check(functions, [noise(5, 1)])


class Rotary(nn.Module):
    def __init__(self):
        super().__init__()
        turns = torch.polar(torch.ones(32, 4), torch.arange(32.0).outer(0.1 ** torch.arange(4)))
        self.register_buffer("turns", turns.T.contiguous().T[1:], persistent=False)
        self.register_buffer("back", turns.conj())
        self.gain = nn.Parameter(noise(4, dtype=torch.complex64))
        self.plain = turns.clone()

    def forward(self, x):
        pairs = torch.view_as_complex(x.float().reshape(*x.shape[:-1], -1, 2))
        turns = sum(table[: x.shape[1]] for table in (self.turns, self.back, self.plain))
        return torch.view_as_real(pairs * turns * self.gain).flatten(2).type_as(x)


def test_complex_weights():
    module = Rotary()
    model = tensmith.compile(module, (noise(2, 5, 8),), dynamic_shapes=({1: Dim("n", max=30)},))
    with torch.no_grad(), warnings.catch_warnings():
        warnings.filterwarnings("error", "Tensmith leaves")
        compiled = torch.compile(module, backend="tensmith")
        for x in (noise(2, 5, 8), noise(2, 9, 8)):
            torch.testing.assert_close(model(x), module(x))
            torch.testing.assert_close(compiled(x), module(x))


class Recurrence(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", torch.ones(3, dtype=torch.complex64))

    def forward(self, x):
        return self.state.mul_(0.6 + 0.3j).add_(x).imag * 1


def test_a_complex_buffer_is_carried():
    module, x = Recurrence(), noise(3)
    model, compiled = (
        tensmith.compile(module, (x,)),
        torch.compile(Recurrence(), backend="tensmith"),
    )
    for _ in range(3):
        expected = module(x)
        torch.testing.assert_close(model(x), expected)
        torch.testing.assert_close(compiled(x), expected)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


@pytest.mark.parametrize(
    ("function", "dtype", "message"),
    [
        (lambda x: fft.rfft(x), torch.float32, "output_0.*view_as_real"),
        (lambda z: z.abs(), torch.complex64, 'input "z".*view_as_complex'),
        (
            lambda x: fft.rfft(x).logcumsumexp(0).real,
            torch.float32,
            "logcumsumexp.*for complex numbers",
        ),
    ],
)
def test_refusals(function, dtype, message):
    with pytest.raises(tensmith.Error, match=message):
        tensmith.compile(Function(function), (noise(4, dtype=dtype),))


def test_torch_compile_takes_and_gives_complex_tensors():
    def function(z, x):
        z[0] *= 2j
        spectrum = torch.stft(x, 8, window=torch.hann_window(8), return_complex=True)
        return spectrum, (z * 3).conj(), fft.ifft(x), z[1], z.abs(), fft.fft(z, dim=0)

    compiled = torch.compile(function, backend="tensmith")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Tensmith leaves")
        for length, lazy in [(20, False), (33, False), (40, True)]:
            z, x = noise(3, length, dtype=torch.complex64), noise(2, length)
            own, other = (z.clone().conj() if lazy else z.clone() for _ in range(2))
            torch.testing.assert_close(compiled(own, x), function(other, x))
            torch.testing.assert_close(own, other)
