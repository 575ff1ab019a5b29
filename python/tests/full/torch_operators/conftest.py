import warnings

import pytest
import torch


@pytest.fixture(autouse=True)
def seeded_and_quiet():
    torch.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", "Tensmith leaves a graph to eager PyTorch")
        yield
