"""NVIDIA's tritonclient.http, unmodified, against eager PyTorch."""

import asyncio
import base64
import contextlib
import json
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import tritonclient.http as triton
import zoo
from tritonclient.http import aio
from tritonclient.utils import InferenceServerException, np_to_triton_dtype, triton_to_np_dtype

from e2e.checks import assert_close, save
from support import keypoints
from support.daemon import BUILTIN_FILE, PATIENCE_S, REPOSITORY, Daemon, wait_until
from support.gate import BLOCKER, Gate, verify, wait_for_codecs
from support.pictures import encode, scene

TOKEN = "a-token-for-tritons-client"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
BOTH_FORMS = pytest.mark.parametrize("binary", [True, False], ids=["binary", "json"])


def connect(daemon, **options):
    address = daemon.url.removeprefix("http://")
    return triton.InferenceServerClient(
        address, network_timeout=PATIENCE_S, connection_timeout=PATIENCE_S, **options
    )


@pytest.fixture
def client(zoo_daemon):
    with connect(zoo_daemon, concurrency=6) as client:
        yield client


def given(name, array, binary=True):
    tensor = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    return [tensor.set_data_from_numpy(array, binary)]


def wanted(*names, binary=True, classes=0):
    return [triton.InferRequestedOutput(name, binary, classes) for name in names]


@contextlib.contextmanager
def refused(status, *words):
    with pytest.raises(InferenceServerException) as caught:
        yield
    assert caught.value.status() == str(status), caught.value
    assert all(word in caught.value.message() for word in words), caught.value


def test_health_and_metadata(client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.get_server_metadata()["name"] == "saccade"
    assert client.is_model_ready("net") and client.is_model_ready("net", "1")
    assert not client.is_model_ready("net", "2") and not client.is_model_ready("none")
    assert client.get_model_metadata("net", query_params={"proxy": ["a", "b"]}) == {
        "name": "net",
        "versions": ["1"],
        "platform": "pytorch_torchscript",
        "inputs": [{"name": "image", "datatype": "FP32", "shape": [-1, 3, -1, -1]}],
        "outputs": [
            {"name": "logits", "datatype": "FP32", "shape": [-1, 5]},
            {"name": "features", "datatype": "FP32", "shape": [-1, 4, -1, -1]},
        ],
    }
    config = client.get_model_config("pets", "1")
    assert (config["input"][0]["dims"], config["input"][0]["format"]) == (
        [3, -1, -1],
        "FORMAT_NCHW",
    )
    types = {output["name"]: output["data_type"] for output in config["output"]}
    assert types == {"indices": "TYPE_INT64", "scores": "TYPE_FP32", "labels": "TYPE_STRING"}


@pytest.mark.parametrize("count", [1, 3, 150])
@pytest.mark.parametrize("binary_out", [True, False])
@BOTH_FORMS
def test_a_batch(client, binary, binary_out, count):
    batch = zoo.pixels(count)
    outputs = wanted("features", "logits", binary=binary_out)
    result = client.infer("net", given("image", batch, binary), "1", outputs, request_id='a "b" é')
    zoo.assert_is_eager(result.as_numpy, batch)
    reply = result.get_response()
    assert (reply["id"], reply["model_name"], reply["model_version"]) == ('a "b" é', "net", "1")
    assert ["data" in output for output in reply["outputs"]] == [not binary_out] * 2


def test_outputs_are_all_or_chosen_and_each_in_its_own_form(client, zoo_daemon):
    batch = zoo.pixels(2)
    for outputs in (None, wanted("logits", binary=False) + wanted("features")):
        result = client.infer("net", given("image", batch), outputs=outputs)
        zoo.assert_is_eager(result.as_numpy, batch)
    reply = client.infer("net", given("image", batch), outputs=wanted("logits")).get_response()
    assert [output["name"] for output in reply["outputs"]] == ["logits"]
    assert reply["parameters"] == {"digest": zoo_daemon.model("net")["digest"]}


def extremes(datatype):
    dtype = triton_to_np_dtype(datatype)
    if datatype == "BOOL":
        return np.array([[0, 1, 0, 1], [1, 0, 0, 1]], dtype)
    limits = (torch.finfo if "F" in datatype else torch.iinfo)(getattr(torch, zoo.TYPES[datatype]))
    fine = limits.tiny if "F" in datatype else limits.max - 1
    return np.array([[0, limits.min, limits.max, fine], [1, 2, 3, 4]], dtype)


@pytest.mark.parametrize(
    ("datatype", "binary"),
    # The client itself has no JSON for BF16.
    [(name, binary) for name in zoo.TYPES for binary in (True, False) if binary or name != "BF16"],
)
def test_every_datatype_keeps_its_bits_and_is_as_the_metadata_says(client, datatype, binary):
    batch = extremes(datatype)
    metadata = client.get_model_metadata(datatype)
    result = client.infer(
        datatype, given("x", batch, binary), outputs=wanted("output0", binary=binary)
    )
    found = result.as_numpy("output0")
    assert metadata["inputs"][0]["datatype"] == datatype
    assert metadata["outputs"][0]["datatype"] == result.get_output("output0")["datatype"]
    # PyTorch's halves may come back widened, which loses nothing.
    assert found.dtype == batch.dtype or (datatype in ("FP16", "BF16") and found.dtype == "f4")
    assert found.tolist() == batch[:, 1:].tolist()


def test_an_input_is_converted_to_the_models_type(client):
    batch = zoo.pixels(2)
    result = client.infer("net", given("image", batch.astype(np.float64)))
    zoo.assert_is_eager(result.as_numpy, batch)


@BOTH_FORMS
def test_an_empty_output(client, binary):
    inputs = given("x", np.ones((2, 1), np.float32), binary)
    result = client.infer("rest", inputs, outputs=wanted("output0", binary=binary))
    assert result.as_numpy("output0").shape == (2, 0)


@BOTH_FORMS
def test_a_triton_folder_with_no_batch_axis(client, binary):
    assert client.get_model_config("unbatched")["max_batch_size"] == 0
    assert client.get_model_metadata("unbatched")["inputs"][0]["shape"] == [2, 3]
    x = torch.arange(6.0).reshape(2, 3)
    result = client.infer("unbatched", given("INPUT__0", x.numpy(), binary))
    assert_close(result.as_numpy("OUTPUT__0"), zoo.Transpose()(x))


@pytest.mark.parametrize("shape", [[2], [2, 1]])
@BOTH_FORMS
def test_image_files_as_bytes(client, binary, shape):
    files = [encode(scene(24, 16, 1)), encode(scene(24, 16, 2), "JPEG")]
    elements = np.array(files if binary else list(map(base64.b64encode, files)), object)
    result = client.infer("net", given("image", elements.reshape(shape), binary))
    zoo.assert_is_eager(result.as_numpy, zoo.pixels_of(files))


def classes_of(result, name):
    texts = result.as_numpy(name)
    texts = [text.decode() if isinstance(text, bytes) else text for text in texts.flat]
    return zip(*(text.split(":", 2) for text in texts), strict=True)


@BOTH_FORMS
def test_classification(client, binary):
    batch = zoo.pixels(2)
    logits = torch.from_numpy(zoo.eager(batch)["logits"])

    outputs = wanted("logits", binary=binary, classes=3)
    result = client.infer("net", given("image", batch), outputs=outputs)
    values, indices = classes_of(result, "logits")
    best = logits.topk(3)
    assert result.as_numpy("logits").shape == (2, 3)
    assert list(map(int, indices)) == best.indices.flatten().tolist()
    assert_close(np.float32(values), best.values.flatten())

    outputs = wanted("scores", binary=binary, classes=99)
    result = client.infer("pets", given("image", batch), outputs=outputs)
    values, indices, labels = classes_of(result, "scores")
    best = logits.softmax(1).topk(5)
    assert list(map(int, indices)) == best.indices.flatten().tolist()
    assert list(labels) == [zoo.LABELS[index] for index in best.indices.flatten()]
    assert_close(np.float32(values), best.values.flatten())


def test_custom_parameters_change_nothing(client):
    image = given("image", zoo.pixels(2))
    custom = {"my_custom_parameter": 42, "tenant": "a", "debug": True, "top_p": 0.9, "top_k": 2}
    expected = client.infer("net", image).get_response()
    found = client.infer("net", image, parameters=custom, query_params={"tag": ["a", "b"]})
    assert found.get_response() == expected
    assert client.infer("pets", image, parameters=custom).as_numpy("scores").shape == (2, 2)


def test_a_heads_text_and_parameters(client):
    batch = zoo.pixels(2)
    result = client.infer("pets", given("image", batch), parameters={"top_k": 2})
    best = torch.from_numpy(zoo.eager(batch)["logits"]).topk(2).indices.numpy()
    assert result.as_numpy("indices").tolist() == best.tolist()
    assert result.as_numpy("labels").tolist() == np.char.encode(zoo.LABELS)[best].tolist()


def test_superpoint(client):
    image = scene(160, 120)
    inputs = given("image", np.array([encode(image)], object))
    result = client.infer("superpoint-slim", inputs, parameters={"max_keypoints": 40})
    with torch.no_grad():
        dense = torch.jit.load(BUILTIN_FILE)(keypoints.gray_tensor(image))
    expected = keypoints.extract(dense, "half_pixel", max_keypoints=40)
    found = {name: result.as_numpy(name)[0] for name in expected}
    assert len(found["scores"]) == 40 and keypoints.agreement(found, expected).holds()


def test_the_manuals_example(zoo_daemon, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    scene(160, 120).save("photo.jpg")
    (block,) = re.findall(r"```py\n(.*?)```", (REPOSITORY / "docs/protocols.md").read_text(), re.S)
    exec(block.replace("localhost:8000", zoo_daemon.url.removeprefix("http://")), {})
    assert f"# {capsys.readouterr().out}" in block


@pytest.mark.parametrize("reply", [None, "gzip", "deflate"])
@pytest.mark.parametrize("sent", [None, "gzip", "deflate"])
@BOTH_FORMS
def test_compression(zoo_daemon, capsys, binary, sent, reply):
    batch = zoo.pixels(2)
    with connect(zoo_daemon, verbose=True) as client:
        result = client.infer(
            "net",
            given("image", batch, binary),
            outputs=wanted("logits", "features", binary=binary),
            request_compression_algorithm=sent,
            response_compression_algorithm=reply,
        )
    zoo.assert_is_eager(result.as_numpy, batch)
    # Only its log shows the reply's headers.
    assert (f"'content-encoding': '{reply}'" in capsys.readouterr().out.lower()) == bool(reply)


def test_async_infer(client):
    batches = [zoo.pixels(1 + seed % 3, 6 + seed % 2, seed=seed) for seed in range(12)]
    pending = [client.async_infer("net", given("image", batch)) for batch in batches]
    for request, batch in zip(pending, batches, strict=True):
        zoo.assert_is_eager(request.get_result().as_numpy, batch)


def test_asyncio(zoo_daemon):
    batches = [zoo.pixels(2, seed=seed) for seed in range(8)]

    async def ask():
        address = zoo_daemon.url.removeprefix("http://")
        async with aio.InferenceServerClient(address, conn_timeout=PATIENCE_S) as client:
            assert await client.is_server_ready() and await client.is_model_ready("net")
            assert (await client.get_model_config("net"))["name"] == "net"
            assert "net" in [entry["name"] for entry in await client.get_model_repository_index()]
            with refused(404, "'none'"):
                await client.infer("none", given("image", batches[0]))
            return await asyncio.gather(
                *(
                    client.infer(
                        "net",
                        given("image", batch, binary=i % 2 == 0),
                        request_compression_algorithm=[None, "gzip", "deflate"][i % 3],
                        response_compression_algorithm=[None, "gzip", "deflate"][i // 3],
                    )
                    for i, batch in enumerate(batches)
                )
            )

    for result, batch in zip(asyncio.run(ask()), batches, strict=True):
        zoo.assert_is_eager(result.as_numpy, batch)


def test_errors_carry_the_servers_sentence(client):
    image = given("image", zoo.pixels(1))
    with refused(404, "'none'"):
        client.infer("none", image)
    with refused(404, "version '7'"):
        client.get_model_metadata("net", "7")
    with refused(400, "'imag'", "image"):
        client.infer("net", given("imag", zoo.pixels(1)))
    with refused(400, "logit", "features"):
        client.infer("net", image, outputs=wanted("logit"))
    with refused(400, "axes"):
        client.infer("net", given("image", zoo.pixels(1)[0]))
    with refused(400, "top_k"):
        client.infer("pets", image, parameters={"topk": 1})
    with refused(400, "sequence_id"):
        client.infer("net", image, sequence_id=7, sequence_start=True)
    with refused(400, "shared memory"):
        client.infer("net", [image[0].set_shared_memory("region", 720)])
    with refused(501, "shared memory"):
        client.register_system_shared_memory("region", "/region", 720)
    with refused(501, "tracing"):
        client.get_trace_settings()
    with refused(403, "--allow-control"):
        client.load_model("net")
    batch = zoo.pixels(1)
    zoo.assert_is_eager(client.infer("net", given("image", batch)).as_numpy, batch)


def test_statistics_count_requests_and_their_items(client):
    def counts():
        (model,) = client.get_inference_statistics("net")["model_stats"]
        totals = model["inference_stats"]
        phases = ("queue", "compute_input", "compute_infer", "compute_output")
        assert 0 < sum(totals[phase]["ns"] for phase in phases) <= totals["success"]["ns"]
        assert {totals[phase]["count"] for phase in phases} == {totals["success"]["count"]}
        ran = sum(b["batch_size"] * b["compute_infer"]["count"] for b in model["batch_stats"])
        return np.array(
            [totals["success"]["count"], totals["fail"]["count"], model["inference_count"], ran]
        )

    client.infer("net", given("image", zoo.pixels(1)))
    before = counts()
    for count in (7, 100):
        client.infer("net", given("image", zoo.pixels(count)))
    assert (counts() - before).tolist() == [2, 0, 107, 107]

    # The first fails when both of its items have run, and the second before any has.
    files = np.array([encode(scene(8, 8)), encode(scene(9, 8))], object)
    with refused(400, "one tensor cannot hold"):
        client.infer("net", given("image", files))
    with refused(400, "'imag'"):
        client.infer("net", given("imag", files))
    assert (counts() - before).tolist() == [2, 2, 107, 109]

    with refused(400, "item"):
        client.infer("net", given("image", np.array([file[:40] for file in files], object)))
    assert (counts() - before).tolist() == [2, 3, 107, 109]


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A daemon with a token and --allow-control, its folder, and a gate in its one model."""
    folder, private = tmp_path_factory.mktemp("guarded"), tmp_path_factory.mktemp("private")
    gate = Gate(private)
    save(gate.model(), folder / "gated.pt")
    (private / "token").write_text(TOKEN)
    with Daemon(
        folder, *Gate.FLAGS, "--allow-control", "--token-file", private / "token"
    ) as daemon:
        verify(daemon, "gated", headers=BEARER)
        yield daemon, folder, gate


def numbered(value):
    return given("x", np.full((1, 1), value, np.int32))


def test_a_token(guarded):
    with connect(guarded[0]) as client:
        assert client.is_server_live() and client.is_server_ready()
        for call in (client.get_server_metadata, lambda: client.infer("gated", numbered(0))):
            with refused(401, "token"):
                call()
        result = client.infer("gated", numbered(0), headers=BEARER)
        assert result.as_numpy("output0").tolist() == [[0]]


def test_the_repository(guarded):
    daemon, folder, _ = guarded
    batch = zoo.pixels(1)
    with connect(daemon) as client:

        def state():
            index = client.get_model_repository_index(BEARER)
            return {entry["name"]: entry["state"] for entry in index}.get("new net")

        with refused(404, "'new net'"):
            client.load_model("new net", BEARER)
        save(zoo.NET, folder / "new net.pt")
        with refused(400, "'config'"):
            client.load_model("new net", BEARER, config=json.dumps({"max_batch_size": 1}))
        with refused(413, "file:"):
            client.load_model("new net", BEARER, config="{}", files={"file:1/a": bytes(1 << 20)})
        assert state() is None
        for _ in range(2):
            client.load_model("new net", BEARER)
            assert state() == "READY" and client.is_model_ready("new net", headers=BEARER)
            result = client.infer("new net", given("image", batch), headers=BEARER)
            zoo.assert_is_eager(result.as_numpy, batch)
            client.unload_model("new net", BEARER, unload_dependents=True)
            assert state() == "UNAVAILABLE" and not client.is_model_ready("new net", headers=BEARER)
        (counts,) = client.get_inference_statistics("new net", "1", BEARER)["model_stats"]
        assert counts["inference_count"] == 2


def test_priority_and_timeout(guarded):
    daemon, _, gate = guarded

    def infer(value, **options):
        with connect(daemon) as client:
            return client.infer("gated", numbered(value), headers=BEARER, **options)

    def are_waiting(count):
        line = f'saccade_items_waiting{{model="gated",version="1"}} {count}\n'
        return line.encode() in daemon.request("GET", "/metrics", headers=BEARER).body

    gate.close()
    with ThreadPoolExecutor(4) as threads:
        try:
            requests = [threads.submit(infer, BLOCKER)]
            gate.wait_for_arrival()
            for count, (value, priority) in enumerate([(10, 0), (20, 2), (30, 1)], start=1):
                requests.append(threads.submit(infer, value, priority=priority))
                wait_until(lambda count=count: are_waiting(count), "the request to be queued")
            with refused(504, "timeout"):
                infer(40, priority=1, timeout=20_000)
            wait_for_codecs(daemon)
        finally:
            gate.open()
    assert [request.result().as_numpy("output0").item() for request in requests] == [-1, 10, 20, 30]
    assert gate.ran() == [30, 20, 10]
