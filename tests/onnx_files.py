"""Running an exported file, and holding it to the detector."""

import json

import numpy as np
import onnxruntime

import hingebox as hb


def open_file(path):
    """A function from an image to `Boxes`."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    classes = np.array(json.loads(session.get_modelmeta().custom_metadata_map["classes"]))

    def run(image):
        boxes, labels, scores, confidences, *angles = session.run(None, {"image": image})
        return hb.Boxes(
            boxes, classes[labels], scores, confidences, extras=dict(zip(["angle"], angles, strict=False))
        )

    return run


def assert_same(found, expected):
    assert found.label.tolist() == expected.label.tolist()
    np.testing.assert_allclose(found.score, expected.score, atol=2e-3)
    np.testing.assert_allclose(found.confidence, expected.confidence, atol=5e-3)
    np.testing.assert_allclose(found.xyxy, expected.xyxy, atol=0.1)
    for name, values in found.extras.items():
        np.testing.assert_allclose(values, expected.extras[name])
