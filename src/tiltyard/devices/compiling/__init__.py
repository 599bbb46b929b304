"""Running small torch functions in onnxruntime, whose operations cost far less to start."""
