from ciod.networks.openvino_backend import initialize_openvino


def compile_onnx(content):
    """Return a function from the input to the list of outputs, given an ONNX file's bytes."""
    core = initialize_openvino()
    options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    compiled = core.compile_model(core.read_model(content), "CPU", options)
    return lambda array: list(compiled(array).values())
