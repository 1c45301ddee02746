import sys

import numpy as np
import onnx
import pytest
from networks import dinov2_weights, resnet_weights, save_tiny_network
from safetensors.numpy import save_file
from scipy.special import erf, softmax

from hingebox.errors import HingeboxError
from hingebox.features.network import weights as weight_files
from hingebox.features.network.backbone import Backbone, Layer, placing
from hingebox.features.network.dinov2 import BLOCKS
from hingebox.onnx_graph import Graph


def opened(weights, folder):
    save_file(weights, folder / "model.safetensors")
    return Backbone.open(folder)


def windows(maps, side, stride, fill=0):
    padded = np.pad(maps, [(0, 0), *[(side // 2,) * 2] * 2], constant_values=fill)
    return np.lib.stride_tricks.sliding_window_view(padded, (side, side), (1, 2))[:, ::stride, ::stride]


def test_resnet_is_the_papers(tmp_path):
    w, image = resnet_weights(), np.random.default_rng(0).standard_normal((3, 45, 70), np.float32)

    def step(maps, convolution, norm, stride=1):
        filters = w[f"{convolution}.weight"]
        maps = np.einsum("oikl,iyxkl->yxo", filters, windows(maps, filters.shape[-1], stride))
        maps = (maps - w[f"{norm}.running_mean"]) / np.sqrt(w[f"{norm}.running_var"] + 1e-5)
        return (maps * w[f"{norm}.weight"] + w[f"{norm}.bias"]).transpose(2, 0, 1)

    backbone = opened(w, tmp_path)
    assert backbone.layers == tuple(Layer(2 << k, 4 * k, False, True) for k in range(1, 5))
    maps = windows(step(image, "conv1", "bn1", 2).clip(0), 3, 2).max(axis=(3, 4))
    for stage, ours in enumerate(backbone.run(image), 1):
        for name in (f"layer{stage}.0", f"layer{stage}.1"):
            halves = f"{name}.downsample.0.weight" in w
            change = step(
                step(maps, f"{name}.conv1", f"{name}.bn1", 1 + halves).clip(0), f"{name}.conv2", f"{name}.bn2"
            )
            maps = step(maps, f"{name}.downsample.0", f"{name}.downsample.1", 2) if halves else maps
            maps = (maps + change).clip(0)
        np.testing.assert_allclose(ours, maps, atol=1e-4, rtol=1e-4)


def test_dinov2_is_the_papers_and_eight_bits_come_close(tmp_path):
    w, image = dinov2_weights(), np.random.default_rng(0).standard_normal((3, 42, 42), np.float32)

    def linear(x, name):
        return x @ w[f"{name}.weight"].reshape(len(w[f"{name}.bias"]), -1).T + w[f"{name}.bias"]

    def norm(x, name):
        x = x - x.mean(axis=1, keepdims=True)
        return x / np.sqrt(x.var(axis=1, keepdims=True) + 1e-6) * w[f"{name}.weight"] + w[f"{name}.bias"]

    patches = image.reshape(3, 3, 14, 3, 14).transpose(1, 3, 0, 2, 4).reshape(9, -1)
    x = np.vstack([w["embeddings.cls_token"][0], linear(patches, "embeddings.patch_embeddings.projection")])
    x, expected = x + w["embeddings.position_embeddings"][0], []
    for name in (f"encoder.layer.{block}" for block in range(12)):
        q, k, v = (
            np.split(linear(norm(x, f"{name}.norm1"), f"{name}.attention.attention.{role}"), 2, axis=1)
            for role in ("query", "key", "value")
        )
        heads = np.hstack([softmax(q[h] @ k[h].T / 8, axis=1) @ v[h] for h in range(2)])
        x = x + linear(heads, f"{name}.attention.output.dense") * w[f"{name}.layer_scale1.lambda1"]
        hidden = linear(norm(x, f"{name}.norm2"), f"{name}.mlp.fc1")
        x = (
            x
            + linear(hidden * (1 + erf(hidden / 2**0.5)) / 2, f"{name}.mlp.fc2")
            * w[f"{name}.layer_scale2.lambda1"]
        )
        expected.append(norm(x, "layernorm")[1:].T.reshape(-1, 3, 3))
    backbone, expected = opened(w, tmp_path), np.array(expected)[np.subtract(BLOCKS, 1)]
    assert backbone.layers == (Layer(14, 128, True, False),) * 4
    np.testing.assert_allclose(backbone.run(image), expected, atol=1e-4)
    assert 1e-5 < np.linalg.norm(backbone.run(image, fast=True) - expected) / np.linalg.norm(expected) < 0.03


def test_a_network_is_found_again_only_by_its_own_weights(tmp_path, monkeypatch):
    right, wrong = (save_tiny_network(tmp_path / f"{seed}.onnx", seed) for seed in (5, 6))
    state = Backbone.open(right).state()
    assert str(tmp_path) not in str(state)

    def check(source):
        with placing(None, source):
            Backbone.from_state(state).check_weights()

    check(None)
    with pytest.raises(HingeboxError, match=r"6\.onnx is not the network that this model was trained on"):
        check(wrong)
    monkeypatch.setenv("HINGEBOX_CACHE", str(tmp_path / "another machine"))
    with pytest.raises(HingeboxError, match="give that file to --weights"):
        check(None)
    check(right)
    with pytest.raises(HingeboxError, match="layers that it records"):
        Backbone.from_state(state | {"layers": [[448, 24, False, True]]}).check_weights()
    with pytest.raises(ValueError, match="not described rightly"):
        Backbone.from_state(state | {"sha256": "../elsewhere"})


def test_weights_beside_an_onnx_file_are_part_of_its_checksum(tmp_path):
    paths = [tmp_path / name / "net.onnx" for name in "ab"]
    for seed, path in enumerate(paths):
        path.parent.mkdir()
        model = onnx.load(save_tiny_network(path, seed))
        onnx.save(model, path, save_as_external_data=True, location="net.data", size_threshold=0)
    assert paths[0].read_bytes() == paths[1].read_bytes()
    assert weight_files.checksum(paths[0]) != weight_files.checksum(paths[1])


def test_unusable_files_are_named(tmp_path):
    graph = Graph()
    image = graph.input("image", np.float32, (1, 3, "height", "width"))
    onnx.save(graph.model({"classes": image.op("GlobalAveragePool")}), tmp_path / "classifier.onnx")
    graph = Graph()
    onnx.save(
        graph.model({"maps": -graph.input("image", np.float32, (1, 3, 224, 224))}), tmp_path / "fixed.onnx"
    )
    (tmp_path / "page.onnx").write_text("<html>")
    (tmp_path / "page.safetensors").write_text("<html>")
    save_file({"weight": np.zeros(3)}, tmp_path / "other.safetensors")
    save_file({k: v for k, v in resnet_weights().items() if k != "bn1.bias"}, tmp_path / "part.safetensors")
    for name, message in {
        "classifier.onnx": "give maps of shape",
        "fixed.onnx": "any height and width",
        "page.onnx": "damaged",
        "page.safetensors": "damaged",
        "other.safetensors": "export any other network to ONNX",
        "part.safetensors": "incomplete",
        "absent": "there is no file",
    }.items():
        with pytest.raises(HingeboxError, match=message) as caught:
            Backbone.open(tmp_path / name)
        assert name in str(caught.value)


def test_what_is_missing_is_said(tmp_path, monkeypatch):
    path = save_tiny_network(tmp_path / "tiny.onnx")
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CPUExecutionProvider"])
    with pytest.raises(HingeboxError, match="onnxruntime-gpu"):
        Backbone.open(path, "cuda")

    def offline(*_, **__):
        raise OSError

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(
        HingeboxError, match=r"Fetch https://huggingface.co/facebook/dinov2-small/\S+safetensors"
    ):
        weight_files.weights_file("dinov2")
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(HingeboxError, match=r"hingebox\[deep\]"):
        Backbone.open("resnet18")
