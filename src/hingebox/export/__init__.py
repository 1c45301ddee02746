"""A detector as one ONNX file, from the image to the final boxes."""
