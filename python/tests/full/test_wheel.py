"""The wheel, in a fresh environment outside the checkout."""

import email
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from models import DIGITS

SYSTEM_LIBRARY = re.compile(r"(lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)|ld-linux.*)\.so\.\d+")

SCRIPT = """
import numpy as np, tensmith
from importlib.metadata import entry_points
model = tensmith.compile("model.onnx", cache=False)
np.save("library.npy", model(np.load("pixels.npy")))
tensmith.compile("model.onnx", target="aarch64").save("arm.tsm")
tensmith.compile("model.onnx", target="x86-64-v2").save("x86.tsm")
assert "LLVM" not in open("/proc/self/maps").read()
print(entry_points(group="torch_dynamo_backends")["tensmith"].value)
"""


def run(*words, folder=None):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        words, cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel():
    assert "TENSMITH_WHEEL" in os.environ, "set TENSMITH_WHEEL to what `cargo xtask wheel` built"
    return os.environ["TENSMITH_WHEEL"]


def test_the_wheel_is_typed_and_for_any_python(wheel):
    assert "-cp311-abi3-manylinux" in wheel
    names = zipfile.ZipFile(wheel).namelist()
    assert {"tensmith/py.typed", "tensmith/_native.pyi"} <= set(names)
    assert not [name for name in names if "__pycache__" in name or "tests/" in name]


def test_the_notices_cover_what_is_linked_in(wheel):
    archive = zipfile.ZipFile(wheel)
    (metadata,) = (name for name in archive.namelist() if name.endswith(".dist-info/METADATA"))
    named = email.message_from_bytes(archive.read(metadata)).get_all("License-File")
    folder = Path(metadata).parent / "licenses"
    notices = {name: archive.read(str(folder / name)).decode() for name in named}
    assert "Apache License" in notices["LICENSE"]
    assert "Rust Standard Library" in notices["LICENSE-rust-library.html"]
    native = notices["LICENSE-native-libraries.txt"]
    for words in ("LLVM Exceptions", "Mark Adler", "zstd", "END OF TERMS AND CONDITIONS"):
        assert words in native
    assert "Unicode, Inc." in notices["LICENSE-crates.txt"]
    assert "NOT FOUND" not in notices["LICENSE-crates.txt"]

    # A crate that can panic leaves the path of its source in the extension.
    extension = archive.read("tensmith/_native.abi3.so")
    crates = set(re.findall(rb"/registry/src/[^/]+/([\w-]+?)-(\d+\.\d+\.\d+[^/]*)/", extension))
    assert len(crates) > 20
    for crate in crates:
        assert b" ".join(crate).decode() in notices["LICENSE-crates.txt"]
    # No library travels beside the extension, which would need a notice of its own.
    assert [name for name in archive.namelist() if ".so" in name] == ["tensmith/_native.abi3.so"]


def test_llvm_is_inside_and_hidden(wheel, tmp_path):
    extension = zipfile.ZipFile(wheel).extract("tensmith/_native.abi3.so", tmp_path)
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "--dynamic", extension))
    assert needed and all(SYSTEM_LIBRARY.fullmatch(name) for name in needed), needed
    symbols = run("nm", "--dynamic", "--format=just-symbols", "--defined-only", extension)
    assert symbols.split() == ["PyInit__native"]
    assert "llvm" not in run("nm", "--dynamic", "--undefined-only", extension).lower().replace(
        extension.lower(), ""
    )


def test_the_library_and_the_command_compile_and_run(wheel, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    programs = tmp_path / "venv/bin"
    run(programs / "pip", "install", wheel)
    shutil.copy(DIGITS, tmp_path / "model.onnx")
    np.save(tmp_path / "pixels.npy", np.random.default_rng(0).random((2, 1, 8, 8), np.float32))

    assert run(programs / "python", "-c", SCRIPT, folder=tmp_path) == "tensmith._dynamo:backend\n"
    for words in (
        "compile model.onnx -o model.tsm",
        "run model.tsm --input pixels=pixels.npy --output command.npz",
    ):
        run(programs / "tensmith", *words.split(), folder=tmp_path)
    probabilities = np.load(tmp_path / "command.npz")["probabilities"]
    np.testing.assert_allclose(probabilities.sum(1), [1, 1], rtol=1e-5)
    np.testing.assert_array_equal(np.load(tmp_path / "library.npy"), probabilities)
