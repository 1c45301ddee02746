"""A pretrained network's cells in a graph; `features.network` says what they are."""

from functools import lru_cache
from typing import Any

import numpy as np
import onnx

from hingebox.features.hog import TRUNCATION
from hingebox.features.network.backbone import IMAGE_MEAN, IMAGE_SPREAD, Backbone
from hingebox.features.network.cells import NetworkCells, lead
from hingebox.features.network.templates import CELL_LENGTH, NetworkFeatures
from hingebox.onnx_graph import Tensor


def network_grid(cells: NetworkCells, picture: Tensor) -> Tensor:
    """`NetworkCells.grid`."""

    def reduce_piece(piece: Tensor, rows: int, columns: int) -> Any:
        return cells.reduce(_layers(cells.backbone, _network(cells.backbone), piece), rows, columns)

    return cells.assemble(picture, reduce_piece, picture.graph.concatenate)


def template_grid(features: NetworkFeatures, picture: Tensor) -> Tensor:
    """`NetworkFeatures.grids` at the network's own stride, as ``(channels, rows, columns)``."""
    height, width = features.whole_cells(picture.shape[1:], features.stride)[0].tolist()
    covered = picture[:, :height, :width]
    covered = covered.op(
        "Pad", [0, 0, 0, 0, height - covered.shape[1], width - covered.shape[2]], mode="edge"
    )
    planes = network_grid(features.cells, covered).transpose(2, 0, 1) * CELL_LENGTH
    inside = np.zeros((1, *planes.shape[1:]), np.float32)
    return picture.graph.concatenate([planes[:TRUNCATION], inside, planes[TRUNCATION:]])


@lru_cache(1)
def _network(backbone: Backbone) -> onnx.ModelProto:
    return onnx.load(backbone.graph())


def _layers(backbone: Backbone, network: onnx.ModelProto, picture: Tensor) -> list[Tensor]:
    """`layer_cells`."""
    before, layers = lead(backbone), []
    image = ((picture - IMAGE_MEAN) / IMAGE_SPREAD).op("Pad", [0, before, before, 0, 0, 0])
    for layer, maps in zip(backbone.layers, picture.graph.embed(network, image[None]), strict=True):
        # Shape inference loses the sides in a network that reads them from its input.
        sides = [
            side // layer.stride if layer.patches else -(-side // layer.stride) for side in image.shape[1:]
        ]
        maps = maps.reshape(layer.channels, *sides)
        maps = maps.op("Relu").sqrt() if layer.rectified else maps
        layers.append(maps / ((maps * maps).sum(0) + 1e-12).sqrt())
    return layers
