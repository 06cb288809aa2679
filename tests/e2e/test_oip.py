"""Inference over the Open Inference Protocol. tests/clients has the real clients."""

import base64
import contextlib
import gzip
import json
import re
import socket
import struct
import zlib

import numpy as np
import pytest
import torch
from torch import nn

from checks import assert_close, assert_error, assert_same_arrays, save
from support import oip
from support.daemon import Daemon, wait_until
from support.gate import Gate, catch_up, verify, wait_for_codecs
from support.oip import JSON_LENGTH, files, in_binary, in_json, outputs_of, post
from support.pictures import encode, scene
from support.triton import tensor, write_model
from support.wire import Wire, head

BINARY = {"binary_data_output": True}
LABELS = ["ant", "b:ee", 'c"at', "dög", "eel", "fox", "gnu"]
ROWS = np.arange(6, dtype=np.float32).reshape(2, 3)


class AddSub(nn.Module):
    def forward(self, a, b):
        return {"sum": a + b, "difference": a - b}


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Conv2d(3, 2, 3)

    def forward(self, right, left):
        return self.layer(left).mean((2, 3)) - 2 * self.layer(right).mean((2, 3))


class Large(nn.Module):
    def forward(self, x):
        return x.repeat(1, 1 << 20), x + 1


class Hungry(nn.Module):
    """Holds two blocks of 4 MiB times its input, and touches neither."""

    def forward(self, x):
        first, second = torch.empty(int(x.max()) << 20), torch.empty(int(x.min()) << 20)
        return x + torch.cat([first[:0], second[:0]]).sum()


@pytest.fixture(scope="module")
def pair():
    torch.manual_seed(1)
    return Pair().eval()


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, identities, pair):
    folder = tmp_path_factory.mktemp("oip")
    save(nn.Identity(), folder / "float64.pt", {"inputs": [{"dtype": "float64", "shape": [-1]}]})
    for datatype in "FP16", "BF16":
        for name, given in (datatype, datatype), (f"to{datatype}", "FP32"):
            config = "max_batch_size: 2 " + tensor("input", "input", [-1], data_type=given)
            config += tensor("output", "output0", [-1], data_type=datatype)
            write_model(folder / name, nn.Identity(), config)
    save(nn.Identity(), folder / "ranks.pt", {"head": {"type": "classes", "labels": LABELS}})
    save(AddSub(), folder / "add sub.pt")
    save(pair, folder / "pair.pt")
    save(Large(), folder / "large.pt", {"max_batch": 1})
    save(Hungry(), folder / "hungry.pt", {"max_batch": 1})
    limits = ["--max-body", "24M", "--max-memory", "256M", "--max-queue", 40]
    with Daemon(folder, *identities.values(), *limits, "--workers", 1) as daemon:
        yield daemon


def send(daemon, body, headers=None, model="bare"):
    return daemon.request("POST", f"/v2/models/{model}/infer", body, headers)


def one_input(shape="[1, 2]", datatype="FP32", data="[1, 2]"):
    entry = f'{{"data": {data}, "name": "input", "shape": {shape}, "datatype": "{datatype}"}}'
    return f'{{"inputs": [{entry}]}}'.encode()


@pytest.mark.parametrize("dtype", [name for name in oip.DATATYPES if "int" in name] + ["bool"])
def test_an_integer_keeps_every_digit(daemon, dtype):
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    values = np.array([[low, low + 1, 0], [1, high - 1, high]], dtype)
    for wrap in in_json, in_binary:
        for parameters in {}, BINARY:
            reply = post(daemon, "bare", wrap("input", values), parameters=parameters)
            assert_same_arrays(outputs_of(reply), {"output0": values})
    for beyond in int(low) - 1, int(high) + 1:
        body = one_input(datatype=oip.DATATYPES[dtype], data=f"[0, {beyond}]")
        assert_error(send(daemon, body), 400, "bad_array", "element 1", str(beyond), dtype)


@pytest.mark.parametrize(("model", "dtype"), [("bare", "float32"), ("float64", "float64")])
def test_a_float_in_json_is_read_as_python_reads_it(daemon, model, dtype):
    random = np.random.default_rng(0)
    singles = random.integers(0, 0x7F000000, 4000, np.uint32).view(np.float32)
    ties = (singles.astype(float) + np.nextafter(singles, np.float32(np.inf))) / 2
    numbers = [*singles, *ties, *np.nextafter(ties, 0), *-np.nextafter(ties, np.inf)]
    texts = [form % number for number in numbers for form in ("%.17g", "%.9e", "%.30g")]
    texts += ["-0", "0e999999999", "1e-999999999", "0." + "0" * 400 + "1e401", "3.4028235e38"]
    body = one_input(f"[1, {len(texts)}]", oip.DATATYPES[dtype], f"[{','.join(texts)}]")
    found = outputs_of(send(daemon, body, model=model))["output0"]
    assert found.tobytes() == np.array([list(map(float, texts))]).astype(dtype).tobytes()


def test_spellings_that_clients_use(daemon):
    odd = send(daemon, one_input("[2, 2]", data="[[NaN, null],\n [ Infinity , -Infinity ]]"))
    assert odd.json()["outputs"][0]["data"] == [None] * 4
    values = np.array([[np.nan, np.inf, -np.inf]], np.float32)
    reply = post(daemon, "bare", in_json("input", values), parameters=BINARY)
    assert_same_arrays(outputs_of(reply), {"output0": values})
    whole = send(daemon, one_input("[1, 4]", "INT64", "[1e+05, 12.000, -0, 9007199254740993.0]"))
    assert outputs_of(whole)["output0"].tolist() == [[100000, 12, 0, 9007199254740993]]
    assert outputs_of(send(daemon, one_input("[2, 0]", data="[]")))["output0"].shape == (2, 0)
    unset = {"id": None, "parameters": None, "outputs": None, "model_name": {"any": ["thing"]}}
    assert "id" not in post(daemon, "bare", in_json("input", ROWS), **unset).json()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_halves_travel_as_halves(daemon, dtype):
    values = torch.arange(-(1 << 15), 1 << 15).to(torch.int16).view(getattr(torch, dtype))
    tail = values[~values.isnan()].view(torch.int16).numpy().tobytes()
    datatype = "FP16" if dtype == "float16" else "BF16"
    entry = {"name": "input", "shape": [2, len(tail) // 4], "datatype": datatype}
    entry["parameters"] = {"binary_data_size": len(tail)}
    reply = post(daemon, datatype, (entry, tail), parameters=BINARY)
    length = int(reply.headers[JSON_LENGTH])
    assert json.loads(reply.body[:length])["outputs"] == [entry | {"name": "output0"}]
    assert reply.body[length:] == tail


@pytest.mark.parametrize(("datatype", "dtype"), [("FP16", torch.float16), ("BF16", torch.bfloat16)])
def test_an_output_is_narrowed_as_pytorch_does(daemon, datatype, dtype):
    halves = torch.arange(1 << 15).to(torch.int16).view(dtype).double()
    halves = halves[halves.isfinite()]
    above = torch.cat([halves[1:], 2 * halves[-1:] - halves[-2:-1]])
    ties = ((halves + above) / 2).float()
    edges = torch.tensor([1e-45, torch.finfo().max, torch.inf, torch.nan])
    values = torch.cat([ties, ties.nextafter(0 * ties), ties.nextafter(2 * ties), edges])
    values = torch.stack([values, -values])
    reply = post(daemon, f"to{datatype}", in_binary("input", values.numpy()), parameters=BINARY)
    tail = bytearray(reply.body[int(reply.headers[JSON_LENGTH]) :])
    found = torch.frombuffer(tail, dtype=dtype).view(values.shape)
    assert found[:, -1].isnan().all()
    assert found[:, :-1].view(torch.int16).equal(values[:, :-1].to(dtype).view(torch.int16))


def test_a_batch_longer_than_the_queue_with_mixed_inputs_and_chosen_outputs(daemon):
    a, b = np.random.default_rng(0).standard_normal((2, 150, 3), np.float32)
    outputs = [{"name": "difference", "parameters": {"binary_data": False}}, {"name": "sum"}]
    body, headers = oip.encode(
        in_binary("b", b), in_json("a", a), outputs=outputs, parameters=BINARY, id='"é\n'
    )
    reply = daemon.request("POST", "/v2/models/add%20sub/versions/1/infer?any=thing", body, headers)
    assert_same_arrays(outputs_of(reply), {"difference": a - b, "sum": a + b})
    fields = json.loads(reply.body[: int(reply.headers[JSON_LENGTH])])
    assert ["data" in output for output in fields.pop("outputs")] == [True, False]
    digest = {"digest": daemon.model("add sub")["digest"]}
    assert fields == {
        "model_name": "add sub",
        "model_version": "1",
        "id": '"é\n',
        "parameters": digest,
    }
    assert reply.headers["Content-Type"] == "application/octet-stream" and reply.timing()["batch"]


def test_images_as_bytes_give_what_infer_gives(builtin):
    images = [encode(scene(96, 72).rotate(turn), "JPEG") for turn in (0, 180)]
    singles = [builtin.infer(image, max_keypoints=5) for image in images]
    expected = {name: np.stack([single[name] for single in singles]) for name in singles[0]}
    name = builtin.model()["inputs"][0]["name"]
    texts = [base64.b64encode(images[0]).decode(), base64.encodebytes(images[1]).decode()]
    as_text = {"name": name, "shape": [2], "datatype": "BYTES", "data": texts}, b""
    for given in files(name, *images), as_text:
        found = outputs_of(post(builtin, "superpoint-slim", given, parameters={"max_keypoints": 5}))
        for output in expected:
            assert_close(found[output], expected[output])
    raw = builtin.request(
        "POST", "/v2/models/superpoint-slim/infer?max_keypoints=5", images[0], {JSON_LENGTH: 0}
    )
    assert_close(outputs_of(raw)["descriptors"], expected["descriptors"][:1])

    ragged = files(name, images[0], encode(scene(32, 32), "PNG"))
    assert_error(
        post(builtin, "superpoint-slim", ragged), 400, "wrong_size", "item 1", "one item in each"
    )
    broken = files(name, images[0], images[1][:300])
    assert_error(post(builtin, "superpoint-slim", broken), 400, "bad_image", "item 1")
    no_batch_axis = in_binary(name, np.zeros((1, 32, 32), np.float32))
    assert_error(
        post(builtin, "superpoint-slim", no_batch_axis), 400, "wrong_size", "3 axes", "takes 4"
    )


def test_a_file_beside_a_tensor(daemon, pair):
    image, left = scene(12, 9).convert("RGB"), torch.rand(1, 3, 7, 5)
    right = torch.from_numpy(np.array(image)).permute(2, 0, 1)[None] / 255
    reply = post(
        daemon, "pair", in_json("left", left.numpy()), files("right", encode(image, "PNG"))
    )
    assert_close(outputs_of(reply)["output0"], pair(right, left))
    five = np.ones((1, 5, 4, 4), np.float32)
    refusal = post(daemon, "pair", in_json("left", five), in_json("right", five))
    assert_error(refusal, 400, "model_rejected_input", "each item's shape")


def test_a_raw_body_that_begins_like_gzip_is_a_tensor(daemon):
    for count in 4, (17 << 20) // 8:  # In chunks, the second is gathered off the loop.
        body = b"\x1f\x8b\x08".ljust(8 * count, b"\0")
        for sent in body, iter([body]):
            found = outputs_of(send(daemon, sent, {JSON_LENGTH: 0}, "float64"))["output0"]
            assert found.shape == (1, count) and found.tobytes() == body
    assert_error(send(daemon, b"12345", {JSON_LENGTH: 0}, "float64"), 400, "bad_array", "5 bytes")
    assert_error(send(daemon, b"1234", {JSON_LENGTH: 0}), 400, "bad_array", "shape of input")
    assert_error(send(daemon, b"1234", {JSON_LENGTH: 0}, "pair"), 400, "bad_array", "has 2")


@pytest.mark.parametrize("binary", [False, True])
def test_classification(daemon, binary):
    def classify(model, output, values, count):
        wish = {"name": output, "parameters": {"classification": count, "binary_data": binary}}
        return outputs_of(post(daemon, model, in_binary("input", values), outputs=[wish]))[
            output
        ].tolist()

    values = np.array([[[0.5, np.nan], [-1, 0.5]], [[1, 2], [3, 4]]], np.float32)
    assert classify("bare", "output0", values, 3) == [
        ["0.500000:0", "0.500000:3", "-1.000000:2"],
        ["4.000000:3", "3.000000:2", "2.000000:1"],
    ]
    assert classify("bare", "output0", np.array([[7, 9]]), 5) == [["9:1", "7:0"]]

    logits = torch.tensor([3.0, 6, 5, 4, 0, 1, 2])
    best = zip(*logits.softmax(0).topk(6), strict=True)
    expected = [f"{score:.6f}:{index}:{LABELS[index]}" for score, index in best]
    assert classify("ranks", "scores", logits[None].numpy(), 6) == [expected]
    reply = post(
        daemon,
        "ranks",
        in_json("input", logits[None].numpy()),
        parameters={"top_k": 3, "binary_data_output": binary},
    )
    assert outputs_of(reply)["labels"].tolist() == [LABELS[1:4]]


@pytest.mark.parametrize(("coding", "library"), [("gzip", gzip), ("deflate", zlib)])
def test_compression(daemon, coding, library):
    values = np.arange(300_000, dtype=np.int32).reshape(2, -1) // 100
    body, headers = oip.encode(in_binary("input", values), parameters=BINARY)
    headers |= {"Content-Encoding": coding, "Accept-Encoding": coding}
    packed = library.compress(body)
    reply = send(daemon, iter([packed[:100], packed[100:]]), headers)
    assert reply.headers["Content-Encoding"] == coding and len(reply.body) < values.nbytes / 10
    reply.body = library.decompress(reply.body)
    assert_same_arrays(outputs_of(reply), {"output0": values})

    assert_error(send(daemon, packed[:-9], headers), 400, "bad_stream", "cut short")
    assert_error(send(daemon, body, headers), 400, "bad_stream", "damaged")
    assert_error(send(daemon, library.compress(bytes(25 << 20), 1), headers), 413, "body_too_large")


def test_only_a_coding_that_the_client_singles_out_is_used(daemon):
    for accepted, used in {
        "gzip, deflate, br": None,
        "br": None,
        "gzip;q=0": None,
        "identity, gzip": None,
        "gzip;q=0.5, DEFLATE": "deflate",
        "gzip, deflate, identity;q=0": "gzip",
    }.items():
        reply = send(daemon, one_input(), {"Accept-Encoding": accepted})
        assert (reply.status, reply.headers["Content-Encoding"]) == (200, used), accepted
    assert_error(send(daemon, one_input(), {"Content-Encoding": "br"}), 415, "unsupported_format")


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        (b"", "empty_body", "empty"),
        (b"[]", "bad_request", "must be a JSON object"),
        (b"{}", "bad_request", 'no "inputs"'),
        (b'{"inputs": []}', "bad_array", "lacks the input 'input'"),
        (b'{"inputs": [], "inputs": []}', "bad_request", "twice"),
        (b'{"inputs": [{"name": "input"}]}', "bad_request", 'no "shape"'),
        (b'{"id": 5}', "bad_request", '"id" must be a string'),
        (b'{"other": ' + b"[" * 100_000, "bad_request", "nested too deeply"),
        (one_input()[:-1], "bad_request", "not valid JSON"),
        (one_input() + b"x", "bad_request", "nothing may follow"),
        (one_input().replace(b'"input"', b'"inptu"'), "bad_array", "did you mean"),
        (one_input(data="null"), "bad_array", 'either "data" or'),
        (one_input(datatype="FP33"), "bad_array", "FP33"),
        *[
            (one_input(shape), "bad_array", '"shape" must be')
            for shape in [
                "[1, -2]",
                "[1, 2.5]",
                "[1, 1e0]",
                '[1, "2"]',
                f"[1, {2**63}]",
                "2",
                str([1] * 9),
            ]
        ],
        *[
            (one_input(shape), "bad_array", "too few")
            for shape in [
                "[1, 3]",
                f"[1, {2**32}, {2**32}]",
                f"[1, {2**62}, 4, 2]",
                f"[1, {10**10}]",
            ]
        ],
        (one_input(f"[1, 0, {2**62}]", data="[]"), "bad_array", "is empty"),
        (one_input("[1, 1]"), "bad_array", "too many"),
        (one_input("[0, 2]", data="[]"), "wrong_size", "number of items"),
        (one_input("[5000, 0]", data="[]"), "wrong_size", "4096"),
        (one_input("[]", data="[1]"), "wrong_size", "number of items"),
        (one_input("[2]"), "wrong_size", "send [1, 2] for one item"),
        (one_input(data="[" * 100_000 + "1, 2" + "]" * 100_000), "bad_array", "nested over"),
        (one_input(data="[1, 2,]"), "bad_array", "missing"),
        (one_input(data="[1 2]"), "bad_array", "comma"),
        *[
            (one_input(data=f"[1, {text}]"), "bad_array", f"'{text}'")
            for text in ['"2"', "1e39", "02", "2.", "+2", "true", "0x2", "{}"]
        ],
        (one_input(datatype="INT32", data="[1, 2.5]"), "bad_array", "'2.5'"),
        (one_input(datatype="INT64", data="[1, NaN]"), "bad_array", "'NaN'"),
        (one_input("[1]", "BYTES", '["not base64!"]'), "bad_array", "base64"),
        (one_input("[2]", "BYTES", '["AAAA"]'), "bad_array", "fewer elements"),
        (one_input("[1, 2]", "BYTES", '["AAAA", "AAAA"]'), "wrong_size", "[N, 1]"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_json(daemon, body, code, words):
    assert_error(send(daemon, body), 400, code, words)


def test_bad_binary_data_and_parameters(daemon):
    body, headers = oip.encode(in_binary("input", ROWS))
    assert_error(send(daemon, body[:-1], headers), 400, "bad_array", "only 23 bytes")
    assert_error(send(daemon, body + b"x", headers), 400, "bad_array", "1 bytes after")
    assert_error(send(daemon, body), 400, "bad_array", JSON_LENGTH)
    for length in -1, "x", len(body) + 1:
        assert_error(send(daemon, body, {JSON_LENGTH: length}), 400, "bad_request", JSON_LENGTH)
    entry, tail = in_binary("input", ROWS)
    assert_error(
        post(daemon, "bare", (entry | {"shape": [2, 4]}, tail)), 400, "bad_array", "too few"
    )
    assert_error(
        post(daemon, "bare", (entry | {"datatype": "BYTES", "shape": [2]}, tail)),
        400,
        "bad_array",
        "fewer",
    )
    uneven = post(daemon, "add%20sub", in_json("a", ROWS), in_json("b", ROWS[:1]))
    assert_error(uneven, 400, "wrong_size", "must agree")

    shared = {"name": "output0", "parameters": {"shared_memory_region": "r"}}
    for members, words in [
        ({"outputs": [{"name": "output1"}]}, "outputs are output0"),
        ({"outputs": [{"name": "output0"}] * 2}, "twice"),
        ({"outputs": [shared]}, "shared memory"),
        ({"parameters": {"sequence_id": 7}}, "sequence_id"),
        ({"parameters": {"max_sdie": 7}}, "max_side"),
        ({"parameters": {"format": "npz"}}, "/infer"),
        ({"parameters": {"priority": -1}}, "priority"),
        ({"parameters": {"orient": ["stored"]}}, "orient"),
        ({"parameters": {"latest": "door"}}, "one in each request"),
    ]:
        assert_error(post(daemon, "bare", (entry, tail), **members), 400, "bad_parameter", words)
    harmless = {
        "sequence_id": 0,
        "sequence_start": False,
        "triton_x": 1,
        "timeout": 0,
        "priority": 0,
    }
    assert post(daemon, "bare", (entry, tail), parameters=harmless).status == 200
    custom = {"trace": {"ids": [1, {}]}, "top_k": 3, "format": "jpeg", "n" * 5000: "v" * 5000}
    custom |= {"prompt": "v" * 5000} | dict.fromkeys(map(str, range(200)), 0.5)
    marked = entry | {"parameters": entry["parameters"] | custom}
    wish = {"name": "output0", "parameters": custom}
    reply = post(daemon, "bare", (marked, tail), parameters=custom, outputs=[wish])
    assert reply.json() == post(daemon, "bare", (entry, tail)).json() and reply.status == 200
    largest = dict.fromkeys(["timeout", "priority"], 2**64 - 1)
    assert post(daemon, "bare", (entry, tail), parameters=largest).status == 200

    for unknown in post(daemon, "none", (entry, tail)), daemon.request("GET", "/v2/models/none"):
        assert_error(unknown, 404, "unknown_model", "none")
        assert unknown.json()["error"].startswith("Request for unknown model")
    assert_error(post(daemon, "bare/versions/2", (entry, tail)), 404, "unknown_model")
    assert_error(post(daemon, "%zz", (entry, tail)), 400, "bad_parameter", "escape")
    assert_error(
        daemon.request("GET", "/v2/systemsharedmemory/status"),
        501,
        "not_supported",
        "shared memory",
    )


def test_results_that_could_never_fit_together_are_a_413(daemon):
    given = in_json("x", np.ones((33, 1), np.float32))
    assert_error(post(daemon, "large", given, parameters=BINARY), 413, "item_too_large", "fewer")
    small = post(daemon, "large", given, outputs=[{"name": "output1"}])
    assert_same_arrays(outputs_of(small), {"output1": np.full((33, 1), 2, np.float32)})


@pytest.mark.cpu_only
def test_an_item_that_could_never_fit_is_a_413_in_a_batch_too(daemon):
    def is_final():  # While the daemon has work of its own, it cannot tell.
        replies.append(post(daemon, "hungry", in_json("x", np.int32([[1], [1], [40], [1]]))))
        return replies[-1].status != 503

    replies = []
    wait_until(is_final, "the batch to be refused for good")
    assert_error(replies[-1], 413, "item_too_large", "item 2")


def test_a_deadline_passes_while_the_body_is_read(daemon):
    body = gzip.compress(one_input("[1, 3000000]", data="[" + "1," * 2_000_000 + "1]"), 1)

    def is_late():
        path = "/v2/models/bare/infer?timeout_ms=5"
        reply = daemon.request("POST", path, body, {"Content-Encoding": "gzip"})
        assert reply.json()["code"] in ("deadline_exceeded", "bad_array")
        return reply.status == 504

    wait_until(is_late, "the deadline to come before the end of the data")


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gated")
    gate = Gate(folder)
    model = save(gate.model(), folder / "gated.pt")
    with Daemon(model, *Gate.FLAGS, "--max-queue", 6, "--max-memory", "64M") as daemon:
        verify(daemon, "gated")
        yield daemon, gate


def begin(wire, given, **parameters):
    body, headers = oip.encode(given, parameters=parameters)
    wire.send(b"POST /v2/models/gated/infer HTTP/1.1\r\nHost: localhost\r\n")
    wire.send(f"{JSON_LENGTH}: {headers[JSON_LENGTH]}\r\n".encode())
    wire.send(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))


@pytest.mark.cpu_only
def test_results_that_wait_for_their_batch_count_as_waiting_memory(gated):
    """The limit is 16 MiB: an upload has 7.5, the batch 3.5, and its results 3.2 or more."""
    daemon, gate = gated
    values = np.zeros((128, 7 << 10), np.int32)
    values[-1] = 1
    with Wire(daemon) as upload, Wire(daemon) as batch, Wire(daemon) as late:
        upload.send(head(15 << 19, "") + b"\xff\xd8\xff".ljust(4096))
        catch_up(daemon)
        gate.close()
        try:
            begin(batch, in_binary("x", values), **BINARY)
            gate.wait_for_arrival()
            late.send(head(3 << 20, "", "Expect: 100-continue\r\n"))
            assert_error(late.reply(), 503, "out_of_memory", "waiting")
        finally:
            gate.open()
        assert_same_arrays(outputs_of(batch.reply()), {"output0": values})


@pytest.mark.cpu_only
def test_priorities_deadlines_a_full_queue_and_clients_that_leave(gated):
    def ask(*numbers, **parameters):
        wire = stack.enter_context(Wire(daemon))
        begin(wire, in_json("x", np.array(numbers, np.int32)[:, None]), **parameters)
        catch_up(daemon)
        return wire

    daemon, gate = gated
    with contextlib.ExitStack() as stack:
        with gate.holding(daemon, "model=gated"):
            assert_error(ask(1, 2, timeout=20_000).reply(), 504, "deadline_exceeded", "(20)")
            wait_for_codecs(daemon)
            waiting = [ask(3), ask(4, priority=2), ask(5, priority=1)]
            leaving = ask(6, 7, 8, 9)
            assert_error(ask(10).reply(), 503, "queue_full")
            leaving.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            leaving.__exit__()
            wait_until(
                lambda: re.search("/v2/.*cancelled", daemon.log()), "the client to be missed"
            )
            wait_for_codecs(daemon)
        assert [outputs_of(wire.reply())["output0"].item() for wire in waiting] == [3, 4, 5]
        assert gate.ran() == [5, 4, 3]

        # These leave while their JSON is being read, or waits to be.
        for _ in range(5):
            ask(*[0] * 4000, latest="x" * 200).__exit__()
