import os
from pathlib import Path

import pytest

FULL = Path(__file__).parent / "full"
# The files that `--oldest` runs. They meet each package of `requirements-oldest.txt`, and no other.
OLDEST = (
    "arrays backend disk_cache model package ray semantics session session_binding session_parts "
    "sizes_torch torch_binding torch_calls torch_importer weights"
)

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["TENSMITH_VULKAN_VALIDATE"] = "1"


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests in python/tests/full")
    parser.addoption("--oldest", action="store_true", help="only those for the oldest versions")
    parser.addoption("--plain", action="store_true", help="only those that need no framework")


def pytest_ignore_collect(collection_path, config):
    if config.getoption("oldest") and collection_path.is_file():
        return collection_path.stem.removeprefix("test_") not in OLDEST.split() or None
    if config.getoption("plain") and FULL in collection_path.parents:
        return collection_path.name != "test_wheel.py" or None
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
