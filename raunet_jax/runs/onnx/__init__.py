"""A bundle's `network.onnx`. The network is traced by JAX, and each primitive is translated.

jax2onnx would do that, but it needs an old Orbax, and has no 3D convolution with channels last.
"""

ONNX_FILE = "network.onnx"
OPSET = 17
