"""NVIDIA's tritonclient.grpc, unmodified, against eager PyTorch and the /v2 routes."""

import asyncio
import contextlib
import queue
import signal
import time

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
import zoo
from google.protobuf.json_format import ParseDict
from tritonclient.grpc import aio, model_config_pb2, service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype, triton_to_np_dtype

from e2e.checks import save
from support.daemon import PATIENCE_S, wait_until
from support.gate import Gate, catch_up, verify
from support.pictures import encode, scene
from support.tls import SecureDaemon

TOKEN = "a-token-for-tritons-client"
BEARER = {"authorization": f"Bearer {TOKEN}"}
CONTENTS = {"BOOL": "bool", "INT64": "int64", "UINT64": "uint64", "FP32": "fp32", "FP64": "fp64"}
CONTENTS |= {f"{kind}{bits}": kind.lower() for kind in ("INT", "UINT") for bits in (8, 16, 32)}


def address(daemon):
    return "{}:{}".format(*daemon.address)


@pytest.fixture
def client(zoo_daemon):
    with triton.InferenceServerClient(address(zoo_daemon)) as client:
        yield client


@pytest.fixture
def channel(zoo_daemon):
    with grpc.insecure_channel(address(zoo_daemon)) as channel:
        yield channel


def given(name, array):
    tensor = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    return [tensor.set_data_from_numpy(array)]


@contextlib.contextmanager
def refused(status, *words):
    with pytest.raises(InferenceServerException) as caught:
        yield
    assert caught.value.status() == f"StatusCode.{status}", caught.value
    assert all(word in caught.value.message() for word in words), caught.value


def test_health_and_what_is_refused(client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("net") and client.is_model_ready("net", "1")
    assert not client.is_model_ready("net", "2") and not client.is_model_ready("none")
    with refused("NOT_FOUND", "Request for unknown model", "鳥"):
        client.get_model_metadata("鳥")
    with refused("NOT_FOUND"):
        client.infer("net", given("image", zoo.pixels(1)), model_version="2")
    with refused("INVALID_ARGUMENT", "there is no input 'x'"):
        client.infer("net", given("x", zoo.pixels(1)))
    with refused("PERMISSION_DENIED", "--allow-control"):
        client.unload_model("net")
    with refused("UNIMPLEMENTED", "shared memory"):
        client.get_system_shared_memory_status()


def test_each_answer_is_its_routes_json_as_protobuf_itself_reads_it(client, zoo_daemon):
    def route(path, message):
        return ParseDict(zoo_daemon.request("GET", path).json(), message())

    client.infer("pets", given("image", zoo.pixels(2)))
    assert client.get_server_metadata() == route("/v2", service_pb2.ServerMetadataResponse)
    for name in "net", "pets", "unbatched", "superpoint-slim", "BF16":
        path = f"/v2/models/{name}"
        assert client.get_model_metadata(name) == route(path, service_pb2.ModelMetadataResponse)
        config = route(f"{path}/config", model_config_pb2.ModelConfig)
        assert client.get_model_config(name, "1").config == config
    for name, path in ("", "/v2/models/stats"), ("pets", "/v2/models/pets/stats"):
        statistics = client.get_inference_statistics(name)
        assert statistics == route(path, service_pb2.ModelStatisticsResponse)
    assert statistics.model_stats[0].inference_count >= 2
    index = {"models": zoo_daemon.request("POST", "/v2/repository/index").json()}
    assert client.get_model_repository_index() == ParseDict(
        index, service_pb2.RepositoryIndexResponse()
    )


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
@pytest.mark.parametrize("side", [6, 500])
def test_a_batch(client, compression, side):
    batch = zoo.pixels(3, side, side).round(1)
    inputs = given("image", batch)
    result = client.infer("net", inputs, request_id="ours", compression_algorithm=compression)
    zoo.assert_is_eager(result.as_numpy, batch)
    response = result.get_response()
    assert (response.id, response.model_name, response.model_version) == ("ours", "net", "1")
    assert len(response.parameters["digest"].string_param) == 16


@pytest.mark.parametrize("datatype", sorted(zoo.TYPES.keys() - {"BF16"}))
def test_every_datatype_raw_and_typed(client, channel, datatype):
    dtype = np.dtype(triton_to_np_dtype(datatype))
    ends = np.iinfo(dtype) if dtype.kind in "iu" else np.finfo(np.float16)
    batch = np.array([[0, ends.max, ends.min, 0], [0, 1, 0, 3]], dtype)
    found = client.infer(datatype, given("x", batch)).as_numpy("output0")
    np.testing.assert_array_equal(found, batch[:, 1:])
    if datatype in CONTENTS:
        request = service_pb2.ModelInferRequest(model_name=datatype)
        contents = {f"{CONTENTS[datatype]}_contents": batch.flatten().tolist()}
        request.inputs.add(name="x", datatype=datatype, shape=batch.shape, contents=contents)
        response = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(request)
        np.testing.assert_array_equal(triton.InferResult(response).as_numpy("output0"), found)


def test_image_files_parameters_and_classification(client, channel):
    files = [encode(scene(24, 16)), encode(scene(24, 16).rotate(180))]
    pixels = zoo.pixels_of(files)
    zoo.assert_is_eager(
        client.infer("net", given("image", np.array(files, object))).as_numpy, pixels
    )
    request = service_pb2.ModelInferRequest(model_name="net")
    request.inputs.add(
        name="image", datatype="BYTES", shape=[2], contents={"bytes_contents": files}
    )
    response = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(request)
    zoo.assert_is_eager(triton.InferResult(response).as_numpy, pixels)

    order = np.argsort(-zoo.eager(pixels)["logits"])
    options = {"parameters": {"top_k": 2, "theirs": 0.5}, "priority": 1, "timeout": 10**9}
    result = client.infer("pets", given("image", pixels), **options)
    assert result.as_numpy("indices").tolist() == order[:, :2].tolist()
    outputs = [triton.InferRequestedOutput("scores", class_count=3)]
    classes = client.infer("pets", given("image", pixels), outputs=outputs).as_numpy("scores")
    assert [text.decode().split(":", 2)[2] for text in classes[0]] == [
        zoo.LABELS[index] for index in order[0, :3]
    ]


def test_requests_from_callbacks_and_on_a_stream(client):
    batches = [zoo.pixels(1, seed=n) for n in range(150)]
    results = queue.Queue()

    def keep(result, error):
        results.put((result, error))

    def check_all():
        taken = [results.get(timeout=PATIENCE_S) for _ in batches]
        for result, error in taken:
            assert error is None
            zoo.assert_is_eager(result.as_numpy, batches[int(result.get_response().id)])
        return [int(result.get_response().id) for result, _ in taken]

    calls = [
        client.async_infer("net", given("image", batch), keep, request_id=str(n))
        for n, batch in enumerate(batches)
    ]
    assert sorted(check_all()) == [*range(len(calls))]
    client.start_stream(keep)
    client.async_stream_infer("none", given("image", batches[0]))
    assert "unknown model" in results.get(timeout=PATIENCE_S)[1].message()
    for n, batch in enumerate(batches):
        client.async_stream_infer("net", given("image", batch), request_id=str(n))
    client.stop_stream()
    assert check_all() == [*range(len(batches))]


def test_the_asyncio_client(zoo_daemon):
    batches = [zoo.pixels(2, seed=n) for n in range(8)]

    async def requests():
        for batch in batches:
            yield {"model_name": "net", "inputs": given("image", batch)}

    async def run():
        async with aio.InferenceServerClient(address(zoo_daemon)) as client:
            together = await asyncio.gather(
                *(client.infer("net", given("image", b)) for b in batches)
            )
            return together + [result async for result, _ in client.stream_infer(requests())]

    for result, batch in zip(asyncio.run(run()), batches * 2, strict=True):
        zoo.assert_is_eager(result.as_numpy, batch)


def test_the_health_service(channel):
    """The bytes are HealthCheckRequest's and HealthCheckResponse's only field."""
    check = channel.unary_unary("/grpc.health.v1.Health/Check")
    watch = channel.unary_stream("/grpc.health.v1.Health/Watch")
    for service in b"", b"liveness", b"inference.GRPCInferenceService":
        assert check(b"\n" + bytes([len(service)]) + service) == b"\x08\x01"
    with pytest.raises(grpc.RpcError) as caught:
        check(b"\n\x05other")
    assert caught.value.code() == grpc.StatusCode.NOT_FOUND
    assert [next(watch(asked)) for asked in (b"", b"\n\x05other")] == [b"\x08\x01", b"\x08\x03"]


def test_tls_tokens_control_deadlines_overload_and_a_drain(tmp_path):
    gate = Gate(tmp_path)
    (tmp_path / "tokens").write_text(TOKEN)
    flags = ("--token-file", tmp_path / "tokens", "--allow-control", "--max-queue", 2, *Gate.FLAGS)
    model = save(gate.model(), tmp_path / "gated.pt")
    results = queue.Queue()

    def infer(value, **options):
        return client.infer("gated", given("x", np.int32([[value]])), headers=BEARER, **options)

    def start(value):
        inputs = given("x", np.int32([[value]]))
        return client.async_infer("gated", inputs, lambda **got: results.put(got), headers=BEARER)

    with (
        SecureDaemon(tmp_path, model, *flags) as daemon,
        triton.InferenceServerClient(
            address(daemon), ssl=True, root_certificates=daemon.ca_file
        ) as client,
    ):
        with (
            triton.InferenceServerClient(address(daemon)) as plain,
            refused("INVALID_ARGUMENT", "TLS"),
        ):
            plain.is_server_live()
        assert client.is_server_ready()
        with refused("UNAUTHENTICATED", "needs a token"):
            client.is_model_ready("gated")
        client.unload_model("gated", headers=BEARER, unload_dependents=True)
        assert not client.is_model_ready("gated", headers=BEARER)
        with refused("INVALID_ARGUMENT", "can never supply"):
            client.load_model("gated", headers=BEARER, config="{}")
        client.load_model("gated", headers=BEARER)
        verify(daemon, "gated", headers=BEARER)

        gate.close()
        try:
            calls = [start(1)]  # A call that is dropped is cancelled.
            gate.wait_for_arrival()
            for limit in {"client_timeout": 0.2}, {"timeout": 50_000}:
                with refused("DEADLINE_EXCEEDED"):
                    infer(2, **limit)
                catch_up(daemon)
            calls += [start(4), start(5)]
            assert results.get(timeout=PATIENCE_S)["error"].status() == "StatusCode.UNAVAILABLE"
            daemon.process.send_signal(signal.SIGTERM)
            wait_until(lambda: not daemon.ready_file.exists(), "the drain")
            time.sleep(0.5)  # for GOAWAY, which the client does not show
        finally:
            gate.open()
        answers = [
            results.get(timeout=PATIENCE_S)["result"].as_numpy("output0").item() for _ in range(2)
        ]
        assert set(answers) == set(gate.ran()) and len(set(answers)) == 2
        assert daemon.process.wait(PATIENCE_S) == 0
