"""The files that onnxruntime's optimisers and quantisers write, compared with onnxruntime."""

import math

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnxruntime import GraphOptimizationLevel, quantization
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.transformers import optimizer
from onnxruntime.transformers.fusion_options import FusionOptions
from torch import nn

import tensmith

pytestmark = pytest.mark.filterwarnings("ignore")

WIDTH, HEADS, WORDS, POSITIONS = 32, 4, 50, 40


def heads_of(x):
    return x.view(x.size()[:-1] + (HEADS, WIDTH // HEADS)).permute(0, 2, 1, 3)


def joined(x):
    x = x.permute(0, 2, 1, 3).contiguous()
    return x.view(x.size()[:-2] + (WIDTH,))


class Bert(nn.Module):
    """One layer, spelled as the optimiser expects it."""

    def __init__(self):
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(n, WIDTH) for n in (WORDS, POSITIONS, 2))
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(3))
        self.layers = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(6))
        self.register_buffer("positions", torch.arange(POSITIONS)[None])

    def forward(self, input_ids, attention_mask, token_type_ids):
        words, places, kinds = self.tables
        x = words(input_ids) + kinds(token_type_ids)
        x = self.norms[0](x + places(self.positions[:, : input_ids.size(1)]))
        mask = (1.0 - attention_mask[:, None, None, :].float()) * -10000.0
        query, key, value = (heads_of(layer(x)) for layer in self.layers[:3])
        scores = query @ key.transpose(-1, -2) / math.sqrt(WIDTH // HEADS) + mask
        x = self.norms[1](self.layers[3](joined(scores.softmax(-1) @ value)) + x)
        return self.norms[2](self.layers[5](nn.functional.gelu(self.layers[4](x))) + x)


class Gpt2(nn.Module):
    """One layer with a past, spelled as the optimiser expects it."""

    def __init__(self):
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(n, WIDTH) for n in (WORDS, POSITIONS))
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(3))
        widths = [3 * WIDTH, WIDTH, WIDTH, WIDTH]
        self.weights = nn.ParameterList(torch.randn(WIDTH, n) / 6 for n in widths)
        self.biases = nn.ParameterList(torch.randn(n) / 6 for n in widths)
        causal = torch.ones(1, 1, POSITIONS, POSITIONS, dtype=torch.uint8).tril()
        self.register_buffer("causal", causal)

    def layer(self, n, x):
        y = torch.addmm(self.biases[n], x.view(-1, x.size(-1)), self.weights[n])
        return y.view(x.size()[:-1] + self.biases[n].shape)

    def forward(self, input_ids, position_ids, attention_mask, past):
        x = self.tables[0](input_ids) + self.tables[1](position_ids)
        mask = attention_mask.view(input_ids.size(0), -1)[:, None, None, :]
        mask = (1.0 - mask.float()) * torch.finfo(torch.float32).min
        query, key, value = map(heads_of, self.layer(0, self.norms[0](x)).split(WIDTH, 2))
        key, value = torch.cat((past[0], key), -2), torch.cat((past[1], value), -2)
        scores = query @ key.transpose(-1, -2) / math.sqrt(WIDTH // HEADS)
        queries, keys = scores.size(-2), scores.size(-1)
        causal = self.causal[:, :, keys - queries : keys, :keys].bool()
        scores = torch.where(causal, scores, torch.tensor(-1e4)) + mask
        x = self.layer(1, joined(scores.softmax(-1) @ value)) + x
        y = self.layer(2, self.norms[1](x))
        y = 0.5 * y * (1.0 + torch.tanh(math.sqrt(2 / math.pi) * (y + 0.044715 * y.pow(3.0))))
        return self.norms[2](x + self.layer(3, y)), torch.stack((key, value))


class Cnn(nn.Module):
    """A little of everything that the static quantiser has an operator for."""

    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv2d(n, 8, 3, padding=1) for n in (3, 8, 8))
        self.hidden, self.last = nn.Linear(16, 12), nn.Linear(12, 5)

    def forward(self, x):
        f = nn.functional
        x = f.max_pool2d(self.convs[0](x).relu(), 2)
        y = f.leaky_relu(self.convs[1](x), 0.1) + x
        y = f.avg_pool2d(torch.cat([y, y * self.convs[2](y).sigmoid()], 1), 2)
        return self.last(self.hidden(f.adaptive_avg_pool2d(y, 1).flatten(1)).tanh()).softmax(1)


class Lstm(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(6, 16, num_layers=2, bidirectional=True)

    def forward(self, x, lengths):
        packed = nn.utils.rnn.pack_padded_sequence(x, lengths)
        return nn.utils.rnn.pad_packed_sequence(self.lstm(packed)[0])[0]


RANDOM = np.random.default_rng(0)


def sentences(batch, tokens):
    mask = np.arange(tokens) < tokens - 2 * np.arange(batch)[:, None]
    ids, kinds = (RANDOM.integers(0, end, (batch, tokens)) for end in (WORDS, 2))
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": kinds}


def continuation(batch, tokens, before):
    """Each row has more padding on its left."""
    mask = (np.arange(before + tokens) >= np.arange(batch)[:, None]).astype(np.int64)
    return {
        "input_ids": RANDOM.integers(0, WORDS, (batch, tokens)),
        "position_ids": np.maximum(mask.cumsum(1) - 1, 0)[:, before:],
        "attention_mask": mask,
        "past": RANDOM.standard_normal((2, batch, HEADS, before, WIDTH // HEADS), np.float32),
    }


def series(*lengths):
    x = RANDOM.standard_normal((lengths[0], len(lengths), 6), np.float32)
    return {"x": x, "lengths": np.array(lengths)}


ROWS = {0: "batch", 1: "tokens"}
# Each module, its dynamic dims and its feeds.
MODELS = {
    "bert": (Bert, [ROWS] * 3, [sentences(2, 9), sentences(1, 1), sentences(3, 40)]),
    "gpt2": (
        Gpt2,
        [ROWS, ROWS, {0: "batch", 1: "all"}, {1: "batch", 3: "before"}],
        [continuation(2, 3, 4), continuation(3, 7, 0), continuation(1, 1, 20)],
    ),
    "cnn": (
        Cnn,
        [{0: "batch"}],
        [{"x": RANDOM.standard_normal((n, 3, 12, 12), np.float32)} for n in (2, 1, 5)],
    ),
    "lstm": (Lstm, [{0: "steps", 1: "batch"}, {0: "batch"}], [series(5, 5), series(9, 4, 1)]),
}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    for name, (module, dims, (feed, *_)) in MODELS.items():
        torch.manual_seed(0)
        model = module().eval()
        for norm in getattr(model, "norms", []):
            nn.init.normal_(norm.weight, 1, 0.2), nn.init.normal_(norm.bias, 0, 0.2)
        torch.onnx.export(
            model,
            tuple(map(torch.tensor, feed.values())),
            folder / f"{name}.onnx",
            input_names=list(feed),
            dynamic_axes=dict(zip(feed, dims, strict=True)),
            opset_version=14,
            dynamo=False,
        )
    return folder


def agree(name, path, operators, tolerance=1e-5):
    """The file has these operators, and gives what it does in onnxruntime."""
    assert set(operators.split()) <= {node.op_type for node in onnx.load(path).graph.node}
    theirs, ours = onnxruntime.InferenceSession(path), tensmith.InferenceSession(path)
    dtypes = {port.name: port.type[7:-1].replace("float16", "half") for port in theirs.get_inputs()}
    for feed in MODELS[name][2]:
        feed = {
            k: x.astype({"float": "float32"}.get(dtypes[k], dtypes[k])) for k, x in feed.items()
        }
        for got, want in zip(ours.run(None, feed), theirs.run(None, feed), strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            np.testing.assert_allclose(got, want, atol=tolerance, rtol=0)


def fused(name, originals, path, is_half=False, **settings):
    options = FusionOptions(name)
    for setting, value in settings.items():
        setattr(options, setting, value)
    source = str(originals / f"{name}.onnx")
    model = optimizer.optimize_model(source, name, HEADS, WIDTH, options, opt_level=0)
    if is_half:
        model.convert_float_to_float16()
    model.save_model_to_file(str(path))
    return path


def saved(source, level, path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(GraphOptimizationLevel, f"ORT_ENABLE_{level}")
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(source, options)
    return path


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.mark.parametrize(
    ("name", "settings", "operators"),
    [
        ("bert", {}, "Attention EmbedLayerNormalization SkipLayerNormalization BiasGelu"),
        ("bert", {"attention_mask_format": 0, "enable_embed_layer_norm": False}, "Attention"),
        ("bert", {"enable_gelu_approximation": True}, "FastGelu"),
        ("bert", {"use_multi_head_attention": True}, "MultiHeadAttention"),
        ("gpt2", {}, "Attention FastGelu SkipLayerNormalization"),
    ],
)
def test_the_transformer_optimiser(originals, path, name, settings, operators):
    agree(name, fused(name, originals, path, **settings), operators)


@pytest.mark.parametrize("name", ["bert", "gpt2"])
def test_a_fused_model_in_float16(originals, path, name):
    agree(name, fused(name, originals, path, is_half=True), "Attention", 1e-2)


@pytest.mark.parametrize(
    ("name", "level", "operators"),
    [
        ("bert", "BASIC", "MatMul"),
        ("bert", "EXTENDED", "BiasGelu FusedMatMul LayerNormalization"),
        ("gpt2", "BASIC", "Gemm"),
        ("gpt2", "EXTENDED", "FastGelu FusedMatMul"),
        ("cnn", "EXTENDED", "FusedConv FusedGemm"),
    ],
)
def test_the_graph_optimiser(originals, path, name, level, operators):
    agree(name, saved(originals / f"{name}.onnx", level, path), operators)


def test_the_highest_level_is_refused_with_the_one_to_use(originals, path):
    with pytest.raises(tensmith.Error, match="original model, or save it at .*ORT_ENABLE_EXTENDED"):
        tensmith.compile(saved(originals / "cnn.onnx", "ALL", path))


# onnxruntime's products of whole bytes saturate on a CPU without VNNI.
NARROW = {"reduce_range": True}


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("name", "operators"), [("bert", "QAttention QEmbedLayerNormalization"), ("gpt2", "QAttention")]
)
def test_a_fused_model_quantised(originals, tmp_path, path, name, operators, per_channel):
    source = fused(name, originals, tmp_path / "fused.onnx")
    extra = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(
        source, path, per_channel=per_channel, extra_options=extra, **NARROW
    )
    agree(name, path, operators, 2e-2)
    agree(name, saved(path, "EXTENDED", tmp_path / "saved.onnx"), "DynamicQuantizeMatMul", 2e-2)


def test_products_that_share_a_quantised_input(originals, tmp_path, path):
    quantization.quantize_dynamic(originals / "bert.onnx", path, **NARROW)
    agree("bert", saved(path, "EXTENDED", tmp_path / "saved.onnx"), "MatMulIntegerToFloat", 2e-2)


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_quantised_lstm(originals, path, per_channel):
    quantization.quantize_dynamic(originals / "lstm.onnx", path, per_channel=per_channel, **NARROW)
    agree("lstm", path, "DynamicQuantizeLSTM", 3e-3)


class Samples(quantization.CalibrationDataReader):
    def __init__(self, name):
        self.feeds = iter(MODELS[name][2][:1])

    def get_next(self):
        return next(self.feeds, None)


QLINEAR = """QGemm QLinearAdd QLinearAveragePool QLinearConcat QLinearConv QLinearGlobalAveragePool
    QLinearLeakyRelu QLinearMul QLinearSigmoid QLinearSoftmax"""


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("form", ["QOperator", "QDQ"])
def test_the_static_quantiser(originals, tmp_path, path, form, per_channel):
    settings = {"activation_type": quantization.QuantType.QUInt8, "per_channel": per_channel}
    source, quant_format = originals / "cnn.onnx", quantization.QuantFormat[form]
    quantization.quantize_static(source, path, Samples("cnn"), quant_format, **settings, **NARROW)
    path = saved(path, "EXTENDED", tmp_path / "saved.onnx") if form == "QDQ" else path
    agree("cnn", path, QLINEAR, 1.1 / 255)


@pytest.mark.parametrize("weights", ["QInt16", "QInt4"])
def test_codes_of_other_widths(originals, path, weights):
    quantization.quantize_static(
        originals / "cnn.onnx",
        path,
        Samples("cnn"),
        activation_type=quantization.QuantType.QUInt16,
        weight_type=quantization.QuantType[weights],
        per_channel=True,
        extra_options={"UseQDQContribOps": True},
    )
    assert "com.microsoft" in {node.domain for node in onnx.load(path).graph.node}
    agree("cnn", path, "QuantizeLinear DequantizeLinear", 1e-4)


@pytest.mark.parametrize("kind", [MatMulBnb4Quantizer.FP4, MatMulBnb4Quantizer.NF4])
def test_four_bit_floats(originals, path, kind):
    quantizer = MatMulBnb4Quantizer(onnx.load(originals / "bert.onnx"), kind, block_size=64)
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))
    agree("bert", path, "MatMulBnb4")
