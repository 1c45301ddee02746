"""ResNet-18 (He et al. 2016) as an ONNX graph, from weights under timm's or torchvision's names."""

from collections.abc import Mapping

import numpy as np

from hingebox.boxes import Array
from hingebox.onnx_graph import Tensor

_NORM_EPSILON = 1e-5


def layers(image: Tensor, weights: Mapping[str, Array]) -> list[Tensor]:
    """The output of each of the four stages, at strides 4 to 32."""

    def convolve(maps: Tensor, convolution: str, norm: str, stride: int = 1) -> Tensor:
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + _NORM_EPSILON)
        filters = weights[f"{convolution}.weight"] * gain[:, None, None, None]
        bias = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
        return maps.op("Conv", filters, bias, strides=[stride] * 2, pads=[filters.shape[-1] // 2] * 4)

    maps = convolve(image, "conv1", "bn1", 2).op("Relu")
    maps = maps.op("MaxPool", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    stages = []
    for stage in range(1, 5):
        for block in range(2):
            name, stride = f"layer{stage}.{block}", 2 if stage > 1 and not block else 1
            change = convolve(maps, f"{name}.conv1", f"{name}.bn1", stride).op("Relu")
            change = convolve(change, f"{name}.conv2", f"{name}.bn2")
            if stride > 1:
                maps = convolve(maps, f"{name}.downsample.0", f"{name}.downsample.1", stride)
            maps = (change + maps).op("Relu")
        stages.append(maps)
    return stages
