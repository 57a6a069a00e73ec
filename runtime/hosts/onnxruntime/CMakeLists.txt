# The adapter for onnxruntime.
