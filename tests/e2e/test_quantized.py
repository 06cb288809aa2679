"""int8 models, on this processor and as on one without VNNI. PyTorch's QNNPACK engine, which never
saturates, gives the answers, or else the model in float32."""

import contextlib
import warnings

import numpy as np
import pytest
import torch
from torch import nn
from torch.ao import quantization

from checks import save
from support.daemon import Daemon, npy

pytestmark = [
    pytest.mark.answers,
    pytest.mark.cpu_only,
    pytest.mark.skipif(
        not {"x86", "qnnpack"} <= set(torch.backends.quantized.supported_engines),
        reason="this PyTorch lacks the x86 or the qnnpack engine",
    ),
]

WITHOUT_VNNI = {"FBGEMM_ENABLE_INSTRUCTIONS": "AVX2", "ONEDNN_MAX_CPU_ISA": "AVX2"}


@contextlib.contextmanager
def engine(name):
    before, torch.backends.quantized.engine = torch.backends.quantized.engine, name
    try:
        with warnings.catch_warnings(action="ignore"):  # Eager quantization is deprecated.
            yield
    finally:
        torch.backends.quantized.engine = before


def fused():
    return torch.ao.nn.intrinsic.ConvReLU2d(nn.Conv2d(4, 5, 3, stride=2), nn.ReLU())


# Each with the shape of an item.
LAYERS = {
    "linear": (lambda: nn.Linear(50, 3), (50,)),
    "first": (lambda: nn.Conv2d(3, 4, 3, padding=1), (3, 7, 9)),
    "fused": (fused, (4, 7, 9)),
    "depthwise": (lambda: nn.Conv2d(128, 128, 3, padding=1, groups=128), (128, 5, 5)),
    "depthwise_line": (lambda: nn.Conv1d(8, 8, 3, groups=8), (8, 9)),
    "line": (lambda: nn.Conv1d(6, 4, 3, dilation=2), (6, 11)),
    "transposed": (lambda: nn.ConvTranspose2d(8, 4, 2, stride=2), (8, 4, 5)),
}
FORMS = [(name, "tensor") for name in LAYERS]
FORMS += [(name, "channel") for name in ("linear", "first", "line", "depthwise")]
FORMS += [("fused", "frozen"), ("depthwise", "frozen"), ("first", "scripted")]
FORMS += [(name, "either_sign") for name in ("first", "depthwise")]


def bright(shape):
    return torch.rand(1, *shape, generator=torch.Generator().manual_seed(1)) * 0.3 + 0.7


def quantize(layer, shape, qconfig, least_weight=0.5):
    for weight in layer.parameters():
        nn.init.uniform_(weight, least_weight, 1)
    model = nn.Sequential(quantization.QuantStub(), layer, quantization.DeQuantStub()).eval()
    model.qconfig = qconfig
    model = quantization.prepare(model)
    model(torch.stack([torch.zeros(shape), torch.ones(shape)]))
    return quantization.convert(model)


def make_for_qnnpack(folder, name, form):
    make, shape = LAYERS[name]
    by_channel = quantization.default_per_channel_weight_observer
    weight = by_channel if form == "channel" else quantization.default_weight_observer
    qconfig = quantization.QConfig(quantization.MinMaxObserver, weight)
    model = quantize(make(), shape, qconfig, -1 if form == "either_sign" else 0.5)
    saved = torch.jit.script(model) if form == "scripted" else torch.jit.trace(model, bright(shape))
    save(torch.jit.freeze(saved) if form == "frozen" else saved, folder / f"{name}_{form}.pt")
    partly = bright(shape) / 4
    partly[:, 1::5] *= 4
    return [(item, model(item)) for item in (bright(shape), bright(shape) / 4, partly)]


class FullRangeDynamic(nn.Module):
    def __init__(self, linear):
        super().__init__()
        self.linear = linear

    def forward(self, x):
        return torch.ops.quantized.linear_dynamic(x, self.linear._packed_params._packed_params)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("quantized")
    with engine("qnnpack"):
        answers = {f"{name}_{form}": make_for_qnnpack(folder, name, form) for name, form in FORMS}
        linear = nn.Sequential(nn.Linear(50, 3))
        nn.init.uniform_(linear[0].weight, 0.5, 1)
        dynamic = quantization.quantize_dynamic(linear)
        item = bright((50,))
        for name, module in (("dynamic", dynamic), ("full_range", FullRangeDynamic(dynamic[0]))):
            save(module, folder / f"{name}.pt", trace_with=item)
            answers[name] = [(item, linear(item).detach())]
        signed = quantization.MinMaxObserver.with_args(dtype=torch.qint8)
        layer, item = nn.Conv2d(3, 2, 3), bright((3, 5, 5))
        qconfig = quantization.QConfig(signed, quantization.default_weight_observer)
        save(quantize(layer, (3, 5, 5), qconfig), folder / "signed.pt")
        answers["signed"] = [(item, layer(item).detach())]
    with engine("x86"):
        model = quantize(fused(), (4, 7, 9), quantization.get_default_qconfig("x86"))
        item = bright((4, 7, 9))
        save(model, folder / "for_x86.pt", trace_with=item)
        answers["for_x86"] = [(item, model(item))]
    return folder, answers


@pytest.fixture(scope="module", params=[{}, WITHOUT_VNNI], ids=["here", "without_vnni"])
def daemon(models, request):
    with Daemon(models[0], "--max-batch", 2, "--workers", 1, **request.param) as daemon:
        yield daemon


@pytest.mark.parametrize("name", [*map("_".join, FORMS), "dynamic", "full_range", "signed"])
def test_a_model_for_qnnpack_is_within_a_level_of_that_engine(daemon, models, name):
    answers = models[1][name]
    values = answers[0][1]
    level = float(values.max() - values.min().clamp(max=0)) / 170
    for item, expected in answers:
        found = daemon.infer(npy(item[0].numpy()), model=name)["output0"]
        np.testing.assert_allclose(found, expected[0], rtol=0, atol=level, strict=True)


def test_a_model_for_x86_keeps_its_answer_to_the_bit(daemon, models):
    [(item, expected)] = models[1]["for_x86"]
    found = daemon.infer(npy(item[0].numpy()), model="for_x86")["output0"]
    np.testing.assert_array_equal(found, expected[0])
    assert daemon.model("for_x86")["max_batch"] == daemon.model("fused_tensor")["max_batch"] == 2


def test_dynamic_quantization_never_takes_its_range_from_another_request(daemon):
    assert daemon.model("dynamic")["max_batch"] == 1
    assert "dynamic: batching is off, because it quantizes dynamically" in daemon.log()
