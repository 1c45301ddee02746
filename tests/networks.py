"""Small networks with random weights, so that tests need no download."""

import numpy as np
import onnx

from hingebox.onnx_graph import Graph


def save_tiny_network(path, seed=0):
    """Three padded convolutions, with outputs at strides 4 and 8."""
    random, graph = np.random.default_rng(seed), Graph()
    maps, outputs = graph.input("pixels", np.float32, (1, 3, "height", "width")), []
    for before, after in ((3, 8), (8, 24), (24, 48)):
        filters = random.normal(0, (2 / 9 / before) ** 0.5, (after, before, 3, 3))
        maps = maps.op("Conv", filters, random.normal(0, 0.3, after), strides=[2, 2], pads=[1] * 4).op("Relu")
        outputs.append(maps)
    onnx.save(graph.model({"fine": outputs[1], "coarse": outputs[2]}), path)
    return path


def resnet_weights(width=4):
    random, weights = np.random.default_rng(0), {}

    def add(convolution, norm, before, after, side):
        weights[f"{convolution}.weight"] = random.normal(0, before**-0.5 / side, (after, before, side, side))
        weights.update(
            {f"{norm}.{name}": random.uniform(0.5, 1.5, after) for name in ("weight", "running_var")}
        )
        weights.update({f"{norm}.{name}": random.normal(0, 0.2, after) for name in ("bias", "running_mean")})

    add("conv1", "bn1", 3, width, 7)
    for stage in range(1, 5):
        before, after = width * max(stage - 1, 1), width * stage
        for block in range(2):
            name = f"layer{stage}.{block}"
            add(f"{name}.conv1", f"{name}.bn1", after if block else before, after, 3)
            add(f"{name}.conv2", f"{name}.bn2", after, after, 3)
        if stage > 1:
            add(f"layer{stage}.0.downsample.0", f"layer{stage}.0.downsample.1", before, after, 1)
    return {name: array.astype(np.float32) for name, array in weights.items()}


def dinov2_weights(width=128, side=3):
    random, shapes = np.random.default_rng(0), {}
    linears = {f"attention.attention.{role}": (width, width) for role in ("query", "key", "value")}
    linears |= {"attention.output.dense": (width, width), "mlp.fc1": (32, width), "mlp.fc2": (width, 32)}
    layers = {"embeddings.patch_embeddings.projection": (width, 3, 14, 14), "layernorm": (width,)}
    for block in range(12):
        own = linears | {"norm1": (width,), "norm2": (width,)}
        layers |= {f"encoder.layer.{block}.{name}": shape for name, shape in own.items()}
        shapes |= {f"encoder.layer.{block}.layer_scale{k}.lambda1": (width,) for k in (1, 2)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    shapes |= {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.position_embeddings": (1, 1 + side**2, width),
    }
    return {
        name: random.normal(0, 0.5 / np.sqrt(np.prod(shape[1:]) if "weight" in name else 1), shape).astype(
            np.float32
        )
        for name, shape in shapes.items()
    }
