import warnings
from unittest import mock

import pytest
import torch
from dynamo_support import FALLBACK

import tensmith


@pytest.fixture(autouse=True)
def compilations():
    """The models that a test compiled. A fallback that it does not expect is an error."""
    models, compile_model = [], tensmith.compile

    def record(*args, **kwargs):
        models.append(compile_model(*args, **kwargs))
        return models[-1]

    torch.compiler.reset()
    torch.manual_seed(0)
    with mock.patch("tensmith.compile", record), warnings.catch_warnings(), torch.no_grad():
        warnings.filterwarnings("error", FALLBACK)
        yield models
