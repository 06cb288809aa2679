"""KServe's REST and gRPC clients, unmodified, against eager PyTorch."""

import asyncio
import base64
import warnings
from unittest import mock

import httpx
import numpy as np
import pytest
import zoo
from google.protobuf import descriptor_pool

from support.daemon import PATIENCE_S
from support.pictures import encode, scene

with (
    warnings.catch_warnings(action="ignore"),  # of what its own dependencies have deprecated
    # Its messages have the same names as tritonclient's, so they cannot share a pool.
    mock.patch.object(descriptor_pool, "Default", return_value=descriptor_pool.DescriptorPool()),
):
    from kserve import (
        InferenceGRPCClient,
        InferenceRESTClient,
        InferInput,
        InferRequest,
        RESTConfig,
    )
    from kserve.protocol.infer_type import RequestedOutput

BOTH_FORMS = pytest.mark.parametrize("binary", [True, False], ids=["binary", "json"])


@pytest.fixture(scope="module")
def call(zoo_daemon):
    """Runs one of the client's methods."""
    client = InferenceRESTClient(RESTConfig(protocol="v2", timeout=PATIENCE_S))
    with asyncio.Runner() as runner:
        yield lambda method, *rest: runner.run(getattr(client, method)(zoo_daemon.url, *rest))
        runner.run(client.close())


def infer(call, model, name, datatype, array, binary, **options):
    tensor = InferInput(name, list(array.shape), datatype)
    tensor.set_data_from_numpy(array, binary)
    reply = call("infer", InferRequest(model, [tensor], "the-id", **options), model)
    assert (reply.id, reply.model_name) == ("the-id", model)
    return {output.name: output.as_numpy() for output in reply.outputs}


def test_health(call):
    assert call("is_server_live") is True and call("is_server_ready") is True
    assert call("is_model_ready", "net") and not call("is_model_ready", "none")


@pytest.mark.parametrize("binary_out", [True, False])
@BOTH_FORMS
def test_a_batch(call, binary, binary_out):
    batch = zoo.pixels(3)
    parameters = {"binary_data_output": binary_out}
    found = infer(call, "net", "image", "FP32", batch, binary, parameters=parameters)
    zoo.assert_is_eager(found.get, batch)


@BOTH_FORMS
def test_int64_keeps_every_digit(call, binary):
    batch = np.array([[0, 2**63 - 1, -(2**63), 2**53 + 1]])
    found = infer(call, "INT64", "x", "INT64", batch, binary)
    assert found["output0"].tolist() == batch[:, 1:].tolist()


@BOTH_FORMS
def test_an_image_file_and_chosen_outputs(call, binary):
    file = encode(scene(24, 16))
    elements = np.array([file if binary else base64.b64encode(file)], object)
    outputs = [RequestedOutput("labels", {"binary_data": binary})]
    options = {"request_outputs": outputs, "parameters": {"top_k": 5}}
    found = infer(call, "pets", "image", "BYTES", elements, binary, **options)
    order = np.argsort(-zoo.eager(zoo.pixels_of([file]))["logits"][0])
    assert {name: texts.tolist() for name, texts in found.items()} == {
        "labels": [[zoo.LABELS[index] for index in order]]
    }


def test_an_error_carries_the_servers_sentence(call):
    with pytest.raises(httpx.HTTPStatusError, match=r"there is no input 'x'.*400"):
        infer(call, "net", "x", "FP32", zoo.pixels(1), binary=True)


@pytest.mark.parametrize("binary", [True, False], ids=["raw", "typed"])
def test_the_grpc_client(zoo_daemon, binary):
    batch = zoo.pixels(3)
    tensor = InferInput("image", list(batch.shape), "FP32")
    tensor.set_data_from_numpy(batch, binary)

    async def run():
        async with InferenceGRPCClient("{}:{}".format(*zoo_daemon.address)) as client:
            assert await client.is_server_live() and await client.is_server_ready()
            assert await client.is_model_ready("net") and not await client.is_model_ready("none")
            return await client.infer(InferRequest("net", [tensor], "the-id"))

    reply = asyncio.run(run())
    assert (reply.id, reply.model_name) == ("the-id", "net")
    zoo.assert_is_eager({output.name: output.as_numpy() for output in reply.outputs}.get, batch)
