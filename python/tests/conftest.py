import os
from pathlib import Path

import pytest

FULL = Path(__file__).parent / "full"

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests in python/tests/full")


def pytest_ignore_collect(collection_path, config):
    # They import frameworks that may not be installed.
    return (collection_path == FULL and not config.getoption("full")) or None


def pytest_itemcollected(item):
    if FULL in item.path.parents:
        item.add_marker("full")


@pytest.fixture(autouse=True, scope="session")
def private_compile_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TENSMITH_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("TENSMITH_CACHE_MB", raising=False)
        yield
