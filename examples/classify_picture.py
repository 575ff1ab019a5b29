"""Say what a picture shows, with timm's ResNet-18.

pip install timm
python examples/classify_picture.py cat.jpg
"""

import sys

import timm
import torch
from PIL import Image, ImageOps

import tensmith

NAME = "resnet18.a1_in1k"


def classify(path: str) -> list[tuple[str, float]]:
    """The five likeliest labels, with their probabilities."""
    module = timm.create_model(NAME, pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(module))
    pixels = prepare(ImageOps.exif_transpose(Image.open(path)).convert("RGB"))[None]

    model = tensmith.compile(module, (pixels,))
    chances, classes = torch.topk(model(pixels)[0].softmax(0), 5)

    labels = map(timm.data.ImageNetInfo().index_to_description, classes.tolist())
    return list(zip(labels, chances.tolist(), strict=True))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    for label, chance in classify(sys.argv[1]):
        print(f"{chance:.4f}  {label}")
