"""DINOv2 (Oquab et al. 2023) as an ONNX graph, from weights under the names that Transformers gives them."""

import math
from collections.abc import Mapping

import numpy as np

from hingebox.boxes import Array
from hingebox.onnx_graph import Tensor

_HEAD_WIDTH = 64
_NORM_EPSILON = 1e-6
BLOCKS = (3, 6, 9, 12)
"""Early blocks know where edges lie within a patch, and the last knows what the patch is part of."""


def layers(image: Tensor, weights: Mapping[str, Array], int8: bool = False) -> list[Tensor]:
    """The patch tokens after each of `BLOCKS`, through the final norm, at stride 14."""
    graph, patch = image.graph, weights["embeddings.patch_embeddings.projection.weight"]
    width = len(patch)
    maps = image.op(
        "Conv", patch, weights["embeddings.patch_embeddings.projection.bias"], strides=patch.shape[2:]
    )
    shape, positions = maps.op("Shape"), weights["embeddings.position_embeddings"][0]
    tokens = maps.reshape(width, -1).transpose(1, 0) + _stretched(positions[1:], shape[2:3], shape[3:])
    tokens = graph.concatenate([weights["embeddings.cls_token"][0] + positions[:1], tokens])
    outputs = []
    for block in range(max(BLOCKS)):
        tokens = _block(tokens, weights, f"encoder.layer.{block}", int8)
        if block + 1 in BLOCKS:
            outputs.append(_norm(tokens[1:], weights, "layernorm").transpose(1, 0).op("Reshape", shape))
    return outputs


def _stretched(positions: Array, rows: Tensor, columns: Tensor) -> Tensor:
    """The square grid of position codes, resized bicubically. Two matrix products beat `Resize` on it by far."""
    graph, side = rows.graph, math.isqrt(len(positions))
    down, across = (
        graph.op("Resize", np.eye(side), None, None, graph.concatenate([count, [side]]), mode="cubic")
        for count in (rows, columns)
    )
    stretched = (down @ positions.reshape(side, -1)).reshape(0, side, positions.shape[1])
    return (across @ stretched).reshape(-1, positions.shape[1])


def _norm(tokens: Tensor, weights: Mapping[str, Array], name: str) -> Tensor:
    return tokens.op(
        "LayerNormalization", weights[f"{name}.weight"], weights[f"{name}.bias"], epsilon=_NORM_EPSILON
    )


def _whole_product(inputs: Tensor, matrix: Array) -> Tensor:
    """A matrix product in 8-bit arithmetic. Weights take 7 bits, or AVX2's sums of pairs would saturate."""
    steps = np.maximum(abs(matrix).max(axis=0), 1e-30) / 63
    levels, step, zero = inputs.graph.ops("DynamicQuantizeLinear", 3, inputs)
    product = levels.op("MatMulInteger", np.rint(matrix / steps).astype(np.int8), zero)
    return product.astype(np.float32) * (step * steps)


def _block(tokens: Tensor, weights: Mapping[str, Array], name: str, int8: bool) -> Tensor:
    def linear(inputs: Tensor, layer: str, gain: Array | float = 1.0) -> Tensor:
        matrix, bias = weights[f"{name}.{layer}.weight"], weights[f"{name}.{layer}.bias"]
        matrix = matrix.T * gain
        return (_whole_product(inputs, matrix) if int8 else inputs @ matrix) + bias * gain

    width = len(weights[f"{name}.norm1.bias"])
    normed = _norm(tokens, weights, f"{name}.norm1")
    query, key, value = (
        linear(normed, f"attention.attention.{role}", gain).reshape(-1, width // _HEAD_WIDTH, _HEAD_WIDTH)
        for role, gain in (("query", _HEAD_WIDTH**-0.5), ("key", 1.0), ("value", 1.0))
    )
    attention = (query.transpose(1, 0, 2) @ key.transpose(1, 2, 0)).op("Softmax")
    mixed = (attention @ value.transpose(1, 0, 2)).transpose(1, 0, 2).reshape(-1, width)
    tokens = tokens + linear(mixed, "attention.output.dense", weights[f"{name}.layer_scale1.lambda1"])
    hidden = linear(_norm(tokens, weights, f"{name}.norm2"), "mlp.fc1")
    # In this form, ONNX Runtime sees a GELU and runs it as one step.
    hidden = hidden * ((hidden / math.sqrt(2)).op("Erf") + 1) * 0.5
    return tokens + linear(hidden, "mlp.fc2", weights[f"{name}.layer_scale2.lambda1"])
