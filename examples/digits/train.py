"""Train the demo's digit classifier, and write it beside this file with a few held-out samples.

    pip install torch onnx onnxscript safetensors scikit-learn
    python examples/digits/train.py

The data is scikit-learn's `load_digits`: 1,797 images of 8x8 pixels from "Optical Recognition of
Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine Learning Repository, CC BY 4.0).
"""

from pathlib import Path

import onnx
import torch
from safetensors.torch import save_file
from sklearn.datasets import load_digits
from torch import nn

FOLDER = Path(__file__).parent
HELD_OUT = 360
EPOCHS = 30
BATCH = 32


def classifier() -> nn.Module:
    """From [batch, 1, 8, 8] pixels between 0 and 1 to a score for each digit."""
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(32 * 4 * 4, 10),
    )


def train(model: nn.Module, pixels: torch.Tensor, labels: torch.Tensor) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(labels)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(pixels[rows]), labels[rows]).backward()
            optimizer.step()


def export(model: nn.Module, example: torch.Tensor, path: Path) -> None:
    torch.onnx.export(
        model,
        (example,),
        path,
        input_names=["pixels"],
        output_names=["probabilities"],
        dynamic_shapes=({0: "batch"},),
        external_data=False,
    )
    # The exporter records stack traces, which hold the paths of the machine that ran it.
    exported = onnx.load(path)
    graph = exported.graph
    for item in [graph, *graph.node, *graph.input, *graph.output, *graph.value_info]:
        item.ClearField("metadata_props")
    onnx.save(exported, path)


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    digits = load_digits()
    order = torch.randperm(len(digits.target))
    pixels = torch.tensor(digits.images / 16, dtype=torch.float32)[order, None]
    labels = torch.tensor(digits.target)[order]

    scorer = classifier()
    train(scorer, pixels[HELD_OUT:], labels[HELD_OUT:])
    model = nn.Sequential(scorer, nn.Softmax(dim=1)).eval().requires_grad_(False)
    pixels, labels = pixels[:HELD_OUT], labels[:HELD_OUT]
    right = int((model(pixels).argmax(dim=1) == labels).sum())
    print(f"{right} of {HELD_OUT} held-out digits are classified correctly")

    first_of_each = [labels.tolist().index(digit) for digit in range(10)]
    pixels, labels = pixels[first_of_each], labels[first_of_each]
    export(model, pixels, FOLDER / "model.onnx")
    save_file({"pixels": pixels}, FOLDER / "inputs.safetensors")
    save_file({"probabilities": model(pixels), "labels": labels}, FOLDER / "expected.safetensors")


if __name__ == "__main__":
    main()
