"""How the page's files are served, and what /models tells it. tests/browser tries the page."""

import re

import pytest
import torch

from checks import assert_error, save
from support.daemon import REPOSITORY, Daemon, send
from support.heads import Constant

pytestmark = pytest.mark.pixels

FOLDER = REPOSITORY / "server" / "page"
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
MEDIA_TYPES |= {".svg": "image/svg+xml", ".jpg": "image/jpeg", "": "text/plain"}


def test_every_file_is_served_as_it_is_under_a_strict_policy(builtin):
    files = list(FOLDER.glob("[!.]*"))
    tags = set()
    for file in files:
        reply = builtin.request("GET", "/" if file.name == "index.html" else f"/page/{file.name}")
        assert (reply.status, reply.body) == (200, file.read_bytes()), file
        assert reply.headers.get_content_type() == MEDIA_TYPES[file.suffix]
        assert reply.headers["Cache-Control"] == "no-cache"
        policy = reply.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        policy = policy.replace("media-src blob:;", "")  # a clip that the visitor has dropped
        assert set(re.findall(r"'[^']*'|[*:]", policy)) == {"'none'", "'self'", "'script'"}
        tags.add(reply.headers["ETag"])
    assert len(tags) == len(files) > 10


def test_a_file_is_sent_again_unless_the_browser_has_these_bytes(builtin):
    connection = builtin.connect()
    head = send(connection, "HEAD", "/")
    tag, size = head.headers["ETag"], (FOLDER / "index.html").stat().st_size
    assert (head.body, head.headers["Content-Length"]) == (b"", str(size))
    for held in (tag, f'"old", W/{tag}', "*"):
        reply = send(connection, "GET", "/", headers={"If-None-Match": held})
        assert (reply.status, reply.headers["ETag"]) == (304, tag)
        assert (reply.headers["Content-Length"], reply.headers["Connection"]) == (
            None,
            "keep-alive",
        )
    for held in ('"0123456789abcdef"', ""):
        assert len(send(connection, "GET", "/", headers={"If-None-Match": held}).body) == size
    connection.close()


def test_nothing_else_is_under_the_page(builtin):
    for name in ("none.js", "index.html", "", "..", "..%2Fmain.c", "main.js/x", "x" * 2000):
        assert_error(builtin.request("GET", f"/page/{name}"), 404, "not_found")
    assert_error(builtin.request("GET", "/page/%zz"), 400, "bad_parameter")
    assert_error(builtin.request("POST", "/", b""), 405, "method_not_allowed")


def test_under_a_strange_name_only_the_files_are_served(builtin):
    own = {"Host": "strange.example", "Origin": "http://strange.example"}
    assert builtin.request("GET", "/page/main.js", headers=own).status == 200
    assert_error(builtin.request("GET", "/models", headers=own), 403, "host_not_allowed")
    foreign = own | {"Origin": "http://other.example"}
    assert_error(builtin.request("GET", "/page/main.js", None, foreign), 403, "origin_not_allowed")


def test_models_lists_the_parameters_with_the_manifests_defaults(tmp_path):
    head = {"type": "boxes", "layout": "yolov8", "iou": 0.3, "per_class": False}
    fit = {"color": "rgb", "resize": "stretch", "width": 8, "height": 6}
    manifests = {
        "boxes": {"head": head, "input": fit},
        "classes": {"head": {"type": "classes", "top_k": "all"}},
        "raw": None,
    }
    outputs = {"classes": torch.ones(3)}
    for name, manifest in manifests.items():
        save(Constant(outputs.get(name, torch.ones(5, 2))), tmp_path / f"{name}.pt", manifest)
    with Daemon(tmp_path, "--max-batch", 1, "--threads", 1) as daemon:
        boxes, classes, raw = map(daemon.model, manifests)
    fraction = {"type": "number", "minimum": 0, "maximum": 1}
    assert boxes["parameters"] == [
        {"name": "threshold", **fraction, "word": "auto", "default": "auto"},
        {"name": "iou", **fraction, "word": "auto", "default": 0.3},
        {"name": "per_class", "type": "boolean", "default": False},
        {"name": "top_k", "type": "integer", "minimum": 1, "maximum": 3000, "default": 300},
    ]
    count = {"type": "integer", "minimum": 1, "maximum": 2**31 - 1, "word": "all"}
    assert classes["parameters"] == [
        {"name": "top_k", **count, "default": "all"},
        {"name": "threshold", **fraction, "default": 0},
    ]
    assert raw["parameters"] == [] and "width" not in raw["input"]
    assert (boxes["input"]["width"], boxes["input"]["height"]) == (8, 6)
