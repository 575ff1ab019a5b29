"""The package as a whole: its imports, its stubs and its command."""

import ast
import os
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from models import DIGITS, FOREVER, TESTS, counter, run_python
from numpy.testing import assert_array_equal

import tensmith
from tensmith import _native

COMMAND = [sys.executable, "-m", "tensmith"]


def command(*words):
    return subprocess.run(
        [*COMMAND, *words], capture_output=True, text=True, check=False, timeout=120
    )


def test_running_a_model_imports_no_framework():
    script = """
        import sys, tensmith
        assert "numpy" not in sys.modules
        tensmith.InferenceSession(sys.argv[1]).run(None, {"pixels": [[[[0] * 8] * 8]]})
        print({"torch", "onnx", "ray", "ml_dtypes"} & set(sys.modules))
    """
    assert run_python(script, DIGITS) == "set()"


def test_the_backend_is_imported_when_it_is_used():
    assert run_python("import tensmith; print(tensmith.backend.supports_device('CPU'))") == "True"


def test_the_oldest_environment_pins_each_least_version():
    project = tomllib.loads((TESTS.parents[1] / "pyproject.toml").read_text())["project"]
    pins = (TESTS / "full/requirements-oldest.txt").read_text().splitlines()
    for group in (project["dependencies"], *project["optional-dependencies"].values()):
        for requirement in group:
            name, least = requirement.split(">=")
            assert f"{name}=={least}" in pins or f"{name}=={least}.0" in pins


def test_the_stubs_match_the_extension():
    def check(statements, actual):
        declared = {}
        for statement in statements:
            name = getattr(
                getattr(statement, "target", None), "id", getattr(statement, "name", "_")
            )
            if not name.startswith("_"):
                declared[name] = statement
        assert set(declared) == {name for name in dir(actual) if not name.startswith("_")}
        for name, statement in declared.items():
            if isinstance(statement, ast.ClassDef):
                check(statement.body, getattr(actual, name))
            elif isinstance(statement, ast.FunctionDef):
                parameters = ", ".join(parameter.arg for parameter in statement.args.args)
                assert getattr(actual, name).__text_signature__ == f"({parameters})".replace(
                    "self", "$self"
                )

    check(ast.parse(Path(tensmith.__file__).with_name("_native.pyi").read_text()).body, _native)


def test_the_command_compiles_what_the_library_loads(tmp_path):
    assert command("--version").stdout == f"tensmith {tensmith.__version__}\n"
    assert command("compile", DIGITS, "-o", tmp_path / "digits.tsm").returncode == 0
    x = np.ones((2, 1, 8, 8), np.float32)
    assert_array_equal(tensmith.load(tmp_path / "digits.tsm")(x), tensmith.compile(DIGITS)(x))


def test_the_command_and_the_library_give_the_same_message():
    with pytest.raises(tensmith.Error) as caught:
        tensmith.compile("no.onnx")
    failed = command("inspect", "no.onnx")
    assert (failed.returncode, failed.stderr) == (1, f"error: {caught.value}\n")
    assert command("--no-such-flag").returncode == 2


def test_ctrl_c_stops_the_command(tmp_path):
    (tmp_path / "loop.onnx").write_bytes(counter().SerializeToString())
    np.savez(tmp_path / "in.npz", trips=FOREVER, x=0.0)
    words = ["run", tmp_path / "loop.onnx", "--inputs", tmp_path / "in.npz", "-v"]
    with subprocess.Popen(
        [*COMMAND, *words, "--output", tmp_path / "out.npz"],
        stderr=subprocess.PIPE,
        env={**os.environ, "TENSMITH_CACHE_DIR": str(tmp_path / "cache")},
        # A job in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    ) as process:
        try:
            assert process.stderr.readline(), "the log shows that the native code has begun"
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=30) == -signal.SIGINT
        finally:
            process.kill()
