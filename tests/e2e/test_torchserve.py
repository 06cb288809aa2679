"""TorchServe's routes, as its own manual calls them."""

import base64
import gzip
import json
import subprocess
import textwrap
from urllib.parse import quote, urlencode

import numpy as np
import pytest
import torch
from torch import nn

from checks import as_input, assert_close, save
from support import process
from support.daemon import PATIENCE_S, Daemon, npy
from support.pictures import encode, scene

TOKEN = "a-long-enough-secret"
AUTHORIZED = {"Authorization": f"Bearer {TOKEN}"}
LABELS = ["red", 'gr"een', "blüe"]
IMAGE = scene(32, 24).convert("RGB")
FILE = encode(IMAGE, "PNG")


class Means(nn.Module):
    def forward(self, x):
        return x.mean((2, 3))


class Scaled(nn.Module):
    def forward(self, x, brightness: float = 1.0):
        return x.mean((2, 3)) * brightness


class Two(nn.Module):
    def forward(self, x):
        return {"low": x.amin((1, 2, 3)), "high": x.amax((2, 3))}


class Detector(nn.Module):
    def forward(self, x):
        return torch.tensor([10.0, 8.0, 4.0, 6.0, 1.0, 0.0, 0.75, 0.0]).repeat(x.size(0), 1, 1)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("torchserve")
    rgb = {"input": {"color": "rgb"}}
    save(Means(), folder / "means.pt", rgb)
    save(Scaled(), folder / "scaled.pt", rgb)
    save(nn.Identity(), folder / "same.pt")
    save(Two(), folder / "two.pt", rgb)
    save(Means(), folder / "named.pt", rgb | {"head": {"type": "classes", "labels": LABELS}})
    save(Means(), folder / "numbered.pt", rgb | {"head": {"type": "classes"}})
    head = {"type": "boxes", "layout": "yolov5", "labels": LABELS}
    save(Detector(), folder / "detector.pt", rgb | {"head": head})
    (folder / "tokens").write_text(TOKEN)
    with Daemon(folder, "--token-file", folder / "tokens", "--workers", 1) as daemon:
        yield daemon


def predict(daemon, path, body=FILE, **headers):
    return daemon.request("POST", path, body, AUTHORIZED | headers)


def curl(daemon, path, *arguments):
    command = ["curl", "-sS", "-H", f"Authorization: Bearer {TOKEN}", daemon.url + path, *arguments]
    return json.loads(
        subprocess.run(command, capture_output=True, check=True, timeout=PATIENCE_S).stdout
    )


def assert_refusal(found, status, kind, words):
    assert (found.pop("code"), found.pop("type")) == (status, kind)
    assert words in found.pop("message") and not found


def test_every_way_to_send_a_file(daemon, tmp_path):
    photo = tmp_path / "photo.png"
    photo.write_bytes(FILE)
    text = base64.b64encode(FILE).decode()
    assert "+" in text
    path = "/predictions/means"
    ways = [["-T", photo], ["--data-binary", f"@{photo}"], ["-F", f"data=@{photo}"]]
    ways += [["-F", f"body=<{photo}"], ["-F", f"data={text}"], ["-d", f"data={text}"]]
    answers = [curl(daemon, path, *way) for way in ways]
    bodies = [
        base64.encodebytes(FILE),
        urlencode({"orient": "exif", "data": FILE}),
        urlencode({"body": text}),
    ]
    answers += [predict(daemon, path, body).json() for body in bodies]
    answers.append(
        predict(daemon, path, gzip.compress(FILE), **{"Content-Encoding": "gzip"}).json()
    )
    others = [f"{path}/1.0", f"{path}/1", "/models/means/invoke", "/invocations?model_name=means"]
    answers += [predict(daemon, other).json() for other in others]
    for answer in answers:
        assert_close(np.array(answer, np.float32), Means()(as_input(IMAGE))[0])

    assert len(curl(daemon, "/predictions/named", "-F", "top_k=1", "-F", f"data=@{photo}")) == 1
    twice = curl(daemon, path, "-F", f"data=@{photo}", "-F", f"data=@{photo}")
    assert_refusal(twice, 400, "BadRequestException", "more than one file")
    assert_refusal(curl(daemon, path, "-F", "max_side=9"), 400, "BadRequestException", "no file")


def base64_of(file):
    return base64.b64encode(file).decode()


def test_one_file_in_json_or_a_data_url_gets_the_reply_to_the_bare_file(daemon, tmp_path):
    path = "/predictions/means"
    text = base64_of(FILE)
    url = f"data:image/png;base64,{text}"
    assert "+" in text and "/" in text
    texts = [text, url, base64.urlsafe_b64encode(FILE).decode().rstrip("="), f" {text} \n"]
    texts += ["\r\n    ".join(textwrap.wrap(text, 64)), f"DATA:;name=a.png;BASE64,{quote(text)}"]
    texts.append(f"data:image/png,{quote(FILE)}")
    instances = [text, {"b64": text}, {"data": {"b64": text}}, {"body": text, "target": 0}]
    instances += [{"data": [text]}, {"image_bytes": {"b64": text}, "key": "1"}, {"image": url}]
    documents = [*instances, *({"data": other} for other in texts), [{"data": text}]]
    documents += [{"instances": [instance], "signature_name": "x"} for instance in instances]
    documents.append({"id": None, "tags": ["a&data=", 1], "user": {"top_k": []}, "data": text})
    bodies = [json.dumps(document) for document in documents] + texts
    bodies += [urlencode({"data": url}), f"data={url}", urlencode({"image": url, "user": "me"})]
    bodies.append(json.dumps({"data": text}).replace("/", "\\/"))
    bodies.append(b"\xef\xbb\xbf\n" + json.dumps({"data": text}, indent=2).encode())
    expected = predict(daemon, path).json()
    for body in bodies:
        assert predict(daemon, path, body).json() == expected, body[:60]
    (tmp_path / "in.json").write_text(json.dumps({"instances": [{"data": text}]}))
    for way in ["--form-string", f"data={url}"], ["-F", f"data=@{tmp_path / 'in.json'}"]:
        assert curl(daemon, path, *way) == expected


def test_several_instances_get_their_predictions_in_order(daemon):
    images = [scene(9 + index % 5, 20 + index).convert("RGB") for index in range(70)]
    instances = [{"data": {"b64": base64_of(encode(image, "PNG"))}} for image in images]
    found = predict(daemon, "/predictions/means", json.dumps({"instances": instances})).json()
    expected = torch.cat([Means()(as_input(image)) for image in images])
    assert_close(np.array(found.pop("predictions"), np.float32), expected)
    assert not found
    one = predict(daemon, "/v1/models/means:predict", json.dumps({"instances": instances[:1]}))
    assert_close(np.array(one.json()["predictions"], np.float32), expected[:1])
    for path in "/v1/models/:predict", "/v1/models/means", "/v1/models/means:explain":
        assert predict(daemon, path).json()["code"] == "not_found"
    for members in {"top_k": 1}, {"parameters": {"top_k": 1, "mine": [1]}}:
        body = json.dumps({"instances": instances[:2]} | members)
        found = predict(daemon, "/predictions/named", body).json()["predictions"]
        assert list(map(list, found)) == [[LABELS[row.argmax()]] for row in expected[:2]]


def test_json_that_is_not_one_file_for_each_instance_is_refused(daemon):
    text = base64_of(FILE)
    for document, words in [
        ({"instances": []}, "no file"),
        ({"picture": text}, "no file"),
        ({"instances": [text, {"target": 0}]}, "instance 1 holds 0 files"),
        ({"instances": [[text, text]]}, "instance 0 holds 2 files"),
        ({"data": text, "body": text}, "under 2 keys"),
        ({"instances": [{"data": [[0.5, 0.25]]}]}, "/v2/models/NAME/infer"),
        ({"data": "photos/cat.jpg"}, "not valid base64"),
        ({"data": text.replace("+", " ")}, "not valid base64"),
        ({"data": ""}, "not valid base64"),
        ({"instances": [text, base64_of(FILE[:200])]}, "in item 1 of the batch"),
        ({"instances": [text, text], "latest": "door"}, "one in each request"),
        (["AAAA"] * 4097, "over 4096 files"),
        ({"data": text} | dict.fromkeys(map(str, range(1025)), 1), "over 1024 fields"),
        (json.dumps({"data": text})[:-1], "not valid JSON"),
        ("[" * 5000, "nested too deeply"),
    ]:
        body = document if isinstance(document, str) else json.dumps(document)
        found = predict(daemon, "/predictions/means", body).json()
        assert_refusal(found, 400, "BadRequestException", words)


def test_names_that_are_not_ours_are_skipped_but_not_a_misspelling(daemon):
    path = "/predictions/named"
    expected = predict(daemon, f"{path}?top_k=2").json()
    others = "tag=a&tag=b&_=17&top_p=1&format=json&dtype=any&model=x&timeout_s=1&debug"
    assert len(expected) == 2 and predict(daemon, f"{path}?{others}&top_k=2").json() == expected
    form = urlencode({"user": "me", "top_k": 2, "data": FILE})
    assert predict(daemon, path, form).json() == expected
    for query, words in [("topK=2", '"top_k"'), ("treshold=1", '"threshold"')]:
        assert_refusal(predict(daemon, f"{path}?{query}").json(), 400, "BadRequestException", words)
    body = json.dumps({"data": base64_of(FILE), "brightness": 2})
    found = predict(daemon, "/predictions/scaled", body).json()
    assert_close(np.array(found, np.float32), Scaled()(as_input(IMAGE), 2)[0])
    for name in "brightnes", "arg.gain":
        assert "brightness" in predict(daemon, f"/predictions/scaled?{name}=2").json()["message"]
    assert "twice" in predict(daemon, f"{path}?top_k=1&top_k=2").json()["message"]


def test_answers_have_the_forms_of_the_stock_handlers(daemon):
    scores, indices = Means()(as_input(IMAGE))[0].softmax(0).sort(descending=True)
    for model, names in ("named", LABELS), ("numbered", "012"):
        reply = predict(daemon, f"/predictions/{model}")
        assert list(reply.json()) == [names[index] for index in indices]
        assert list(reply.json().values()) == pytest.approx(scores.tolist(), abs=1e-5)
        assert json.loads(reply.headers["Saccade-Result"])["model"] == model
    boxes = predict(daemon, "/predictions/detector").json()
    assert boxes == [{LABELS[1]: [8, 5, 12, 11], "score": 0.75}]
    assert predict(daemon, "/predictions/detector?threshold=0.9").json() == []
    assert predict(daemon, "/predictions/named?outputs=indices").json() == {
        "indices": indices.tolist()
    }
    found = predict(daemon, "/predictions/two").json()
    for name, expected in Two()(as_input(IMAGE)).items():
        assert_close(np.array(found[name], np.float32), expected[0])


@pytest.mark.unsanitized
@pytest.mark.cpu_only
def test_a_long_reply_of_no_numbers_is_not_written_on_the_loop(daemon):
    pid, rows = daemon.process.pid, 10_000_000
    whole, loop = process.cpu_ticks(pid), process.cpu_ticks(f"{pid}/task/{pid}")
    reply = predict(daemon, "/predictions/same", npy(np.zeros((rows, 0), np.float32)))
    assert reply.body == b"[" + b"[]," * (rows - 1) + b"[]]\n"
    assert process.cpu_ticks(f"{pid}/task/{pid}") - loop <= (process.cpu_ticks(pid) - whole) / 2 + 2


def test_ping_is_open_and_errors_have_its_form(daemon):
    ping = daemon.request("GET", "/ping")
    assert (ping.status, ping.json()) == (200, {"status": "Healthy"})
    path = "/predictions/means"
    cut = b"--b\r\nContent-Disposition: form-data; name=data\r\n\r\n" + FILE
    for reply, status, kind, words in [
        (daemon.request("POST", path, FILE), 401, "InvalidKeyException", "token"),
        (daemon.request("GET", path, None, AUTHORIZED), 405, "MethodNotAllowedException", "POST"),
        (predict(daemon, "/predictions/none"), 404, "ModelNotFoundException", "none"),
        (predict(daemon, f"{path}/2.0"), 404, "ModelNotFoundException", "version"),
        (predict(daemon, path, FILE[:200]), 400, "BadRequestException", "PNG"),
        (predict(daemon, path, b""), 400, "BadRequestException", "no file"),
        (predict(daemon, path, cut), 400, "BadRequestException", "cut short"),
        (predict(daemon, path, b"data=%f"), 400, "BadRequestException", "escape"),
        (predict(daemon, path, b"A" * 20 + b"!"), 415, "BadRequestException", "base64"),
        (predict(daemon, f"{path}?format=npz"), 400, "BadRequestException", "/infer"),
        (predict(daemon, f"{path}?max_sdie=9"), 400, "BadRequestException", "max_side"),
    ]:
        assert reply.status == status and reply.headers["X-Request-Id"]
        assert_refusal(reply.json(), status, kind, words)
