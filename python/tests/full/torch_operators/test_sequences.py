"""The transformer's fast paths, and packed sequences."""

import itertools

import pytest
import torch
from beside_torch import Function, agree, compare, exported, free
from torch import nn
from torch.nn.utils import rnn

import tensmith


def padded(*lengths):
    longest = max(lengths)
    return torch.randn(len(lengths), longest, 8), torch.arange(longest) >= torch.tensor([lengths]).T


@pytest.mark.parametrize(("norm_first", "activation"), [(False, "relu"), (True, "gelu")])
def test_the_fused_encoder_layer(norm_first, activation):
    def function(layer, x, padding):
        later = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).triu(1)
        # The fast path hides a key wherever a mask of floats is not zero.
        masks = [None, later, later * 0.5]
        return [layer(x, *own) for own in itertools.product(masks[:2], [None, padding])] + [
            layer(x, masks[2])
        ]

    options = {"activation": activation, "norm_first": norm_first, "layer_norm_eps": 1e-2}
    module = Function(function, nn.TransformerEncoderLayer(8, 2, 12, batch_first=True, **options))
    for parameter in module.parameters():
        nn.init.normal_(parameter, std=0.4)
    cases = [padded(5, 3), padded(2, 0, 4), padded(1)]
    program = exported(module, cases[0], free((0, 1), (0, 1)), strict=True)
    assert str(program.graph).count("aten._transformer_encoder_layer_fwd") == 5
    agree(tensmith.compile(program), module, *cases)


def test_an_encoder_with_padding():
    layer = nn.TransformerEncoderLayer(8, 2, 12, batch_first=True)
    encoder = nn.TransformerEncoder(layer, 2, nn.LayerNorm(8))
    # Eager PyTorch skips the padded positions, and no export does.
    module = Function(lambda own, x, pad: own(x, src_key_padding_mask=pad)[~pad], encoder)
    cases = [padded(5, 3), padded(2, 1, 4)]
    for strict in (False, True):
        program = exported(module, cases[0], free((0, 1), (0, 1)), strict=strict)
        agree(tensmith.compile(program), module, *cases)


def test_the_fused_attention():
    def function(own, x, padding):
        weights = own.in_proj_weight, own.in_proj_bias, own.out_proj.weight, own.out_proj.bias
        later = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).triu(1)
        each = (later | padding[:, None, None]).expand(-1, 2, -1, -1)
        y, results = x.flip(1), []
        for inputs, mask, kind, average in [
            ((x, x, x), None, None, True),
            ((x, y, y), later, 0, False),
            ((x, y, x * y), padding, 1, True),
            ((x, x, x), each, 2, False),
        ]:
            arguments = *inputs, 8, 2, *weights, mask
            results.append(torch._native_multi_head_attention(*arguments, True, average, kind))
        return results, torch._native_multi_head_attention(*arguments, False, False, kind)[0]

    module = Function(function, nn.MultiheadAttention(8, 2, batch_first=True))
    nn.init.normal_(module.layers[0].in_proj_bias)
    compare(module, padded(5, 3), padded(2, 3, 1), shapes=free((0, 1), (0, 1)))


def sequences(*lengths, steps=None):
    return torch.randn(len(lengths), steps or max(lengths), 4), torch.tensor(lengths)


LAYERS = {
    "lstm": lambda: nn.LSTM(4, 3, num_layers=2, bidirectional=True),
    "projected": lambda: nn.LSTM(4, 5, proj_size=2, bias=False),
    "gru": lambda: nn.GRU(4, 3, num_layers=2, bidirectional=True, batch_first=True),
    "tanh": lambda: nn.RNN(4, 3, bidirectional=True),
    "relu": lambda: nn.RNN(4, 3, num_layers=2, nonlinearity="relu"),
}


@pytest.mark.parametrize("name", LAYERS)
def test_packed_sequences_in_any_order(name):
    def function(layer, x, lengths):
        packed = rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        first, states = layer(packed)
        second, states = layer(packed._replace(data=packed.data.tanh()), states)
        whole = rnn.pad_packed_sequence(second, True, -1.0, total_length=x.shape[1])
        return rnn.pad_packed_sequence(first), whole, states

    cases = [sequences(3, 5, 2), sequences(2, steps=4), sequences(1, 4, 4, 7, 1, steps=9)]
    compare(Function(function, LAYERS[name]()), *cases, shapes=free((0, 1), (0,)))


def test_sorted_sequences_are_checked():
    def function(layer, x, lengths):
        output, last = layer(rnn.pack_padded_sequence(x.transpose(0, 1), lengths))
        return output.data, output.batch_sizes, last

    model = compare(
        Function(function, nn.GRU(4, 3)), sequences(4, 4, 1), sequences(2, 1, 1, steps=4)
    )
    for lengths, cause in [((1, 4, 4), "sorted"), ((4, 2, 0), "positive"), ((5, 1, 1), "only 4")]:
        with pytest.raises(tensmith.Error, match=cause):
            model(*sequences(*lengths, steps=4))


def test_lengths_as_a_list():
    def function(layer, x, lengths):
        packed = rnn.pack_padded_sequence(x, lengths.tolist(), True, enforce_sorted=False)
        return rnn.pad_packed_sequence(layer(packed)[0])

    compare(Function(function, nn.GRU(4, 3)), sequences(2, 5, 3), sequences(3, 1, 3, steps=5))


def test_lists_of_sequences():
    def function(layer, x, y):
        both = [x, y, x[:1]]
        padded = rnn.pad_sequence(both), rnn.pad_sequence(both, True, -2.5, "left")
        return padded, layer(rnn.pack_sequence(both, enforce_sorted=False))[1]

    compare(Function(function, nn.GRU(4, 3)), (torch.randn(2, 4), torch.randn(5, 4)))


def test_a_packing_that_the_exporter_traced_is_refused():
    module = Function(lambda x, lengths: rnn.pack_padded_sequence(x, lengths, True).data)
    with pytest.raises(tensmith.UnsupportedError, match="give the module itself"):
        tensmith.compile(exported(module, sequences(3, 2)))
