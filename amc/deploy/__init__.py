"""Using a trained model: on captures, and as ONNX."""
