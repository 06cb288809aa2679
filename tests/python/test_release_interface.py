"""The second promise: a program that follows release 0.1.0's manual keeps working.

Other tests cover what each of these does. These fail if one is renamed or loses a field.
"""

import base64
import inspect
import io
import json
import re
import shutil
import subprocess
import tarfile
from urllib.parse import urlencode

import numpy as np
import pytest
import safetensors.numpy
import torch
from PIL import Image
from torch import nn

import saccade
from support.daemon import BINARY, PATIENCE_S, REPOSITORY, Daemon, environment, npy
from support.features import run

RELEASE = REPOSITORY / "tests" / "releases" / "0.1.0"
INTERFACE = json.loads((RELEASE / "interface.json").read_text())
PHOTO = RELEASE / "photos" / "a.png"
FILE = PHOTO.read_bytes()
TOKEN = "a-long-enough-secret"
TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}
TYPES |= {int: "integer number", float: "number"}

EVERY_REQUEST = {"version": 1, "orient": "stored", "decode": "reduced", "timeout_ms": 600_000}
EVERY_REQUEST |= {"priority": -100, "latest": "door"}
# For each model: its head's parameters, and its outputs.
HEADS = {
    "pets": ({"top_k": "all", "threshold": 0}, {"indices", "scores", "labels"}),
    "corners": (
        {"max_keypoints": "all", "threshold": 0.01, "nms_radius": 2, "max_side": "none"},
        {"keypoints", "scores", "descriptors"},
    ),
    "means": ({"normalize": False, "max_side": 16}, {"embedding"}),
    "finder": (
        {"threshold": "auto", "iou": 0.5, "per_class": False, "top_k": 3},
        {"boxes", "scores", "indices", "labels"},
    ),
    "parts": ({"threshold": 0.5}, {"mask", "indices", "areas", "labels"}),
}
# Those that the release's settings.json leaves out, and the other values of each choice.
MORE_SETTINGS = {
    "token_file": ["tokens"],
    "ready_file": ["ready"],
    "model_name": ["a-name"],
    "op_library": ["ops.so"],
    "spill_folder": ["."],
    "listen": ["unix:socket", "[::1]:0"],
    "device": ["auto", "cuda", "cuda:1"],
    "precision": ["tf32", "float16", "bfloat16"],
    "kernels": ["auto", "off", "neon", "avx2", "avx512"],
    "idle_unload_s": [0.1],
    "threads": ["auto", 1024],
    "max_memory": ["auto", "1M"],
    "log_format": ["json"],
    "log_requests": ["none", "failed"],
}


class Finder(nn.Module):
    def forward(self, x):
        return torch.tensor([10.0, 8.0, 4.0, 6.0, 1.0, 0.25, 0.75]).repeat(x.size(0), 9, 1)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    for name in "pets.pt", "corners.pt", "corners.json":
        shutil.copy(RELEASE / name, folder)
    for name, module, head in [
        ("means", nn.Conv2d(3, 4, 1), {"type": "embedding", "pool": "mean"}),
        ("finder", Finder(), {"type": "boxes", "layout": "yolov5", "labels": ["a", "b"]}),
        ("parts", nn.Conv2d(3, 1, 1), {"type": "mask", "labels": ["a"]}),
    ]:
        manifest = {"format": 1, "input": {"color": "rgb"}, "head": head}
        torch.jit.script(module.eval()).save(folder / f"{name}.pt")
        (folder / f"{name}.json").write_text(json.dumps(manifest))
    (folder / "broken.pt").write_text("no model")
    (folder / "tokens").write_text(f"# a comment\n{TOKEN}\n")
    variables = {"SACCADE_CONFIG": str(RELEASE / "settings.json")}
    with Daemon(folder, "--token-file", folder / "tokens", **variables) as daemon:
        yield daemon


def ask(daemon, line, body=None, **headers):
    return daemon.request(*line.split(), body, {"Authorization": f"Bearer {TOKEN}"} | headers)


def fields_of(value, path=""):
    """Each path into it with its type, as interface.json writes them."""
    for kind in [*TYPES[type(value)].split(), "any"]:
        yield f"{path.lstrip('.')}:{kind}"
    for key, member in value.items() if isinstance(value, dict) else ():
        yield from fields_of(member, f"{path}.{key}")
    for member in value if isinstance(value, list) else ():
        yield from fields_of(member, f"{path}[]")


def assert_has_fields(route, replies, but=()):
    found = {field for reply in replies for field in fields_of(reply)}
    for field in INTERFACE["fields"][route]:
        path, kinds = field.split(":")
        is_there = any(f"{path}:{kind}" in found for kind in kinds.split("|"))
        assert is_there or path.startswith(but), (route, field)


def oip_request(**members):
    image = {"name": "input", "datatype": "BYTES", "shape": [1]}
    image["data"] = [base64.b64encode(FILE).decode()]
    return json.dumps({"id": "a", "inputs": [image]} | members)


def test_every_route_answers_with_all_of_its_fields(daemon):
    # Last, those that count requests, and then each unload before its load.
    def order(route):
        return "load" in route, "/load" in route, "stats" in route

    replies = {}
    for route in sorted(INTERFACE["routes"], key=order):
        line = route.format(model="pets", version=1, file=page_file(daemon))
        line += {"/invocations": "?model_name=pets"}.get(route.split()[1], "")
        line += "?model=pets" if re.search(r" /(infer|models/(un)?load)$", route) else ""
        is_oip = "/v2/" in route
        body = oip_request() if is_oip and route.endswith("infer") else None if is_oip else FILE
        reply = ask(daemon, line, None if route.startswith("GET") or "load" in route else body)
        assert reply.status == 200 and reply.headers["X-Request-Id"], (line, reply.body)
        same = route.replace("/versions/{version}", "").replace(
            "models/stats", "models/{model}/stats"
        )
        if same in INTERFACE["fields"]:
            replies.setdefault(same, []).append(reply.json())
    assert replies.keys() == INTERFACE["fields"].keys()
    for route, answers in replies.items():
        for answer in answers:
            # The first needs a reload under load, and the second has a test of its own.
            assert_has_fields(route, [answer], ("retiring[].", "outputs[].parameters"))


def page_file(daemon):
    return re.search(r"page/([\w.-]+)", ask(daemon, "GET /").body.decode())[1]


@pytest.mark.parametrize("model", HEADS)
def test_each_heads_parameters_and_outputs(daemon, model):
    parameters, outputs = HEADS[model]
    query = urlencode({"model": model} | EVERY_REQUEST | parameters).replace("False", "false")
    reply = ask(daemon, f"POST /infer?{query}", FILE)
    assert reply.status == 200 and reply.json()["outputs"].keys() >= outputs, reply.body
    assert reply.timing().keys() >= {"decode", "queue", "model", "head", "encode", "batch"}
    with saccade.Client(daemon.url, token=TOKEN) as client:
        result = client.infer(PHOTO, model=model, **EVERY_REQUEST, **parameters)
    assert result.outputs.keys() >= outputs


def test_each_format_of_body_and_reply(daemon):
    line = "POST /infer?model=corners&outputs=scores"
    expected = ask(daemon, line, FILE).json()
    scores = np.float32(expected["outputs"]["scores"])
    for name, media, read in [
        ("npz", "application/x-npz", lambda body: np.load(io.BytesIO(body))),
        ("safetensors", "application/x-safetensors", safetensors.numpy.load),
    ]:
        for reply in (
            ask(daemon, f"{line}&format={name}", FILE),
            ask(daemon, line, FILE, Accept=media),
        ):
            np.testing.assert_array_equal(read(reply.body)["scores"], scores)
            assert json.loads(reply.headers["Saccade-Result"]).keys() == expected.keys() - {
                "outputs"
            }
    drawing = ask(daemon, "POST /infer?model=corners&format=png", FILE).body
    assert Image.open(io.BytesIO(drawing)).size == (32, 24)
    pixels = np.asarray(Image.open(io.BytesIO(FILE)).convert("RGB"))
    assert ask(daemon, line, npy(pixels)).json()["outputs"] == expected["outputs"]

    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        tar.add(PHOTO, "a.png")
        tar.add(RELEASE / "settings.json", "b.png")
    good, bad, last = map(json.loads, ask(daemon, line, archive.getvalue()).body.splitlines())
    assert good == {"index": 0, "name": "a.png"} | expected
    assert bad.keys() >= {"index", "name", "error", "code"}
    assert last.items() >= {"done": True, "items": 2, "failed": 1}.items()
    with tarfile.open(
        fileobj=io.BytesIO(ask(daemon, f"{line}&format=npz", archive.getvalue()).body)
    ) as tar:
        assert tar.getnames() == ["000000-a.json", "000000-a.npz", "000001-b.json", "done.json"]


def test_other_servers_replies(daemon):
    expected = json.loads((RELEASE / "pets.reply.json").read_text())["outputs"]
    scores = pytest.approx(dict(zip(expected["labels"], expected["scores"], strict=True)), abs=1e-5)
    text = base64.b64encode(FILE).decode()
    for body in FILE, text, urlencode({"top_k": 2, "data": text}):
        assert ask(daemon, "PUT /predictions/pets/1.0", body).json() == scores
    assert ask(daemon, "POST /predictions/none", FILE).json().keys() == {"code", "type", "message"}
    parameters = {"binary_data_output": True, "priority": 1, "timeout": 10**9, "top_k": 2}
    body = oip_request(parameters=parameters, outputs=[{"name": "indices"}])
    reply = ask(daemon, "POST /v2/models/pets/infer", body)
    length = int(reply.headers["Inference-Header-Content-Length"])
    assert_has_fields(
        "POST /v2/models/{model}/infer", [json.loads(reply.body[:length])], ("outputs[].data",)
    )
    assert np.frombuffer(reply.body[length:], np.int64).tolist() == expected["indices"]


def test_error_codes_keep_their_statuses(daemon):
    listed = re.findall(r"^\| (\d+) \| `(\w+)`", (REPOSITORY / "docs" / "api.md").read_text(), re.M)
    assert INTERFACE["errors"].items() <= {code: int(status) for status, code in listed}.items()
    for reply, code in [
        (daemon.request("GET", "/models"), "unauthorized"),
        (ask(daemon, "GET /none"), "not_found"),
        (ask(daemon, "GET /infer"), "method_not_allowed"),
        (ask(daemon, "GET /v2/logging"), "not_supported"),
        (ask(daemon, "GET /models", Host="other.example"), "host_not_allowed"),
        (ask(daemon, "GET /models", Origin="https://other.example"), "origin_not_allowed"),
        (ask(daemon, "POST /infer?model=none", FILE), "unknown_model"),
        (ask(daemon, "POST /infer?model=pets&other=1", FILE), "bad_parameter"),
        (ask(daemon, "POST /infer?model=pets", b""), "empty_body"),
        (ask(daemon, "POST /infer?model=pets", b"hello"), "unsupported_format"),
        (ask(daemon, "POST /infer?model=pets", FILE[:200]), "bad_image"),
        (ask(daemon, "POST /infer?model=pets", npy(np.zeros(99))[:-8]), "bad_array"),
    ]:
        assert (reply.json()["code"], reply.status) == (code, INTERFACE["errors"][code])
        assert reply.json()["error"]


def test_metrics_keep_their_names_and_types(daemon):
    ask(daemon, "POST /infer?model=pets", FILE)
    found = re.findall(r"^# TYPE (.*)", ask(daemon, "GET /metrics").body.decode(), re.MULTILINE)
    assert set(INTERFACE["metrics"]) <= set(found)


def refusal(folder, *arguments, **variables):
    """It always ends in an error about its settings, so nothing is ever served."""
    command = [BINARY, "serve", "--listen", "127.0.0.1:0", *map(str, arguments)]
    options = {"cwd": folder, "capture_output": True, "text": True, "timeout": PATIENCE_S}
    return subprocess.run(command, env=environment(**variables), **options).stderr


def test_each_setting_is_a_flag_a_variable_and_a_key(tmp_path):
    stored = json.loads((RELEASE / "settings.json").read_text())
    values = {key: value if isinstance(value, list) else [value] for key, value in stored.items()}
    for key in values.keys() | MORE_SETTINGS.keys():
        flag, variable = f"--{key.replace('_', '-')}", f"SACCADE_{key.upper()}"
        flags = []
        for value in values.get(key, []) + MORE_SETTINGS.get(key, []):
            flags += [flag] if isinstance(value, bool) else [flag, value]
        # The first mistake is reported, so all before this one were taken.
        assert "'wrong'" in refusal(tmp_path, *flags, "--max-queue", "wrong"), flag
        (tmp_path / "config.json").write_text(json.dumps({key: {}}))
        assert re.search(f"{key}.? must be", refusal(tmp_path, "--config", "config.json")), key
        if key != "listen":  # Its flag, which is always given here, would come first.
            assert f"{variable} must be" in refusal(tmp_path, **{variable: "?" * 9999})


def test_the_daemons_other_commands(daemon):
    def succeed(*arguments, **variables):
        command = [BINARY, *arguments]
        return subprocess.check_output(command, env=environment(**variables), timeout=PATIENCE_S)

    listen = "{}:{}".format(*daemon.address)
    assert b"is ready" in succeed("probe", SACCADE_LISTEN=listen)
    succeed("probe", "--live", "--timeout-s", "60", "--listen", listen)
    assert b"pets: ok" in succeed("check", RELEASE / "pets.pt", "--kernels", "off")
    usage = succeed("doctor", "--help").decode()
    assert "--shape" in usage and "--json" in usage


@pytest.mark.parametrize("command", INTERFACE["commands"])
def test_pythons_commands_keep_their_options(command, capsys):
    ran = run(capsys, *command.split(), "--help")
    assert ran.status == 0
    assert set(INTERFACE["commands"][command]) <= set(re.findall(r"-[\w-]+", ran.out))


def test_pythons_names_keep_their_arguments():
    assert all(hasattr(saccade, name) for name in INTERFACE["names"])
    for name, arguments in INTERFACE["calls"].items():
        owner, _, method = name.partition(".")
        called = getattr(getattr(saccade, owner), method) if method else getattr(saccade, owner)
        signature = inspect.signature(called)
        in_order = [argument for argument in arguments if not argument.startswith("*")]
        assert list(signature.parameters)[: len(in_order)] == in_order, name
        assert {argument.lstrip("*") for argument in arguments} <= signature.parameters.keys()
        signature.bind(*in_order, **{a[1:]: None for a in arguments if a.startswith("*")})


def test_the_clients_calls_and_results(daemon, monkeypatch):
    monkeypatch.setenv("SACCADE_URL", daemon.url)
    monkeypatch.setenv("SACCADE_TOKEN", TOKEN)
    expected = json.loads((RELEASE / "pets.reply.json").read_text())
    with saccade.Client(model="pets", timeout_s=PATIENCE_S, retry_s=1) as client:
        picture = Image.open(io.BytesIO(FILE)).convert("RGB")
        items = [PHOTO, str(PHOTO), FILE, io.BytesIO(FILE), picture, np.asarray(picture), b"text"]
        *results, error = client.infer_many(
            items, return_errors=True, concurrency=2, max_bytes=9999
        )
        for result in [*results, client.infer({"input": picture}, outputs=["scores", "labels"])]:
            assert result["scores"] == pytest.approx(expected["outputs"]["scores"], abs=1e-5)
            assert list(result.outputs["labels"]) == expected["outputs"]["labels"]
            assert (result.model, result.version, result.digest) == (
                "pets",
                "1",
                expected["digest"],
            )
            assert (result.image.width, result.image.height, result.image.orientation) == (
                32,
                24,
                1,
            )
            assert result.timing["model"] >= 0 and result.batch_size and result.request_id
        assert isinstance(error, saccade.ServerError) and error.request_id
        assert (error.status, error.code) == (415, "unsupported_format")
        assert client.draw(PHOTO, top_k=1).startswith(b"\x89PNG")
        assert {model["name"] for model in client.models()} == HEADS.keys()


def test_export_and_a_private_daemon(tmp_path, monkeypatch):
    module, example = nn.Conv2d(3, 2, 1), torch.rand(1, 3, 4, 6)
    options = {"manifest": {"outputs": ["map"]}, "device": "cpu", "fixed_size": True}
    exported = saccade.export(module, tmp_path / "map.pt", example, tolerance=1e-3, **options)
    assert exported.manifest["format"] == 1 and exported.difference < 1e-3 and not exported.notes
    monkeypatch.setenv("SACCADE_BINARY", str(BINARY))
    settings = {"threads": 1, "max_memory": "1G", "kernels": "off", "device": "cpu"}
    with saccade.serve(exported.path, start_timeout_s=PATIENCE_S, **settings) as client:
        found = client.infer(example[0])["map"]
        assert client.pid > 0 and "map" in client.log()
    np.testing.assert_allclose(found, module(example)[0].detach(), atol=1e-5)
