"""Small labelled folders for tests."""

import json
import warnings

import numpy as np
from PIL import Image

import hingebox as hb


def texture(seed=0, size=(100, 80)):
    """A smooth random picture, unlike that of any other seed."""
    coarse = np.random.default_rng(seed).integers(0, 256, (12, 12, 3), np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def make(folder, files):
    """Write text, bytes and JSON values; None stands for an image of 100x80."""
    for seed, (name, content) in enumerate(files.items()):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            texture(seed).save(path)
        elif isinstance(content, Image.Image):
            content.save(path)
        else:
            content = content if isinstance(content, str | bytes) else json.dumps(content)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def read(path, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", hb.HingeboxWarning)
        return hb.read_dataset(path, **options)


def contents(data):
    """``{image name: [(label, x0, y0, x1, y1), ...]}``"""
    return {
        name: [
            (label, *box)
            for label, box in zip(boxes.label.tolist(), boxes.xyxy.round(3).tolist(), strict=True)
        ]
        for name, boxes in zip(data.names, data.boxes, strict=True)
    }


def problems(data):
    return [f"{problem.kind}: {problem}" for problem in data.problems]


def voc_object(name="cat", corners=(11, 21, 50, 60), more=""):
    tags = zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=True)
    box = "".join(f"<{tag}>{value}</{tag}>" for tag, value in tags)
    return f"<object>{more}<name>{name}</name><bndbox>{box}</bndbox></object>"


def voc(*parts):
    return f"<annotation>{''.join(parts)}</annotation>"


def table(*names):
    return "filename,class,xmin,ymin,xmax,ymax\n" + "".join(f"{name},cat,10,20,50,60\n" for name in names)


CAT = ("cat", 10, 20, 50, 60)
CAT_VOC = voc(voc_object())
CAT_YOLO = "0 0.3 0.5 0.4 0.5\n"
