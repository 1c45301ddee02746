"""Our ONNX graphs against the publishers' own implementations. It needs torch, timm and transformers.

python benchmarks/deep_parity.py IMAGE
"""

import sys

import numpy as np
import timm
import torch
import transformers
from PIL import Image

from hingebox.features.network.backbone import IMAGE_MEAN, IMAGE_SPREAD, Backbone
from hingebox.features.network.dinov2 import BLOCKS
from hingebox.features.network.weights import PUBLISHED


def resnet18(image: torch.Tensor) -> list[torch.Tensor]:
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, features_only=True).eval()
    return [maps[0] for maps in model(image)[1:]]


def dinov2(image: torch.Tensor) -> list[torch.Tensor]:
    model = transformers.Dinov2Model.from_pretrained(PUBLISHED["dinov2"].repository).eval()
    outputs = []
    for block in BLOCKS:
        model.encoder.layer[block - 1].register_forward_hook(lambda _, __, tokens: outputs.append(tokens))
    model(image)
    return [model.layernorm(tokens)[0, 1:].T.unflatten(1, (image.shape[2] // 14, -1)) for tokens in outputs]


def main() -> None:
    pixels = np.asarray(Image.open(sys.argv[1]).convert("RGB").resize((308, 224)), np.float32)
    image = np.ascontiguousarray((pixels.transpose(2, 0, 1) - IMAGE_MEAN) / IMAGE_SPREAD)
    for reference, fast in ((resnet18, False), (dinov2, False), (dinov2, True)):
        with torch.no_grad():
            theirs = [maps.numpy() for maps in reference(torch.from_numpy(image)[None])]
        ours = Backbone.open(reference.__name__).run(image, fast=fast)
        errors = [np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in zip(ours, theirs, strict=True)]
        print(
            reference.__name__ + ", 8-bit" * fast, "relative error by layer:", *(f"{e:.1e}" for e in errors)
        )


if __name__ == "__main__":
    main()
