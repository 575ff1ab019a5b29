"""The operators that PyTorch's and torchao's quantisers insert."""

import itertools
import subprocess
import sys

import pytest
import torch
import torch.ao.quantization.fx._decomposed
from beside_torch import agree, compare, exported, free
from torch import nn
from torchao import quantization
from torchao.quantization import quant_primitives
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

import tensmith

ops = torch.ops.quantized_decomposed
CODES = [
    (-128, 127, torch.int8),
    (0, 127, torch.uint8),
    (-8, 7, torch.int8),
    (-3000, 30000, torch.int16),
    (-(2**20), 2**20, torch.int32),
    (-448, 448, torch.float8_e4m3fn),
]


def near_ties(*shape):
    """Many are halfway between two multiples of 0.1."""
    return (torch.randn(shape) * 200).round() * 0.05


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_per_tensor(dtype):
    def function(x, scale, zero):
        results = []
        for least, most, codes in CODES:
            limits = torch.tensor(least), torch.tensor(most)
            for own in [(0.1, 3, least, most), (scale, zero, least, most), (scale, zero, *limits)]:
                small = ops.quantize_per_tensor(x, *own, codes)
                results += [small.float(), ops.dequantize_per_tensor(small, *own, codes)]
        small = ops.quantize_per_tensor(x, 0.1, 200, *CODES[0])
        return results, ops.dequantize_per_tensor(small, 0.1, 200, *CODES[0], out_dtype=dtype)

    parameters = torch.tensor([0.3], dtype=torch.float64), torch.tensor([5])
    cases = [(near_ties(rows, 50).to(dtype), *parameters) for rows in (9, 0)]
    compare(function, *cases, shapes=free((0,), (), ()))


@pytest.mark.parametrize("precision", [torch.float32, torch.float64])
def test_per_channel_token_and_group(precision):
    def function(x, scales, zeros):
        results = []
        for codes in CODES[:3]:
            for axis in (0, 1, -1):
                own = scales[: x.shape[axis]], zeros[: x.shape[axis]]
                small = ops.quantize_per_channel(x, *own, axis, *codes)
                results += [small, ops.dequantize_per_channel(small, *own, axis, *codes)]
            results.append(ops.dequantize_per_channel(small, own[0], None, -1, *codes))
            own = scales[:6].view(2, 3, 1), zeros[:6].view(2, 3, 1)
            small = ops.quantize_per_token(x, *own, *codes)
            results += [small, ops.dequantize_per_token(small, *own, *codes, torch.bfloat16)]
            for size, count in [(8, 4), (128, 1)]:
                own = scales[: 6 * count].view(6, count), zeros[: 6 * count].view(6, count)
                small = ops.quantize_per_channel_group(x.flatten(0, 1), *own, *codes, size)
                real = ops.dequantize_per_channel_group(small, *own, *codes, size, torch.float32)
                results += [small, real]
        return results

    scales = torch.tensor([0.1, 0.25, 0.3, 0.02] * 8, dtype=precision)
    compare(function, (near_ties(2, 3, 32), scales, torch.randint(8, (32,))))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_chosen_parameters(dtype):
    def function(x):
        results = [
            choose(x, least, most, 1e-4, codes)
            for choose in (ops.choose_qparams.tensor, ops.choose_qparams_symmetric.tensor)
            for least, most, codes in CODES[:3]
        ]
        scales, zeros = ops.choose_qparams_per_token(x, torch.int8)
        shifted = ops.choose_qparams_per_token_asymmetric(x, torch.int8)
        # Eager PyTorch gives these in other dtypes than it declares.
        return results, scales.double(), zeros.long(), shifted

    x = torch.randn(20, 7)
    cases = [(own.to(dtype),) for own in (x, x.abs(), -x.abs()[:3], x * 0)]
    compare(function, *cases, shapes=free((0,)), rtol=1e-6, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_torchao_blocks(dtype):
    def function(x):
        results = []
        blocks = [(2, 6, 16), (1, 1, 16), (2, 1, 16), (1, 3, 4), (1, 1, 1)]
        for mapping, block in itertools.product(quant_primitives.MappingType, blocks):
            limits = (-8, 7) if block[-1] == 4 else (None, None)
            options = {"keepdim": block[1] == 3}
            own = quant_primitives.choose_qparams_affine(
                x, mapping, block, torch.int8, *limits, **options
            )
            results.append(own)
            if block != (1, 1, 1):
                small = quant_primitives.quantize_affine(x, block, *own, torch.int8, *limits)
                results += [
                    small,
                    quant_primitives.dequantize_affine(small, block, *own, torch.int8),
                ]
        return results

    compare(function, (torch.randn(2, 6, 16).to(dtype),))


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_a_quantised_export_multiplies_integers(is_dynamic, tmp_path):
    layers = nn.Conv2d(16, 16, 3), nn.ReLU(), nn.Flatten(), nn.Linear(256, 64), nn.Linear(64, 40)
    module, x = nn.Sequential(*layers).eval(), torch.randn(4, 16, 6, 6)
    quantizer = x86.X86InductorQuantizer()
    quantizer.set_global(x86.get_default_x86_inductor_quantization_config(is_dynamic=is_dynamic))
    observed = prepare_pt2e(exported(module, (x,)).module(), quantizer)
    observed(x)
    converted = convert_pt2e(observed)
    program, path = exported(converted, (x,)), tmp_path / "model.pt2"
    # A sum that rounds otherwise may move the next layer's code by one.
    agree(tensmith.compile(program), converted, (x,), rtol=0, atol=5e-3)
    torch.export.save(program, path)
    command = [sys.executable, "-m", "tensmith", "compile", path, "-o", tmp_path / "model.tsm"]
    command += ["--dump-after", "recognize-quantized"]
    text = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    assert (text.count("= integer_conv("), text.count("= integer_matmul(")) == (1, 2)


def test_torchao_weights():
    module, x = nn.Sequential(nn.Linear(64, 8)).eval(), torch.randn(3, 64)
    config = quantization.Int8DynamicActivationIntxWeightConfig(
        torch.int4, quantization.PerGroup(32)
    )
    quantization.quantize_(module, config)
    agree(tensmith.compile(exported(module, (x,)).run_decompositions()), module, (x,))


def test_torch_compile():
    def function(x):
        small = ops.quantize_per_tensor(x, 0.1, 3, *CODES[0])
        return ops.dequantize_per_tensor(small, 0.1, 3, *CODES[0]) + 1

    agree(torch.compile(function, backend="tensmith", fullgraph=True), function, (near_ties(9),))
