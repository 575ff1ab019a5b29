"""Models for a GPU, on whatever device is here."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensmith

ALPHABET = Path(__file__).parents[2] / "tensmith/tests/fixtures/alphabet/model.tsir"


@pytest.fixture
def squares(tmp_path):
    path = tmp_path / "squares.tsir"
    path.write_text("func f(%x: f32[n]) { %y = mul(%x, %x)  return y = %y }")
    return path


def test_a_device_is_chosen_by_itself_its_number_or_its_name(squares, tmp_path):
    first, x = tensmith.devices()[0], np.arange(40, dtype=np.float32)
    model = tensmith.compile(squares, target="vulkan", device=first)
    model.save(tmp_path / "squares.tsm")
    for choice in (0, first.name.upper()):
        loaded = tensmith.load(tmp_path / "squares.tsm", device=choice)
        assert loaded.device == first
        np.testing.assert_array_equal(loaded(x), x * x)
    with pytest.raises(tensmith.DeviceError, match="choose from device 0"):
        model.device = "no such device"
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model))(x), x * x)
    assert {step["device"] for step in model.profile(x, runs=1)["kernels"]} == {"vulkan"}


def test_a_model_for_a_cpu_has_no_device(squares):
    assert tensmith.compile(squares).device is None
    with pytest.raises(tensmith.Error, match="the target `vulkan`"):
        tensmith.compile(squares, device=0)


def test_a_language_model_gives_the_cpus_logits():
    gpu, cpu = (tensmith.LanguageModel(ALPHABET, target=name) for name in ("vulkan", None))
    assert gpu.device in tensmith.devices()
    assert cpu.device is None
    np.testing.assert_array_equal(gpu.start().feed([1, 2, 3]), cpu.start().feed([1, 2, 3]))


def test_a_machine_without_a_device_saves_a_model_and_refuses_to_run_it(squares, tmp_path):
    script = f"""
import pytest, tensmith
assert tensmith.devices() == []
model = tensmith.compile({str(squares)!r}, target="vulkan")
model.save("squares.tsm")
for attempt in (lambda: model([1.0]), lambda: tensmith.load("squares.tsm")):
    with pytest.raises(tensmith.DeviceError, match="mesa-vulkan-drivers"):
        attempt()
"""
    path = str(Path(tensmith.__file__).parents[1])
    environment = os.environ | {"VK_DRIVER_FILES": "no-driver.json", "PYTHONPATH": path}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    assert tensmith.load(tmp_path / "squares.tsm")([3.0]).tolist() == [9.0]
