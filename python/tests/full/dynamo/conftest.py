import warnings
from unittest import mock

import pytest
import torch
from dynamo_support import FALLBACK

from tensmith._dynamo.compiled import Compiled


@pytest.fixture(autouse=True)
def compilations():
    """The models that a test compiled, or found in the cache that all the tests share.

    A fallback that it does not expect is an error.
    """
    models, initialise = [], Compiled.__init__

    def record(compiled, job, model, binding):
        models.append(model)
        initialise(compiled, job, model, binding)

    torch.compiler.reset()
    torch.manual_seed(0)
    with (
        mock.patch.object(Compiled, "__init__", record),
        warnings.catch_warnings(),
        torch.no_grad(),
    ):
        warnings.filterwarnings("error", FALLBACK)
        yield models
