"""From a training run to an ONNX bundle."""
