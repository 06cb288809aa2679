"""The inference engines, in float32 and for one input shape.

Each function loads the model, and gives a function that makes a runner for one worker. A runner
takes a batch and gives the outputs in order, which last until its next call.
"""

import os

ONNX_RUNTIME, OPENVINO, TORCHSCRIPT = "ONNX Runtime", "OpenVINO", "TorchScript"


def onnx_runtime(settings):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = settings.threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.add_free_dimension_override_by_name("batch", settings.shape[0])
    session = onnxruntime.InferenceSession(settings.model, options, ["CPUExecutionProvider"])
    return lambda: lambda batch: session.run(None, {"input": batch})


def openvino(settings):
    import openvino  # It reports nothing, since openvino-telemetry is not installed.

    core = openvino.Core()
    model = core.read_model(settings.model)
    model.reshape(settings.shape)
    properties = {
        "INFERENCE_PRECISION_HINT": "f32",  # The default is bfloat16 where the processor has it.
        "PERFORMANCE_HINT": "LATENCY" if settings.workers == 1 else "THROUGHPUT",
        "NUM_STREAMS": str(settings.workers),
        "INFERENCE_NUM_THREADS": settings.workers * settings.threads,
        "ENABLE_CPU_PINNING": False,  # Every worker process would choose the same core.
    }
    compiled = core.compile_model(model, "CPU", properties)
    assert compiled.get_property("INFERENCE_PRECISION_HINT") == openvino.Type.f32
    for node in compiled.get_runtime_model().get_ops():  # The hint is only a hint.
        assert node.get_rt_info()["runtimePrecision"].astype(str) not in ("bf16", "f16"), node

    def runner():
        request = compiled.create_infer_request()
        return lambda batch: request.infer(batch, share_inputs=True, share_outputs=True).to_tuple()

    return runner


def torchscript(settings):
    import torch

    torch.set_num_threads(settings.threads)
    network = torch.jit.optimize_for_inference(torch.jit.load(settings.model).eval())

    @torch.inference_mode()
    def run(batch):
        outputs = network(torch.from_numpy(batch))
        return [each.numpy() for each in (outputs.values() if type(outputs) is dict else [outputs])]

    return lambda: run


def load(settings):
    loaders = {ONNX_RUNTIME: onnx_runtime, OPENVINO: openvino, TORCHSCRIPT: torchscript}
    return loaders[settings.engine](settings)
