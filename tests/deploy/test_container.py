"""The Dockerfile: buildah builds it from a clone, and runc runs it.

TEST_IMAGE=cuda checks that target instead, which needs 3 GB of downloads and 15 GB of disk.
TEST_IMAGE_STORE=FOLDER keeps the layers there, so that the next run builds only what has changed.
"""

import io
import os
import re
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from support.container import Container
from support.daemon import BUILTIN_FILE, PATIENCE_S, Reply, npy, send, wait_until
from support.image import Store, clone
from support.keypoints import agreement, extract, gray_tensor
from support.lease import Lease
from support.metrics import Metrics
from support.namespaces import run
from support.pictures import encode, scene
from support.streams import all_members, tar

TARGET = os.environ.get("TEST_IMAGE", "cpu")
KEPT_STORE = os.environ.get("TEST_IMAGE_STORE")
MAX_BYTES = {"cpu": 800e6, "cuda": 4e9}[TARGET]
CPUS, MEMORY = 1, 1 << 30
PICTURE = scene(160, 120)
TOKEN = "a-token-that-is-long-enough"


@pytest.fixture(scope="module")
def store(debian):
    with tempfile.TemporaryDirectory(prefix="saccade-image-") as name:
        folder = Path(KEPT_STORE or name).resolve()
        made = Store(folder)
        try:
            made.add_base(debian)
            flags = ["--layers"] if KEPT_STORE else []
            flags += [] if TARGET == "cpu" else ["--target", TARGET]
            made.build(clone(Path(name, "clone")), TARGET, *flags)
            yield made
        finally:
            made.close()


@pytest.fixture(scope="module")
def image(store):
    return store.open(TARGET)


def test_its_size(image):
    print("layers, in MB:", [round(size / 1e6) for size in image.layer_bytes])
    assert sum(image.layer_bytes) < MAX_BYTES


def test_it_holds_no_python_compiler_curl_or_source(image):
    unwanted = r"python[\d.]*|libpython.*|.*\.py|cc1.*|gcc|g\+\+|cc|as|ld|nvcc|cmake|curl|main\.c"
    names = run("find", image.root, "!", "-type", "d", "-printf", "%P\n").stdout.splitlines()
    assert "usr/local/bin/saccade" in names
    # Debian's own libstdc++ comes with scripts for a debugger.
    names = [name for name in names if not re.match(r"usr/share/(gcc|gdb)/", name)]
    assert not [name for name in names if re.fullmatch(unwanted, Path(name).name)]


def test_buildah_runs_it_and_every_modules_libraries_are_there(store, image, inside):
    home = "/usr/local/lib/saccade"
    modules = [f"{home}/{path.name}" for path in (image.root / home[1:]).glob("libsaccade_*.so")]
    assert (f"{home}/libsaccade_torch_cuda.so" in modules) == (TARGET == "cuda")
    modules.remove(f"{home}/libsaccade_video.so")  # FFmpeg is under the GPL, and is not carried.
    assert "not found" not in store.run("ldd", *modules)
    assert "libtorch 2." in store.run("saccade", "--version")


class TestWithNoArguments:
    """There is no folder that it can write to, and no GPU. The last of these stops it."""

    @pytest.fixture(scope="class")
    @staticmethod
    def served(image, network):
        with Container(image, network, limits=(CPUS, MEMORY)) as container:
            container.wait_until_ready()
            (token,) = re.findall(r"  token    (\w+)", container.log())
            container.headers = {"Authorization": f"Bearer {token}"}
            yield container
            assert container.log().count(token) == 1

    def test_it_lets_in_only_those_with_the_token_that_it_printed(self, served):
        with closing(served.connect()) as connection:
            assert send(connection, "GET", "/models").status == 401
            assert send(connection, "GET", "/metrics").status == 401
            assert send(connection, "GET", "/models", headers=served.headers).status == 200

    def test_it_answers_as_pytorch_does(self, served):
        network = torch.jit.load(BUILTIN_FILE)
        with torch.no_grad():
            expected = extract(network(gray_tensor(PICTURE)), "half_pixel")
        found = served.request("POST", "/infer?format=npz", encode(PICTURE)).arrays()
        assert agreement(found, expected).holds()

    @pytest.mark.parametrize("kind", ["JPEG", "WEBP", "TIFF", "GIF", "AVIF"])
    def test_it_has_the_decoders(self, served, kind):
        reply = served.request("POST", "/infer?outputs=scores", encode(PICTURE, kind))
        assert reply.status == 200 and reply.json()["outputs"]["scores"], reply.body

    def test_it_is_the_first_process_and_not_root_and_cannot_write(self, served):
        status = served.exec("cat", "/proc/1/status").stdout
        assert "Name:\tsaccade\n" in status and "Uid:\t65532\t65532" in status
        assert "Read-only file system" in served.exec("touch", "/tmp/a", check=False).stderr

    def test_it_is_healthy(self, served):
        result = served.check_health()
        assert (result.returncode, result.stdout) == (0, "the daemon at 0.0.0.0:8000 is ready\n")

    def test_its_page_may_post_through_any_published_port_and_another_may_not(self, served):
        host = {"Host": "localhost:8123"}
        assert b"<title>" in served.request("GET", "/", headers=host).body
        for origin, status in ("http://localhost:8123", 200), ("https://other.example", 403):
            reply = served.request("POST", "/infer", encode(PICTURE), host | {"Origin": origin})
            assert reply.status == status

    def test_it_keeps_within_its_cgroup(self, served):
        metrics = Metrics.of(served)
        assert metrics.total("saccade_threads_limit") == CPUS
        assert metrics.total("saccade_memory_limit_bytes") == MEMORY * 3 // 4
        huge = encode(Image.new("L", (8000, 8000)), "JPEG")
        reply = served.request("POST", "/infer?max_side=8000", huge)
        assert (reply.status, reply.json()["code"]) == (413, "item_too_large")

    def test_a_stop_finishes_the_request_that_has_begun(self, served):
        body = encode(PICTURE)
        with closing(served.connect()) as connection:
            assert send(connection, "GET", "/health/live").status == 200
            connection.putrequest("POST", "/infer")
            connection.putheader("Content-Length", len(body))
            connection.putheader("Authorization", served.headers["Authorization"])
            connection.endheaders(body[:100])
            served.signal("TERM")
            wait_until(lambda: served.check_health().returncode == 1, "the drain")
            connection.send(body[100:])
            assert Reply.read(connection.getresponse()).json()["outputs"]["keypoints"]
        assert served.process.wait(PATIENCE_S) == 0


def test_it_is_open_only_by_choice(image, network):
    with Container(image, network, SACCADE_PUBLIC="true", SACCADE_LAZY="true") as served:
        served.wait_until_ready()
        assert served.request("GET", "/models").status == 200 and "token" not in served.log()


def folder(path, mode):
    path.mkdir()
    path.chmod(mode)
    return path


def test_a_mounted_token_file_that_was_replaced_revokes_its_tokens(image, network, tmp_path):
    """That is how Compose mounts a secret."""
    (tokens := tmp_path / "tokens").write_text(TOKEN)
    settings = {"SACCADE_TOKEN_FILE": "/etc/hostname", "SACCADE_LAZY": "true"}
    with Container(image, network, volumes={"/etc/hostname": tokens}, **settings) as served:
        served.wait_until_ready()
        served.headers = {"Authorization": f"Bearer {TOKEN}"}
        assert served.request("GET", "/models").status == 200
        (tmp_path / "new").write_text(TOKEN[::-1])
        (tmp_path / "new").rename(tokens)
        served.signal("HUP")
        served.wait_for_log("mount its folder")
        assert served.request("GET", "/models").status == 401


def test_any_user_serves_a_mounted_folder_with_a_token_and_spills_to_tmp(image, network, tmp_path):
    volumes = {name: folder(tmp_path / name[1:], 0o777) for name in ("/models", "/tmp", "/run")}
    torch.jit.save(torch.jit.script(torch.nn.ReLU()), volumes["/models"] / "relu.pt")
    (volumes["/run"] / "tokens").write_text(TOKEN)
    settings = {"SACCADE_TOKEN_FILE": "/run/tokens", "SACCADE_LISTEN": "0.0.0.0:9000"}
    with Container(image, network, user="1000620000:0", volumes=volumes, **settings) as served:
        served.address = (network.address, 9000)
        served.wait_until_ready()
        assert served.check_health().returncode == 0
        assert served.request("GET", "/models").status == 401

        # More than the sockets hold, from a client that reads nothing until it has sent it all.
        item, count = np.linspace(-1, 1, 1 << 18, dtype=np.float32), 96
        headers = {"Authorization": f"Bearer {TOKEN}"}
        with closing(served.connect()) as connection:
            connection.request("POST", "/infer?format=npz", tar([npy(item)] * count), headers)
            assert "-> /tmp/" in served.exec("ls", "-l", "/proc/1/fd").stdout
            members = all_members(connection.getresponse().read())
        results = [data for name, data in members.items() if name.endswith(".npz")]
        assert len(results) == count
        assert np.array_equal(np.load(io.BytesIO(results[-1]))["output0"], item.clip(0))


@pytest.mark.parametrize(("signal", "status"), [("TERM", 143), ("INT", 130)])
def test_a_signal_ends_it_before_the_server_has_begun(image, network, tmp_path, signal, status):
    """It is held in reading its settings."""
    volumes = {"/run": folder(tmp_path / "run", 0o755)}
    lease = Lease(volumes["/run"] / "config")
    with Container(image, network, volumes=volumes, SACCADE_CONFIG="/run/config") as container:
        lease.await_reader()
        container.signal(signal)
        assert container.process.wait(PATIENCE_S) == status
    lease.give()
