"""Runs a function in eager PyTorch and, exported, in Tensmith."""

import torch
from torch import nn
from torch.export import Dim
from torch.utils import _pytree as pytree

import tensmith


class Function(nn.Module):
    """`function` is given the layers, if there are any, and then the inputs."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)
        self.eval()

    def forward(self, *arguments):
        return self.function(*self.layers, *arguments)


def free(*axes):
    """Dynamic shapes: for each input, the axes that vary."""
    return (tuple(dict.fromkeys(own, Dim.DYNAMIC) or None for own in axes),)


def exported(module, inputs, shapes=None, *, strict=False):
    with torch.no_grad():
        return torch.export.export(module, tuple(inputs), dynamic_shapes=shapes, strict=strict)


def agree(model, module, *cases, **tolerance):
    for case in cases:
        with torch.no_grad():
            expected = module(*case)
        results = [pytree.tree_leaves(result) for result in (model(*case), expected)]
        torch.testing.assert_close(*results, equal_nan=True, **tolerance)


def compare(function, *cases, shapes=None, **tolerance):
    """The first case is the example."""
    module = function if isinstance(function, nn.Module) else Function(function)
    model = tensmith.compile(module, tuple(cases[0]), dynamic_shapes=shapes)
    agree(model, module, *cases, **tolerance)
    return model
