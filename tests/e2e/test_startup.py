"""Starting: the message, the listeners, the digest, and each reason for refusing."""

import json
import re
import shutil
import socket
import subprocess
import zipfile

import pytest
import torch
from torch import nn

from checks import assert_error, assert_refuses_to_start, processor_tiers, run_daemon, save
from support.daemon import BUILTIN_FILE, REPOSITORY, Daemon, wait_until
from support.lease import Lease


@pytest.mark.cpu_only
@pytest.mark.starting
def test_the_message_says_what_is_served_and_how():
    tier = processor_tiers()[-1]
    with Daemon("--threads", 3, "--kernels", tier, "--max-batch", 1) as daemon:
        log = daemon.log()
        for part in ("superpoint-slim", "not the published", "3 threads", f"{tier} kernels on 13"):
            assert part in log
        assert f"curl --data-binary @photo.jpg {daemon.url}/infer" in log
        assert re.fullmatch(r"http://127\.0\.0\.1:[1-9]\d*\n", daemon.ready_file.read_text())


@pytest.mark.answers
@pytest.mark.starting
def test_the_line_to_try_carries_a_token_where_one_is_needed(identities, jpeg, tmp_path):
    token = "0123456789abcdef" * 2
    (tmp_path / "tokens").write_text(token)
    (tmp_path / "photo.jpg").write_bytes(jpeg)
    with Daemon(identities["gray"], "--token-file", tmp_path / "tokens") as daemon:
        assert "need a bearer token" in daemon.log() and token not in daemon.log()
        line = f"TOKEN={token}; " + re.search(r"curl .*", daemon.log())[0]
        printed = subprocess.run(line, shell=True, cwd=tmp_path, capture_output=True).stdout
        assert json.loads(printed)["model"] == "gray"


@pytest.mark.starting
def test_help_version_and_usage():
    result = run_daemon("--version")
    assert result.returncode == 0, result.stderr
    lines = r"saccade \d+\.\d+\.\d+\nlibtorch 2\.\d+\.\d+ from .+\nCUDA .+\nkernels portable.+\n"
    assert re.fullmatch(lines, result.stdout)
    assert run_daemon().returncode == 2
    assert "no command 'srve'" in run_daemon("srve").stderr


@pytest.mark.starting
def test_the_manual_lists_every_flag_and_error_code():
    flags = re.findall(r"^  (--[a-z0-9-]+)", run_daemon("serve", "--help").stdout, re.MULTILINE)
    manual = (REPOSITORY / "docs" / "settings.md").read_text()
    assert len(flags) > 10 and flags == re.findall(r"^\| `(--[a-z0-9-]+)", manual, re.MULTILINE)
    codes = re.findall(r'"(\w+)", ([45]\d\d)', (REPOSITORY / "proto/core/status.h").read_text())
    never_sent = {"cancelled", "bad_setting"}
    manual = (REPOSITORY / "docs" / "api.md").read_text()
    listed = re.findall(r"^\| (\d+) \| `(\w+)`", manual, re.MULTILINE)
    assert {(status, code) for code, status in codes if code not in never_sent} == set(listed)


def test_live_answers_while_loading_and_ready_does_not(identities, tmp_path):
    lease = Lease(tmp_path / "slow.pt")  # Loading waits until the test writes the model.
    path = tmp_path / "socket"

    def status_of(route):
        command = [
            "curl",
            "-s",
            "-o/dev/null",
            "-w%{http_code}",
            "--unix-socket",
            path,
            f"http://x{route}",
        ]
        return subprocess.run(command, capture_output=True, text=True).stdout

    with Daemon(tmp_path / "slow.pt", "--listen", f"unix:{path}", wait=False) as daemon:
        wait_until(lambda: status_of("/health/live") == "200", "liveness")
        assert status_of("/health/ready") == "503" and not daemon.ready_file.exists()
        assert status_of("/v2/health/live") == "200"
        for route in ("health/ready", "models/slow", "models/slow/ready", "models/stats"):
            assert status_of(f"/v2/{route}") == "503"
        lease.give(identities["bare"].read_bytes())
        daemon.wait_until_ready()
        assert status_of("/health/ready") == "200"
        assert daemon.request("GET", "/health/ready").status == 200


@pytest.mark.starting
def test_a_unix_socket_replaces_a_stale_one_and_is_removed(identities, jpeg, tmp_path):
    path = tmp_path / "it's here"
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(path))
    (tmp_path / "photo.jpg").write_bytes(jpeg)
    with Daemon(identities["gray"], identities["rgb"], listen=f"unix:{path}") as daemon:
        assert daemon.url == f"unix:{path}"
        assert_refuses_to_start("--listen", f"unix:{path}", saying="already in use")
        line = re.search(r"curl .*", daemon.log())[0]
        printed = subprocess.run(line, shell=True, cwd=tmp_path, capture_output=True).stdout
        assert json.loads(printed)["model"] == "gray"
    assert not path.exists()


@pytest.mark.starting
def test_a_file_in_a_sockets_place_is_kept(tmp_path):
    (tmp_path / "notes").write_text("mine")
    assert_refuses_to_start("--listen", f"unix:{tmp_path / 'notes'}", saying="in use")
    assert (tmp_path / "notes").read_text() == "mine"


@pytest.mark.starting
def test_a_taken_port(echo):
    address = "{}:{}".format(*echo.address)
    assert_refuses_to_start("--listen", address, saying=f"{address}: it is already in use")


@pytest.mark.parametrize("address", ["0.0.0.0:0", "[::]:0"])
@pytest.mark.starting
def test_other_addresses_than_loopback_need_public(address):
    assert_refuses_to_start("--listen", address, saying="--public")


@pytest.mark.starting
def test_public_and_names_for_loopback(identities):
    for listen, flags in (("0.0.0.0:0", ["--public"]), ("localhost:0", [])):
        with Daemon(identities["bare"], *flags, listen=listen) as daemon:
            assert daemon.address[0] == "127.0.0.1"
            assert daemon.request("GET", "/health/ready").status == 200


@pytest.mark.parametrize(
    ("arguments", "saying"),
    [
        (["--listen", "8000"], "HOST:PORT"),
        (["--listen", "127.0.0.1:65536"], "HOST:PORT"),
        (["--listen", "unix:" + "x" * 200], "107 bytes"),
        (["--device", "cuda:4096"], "cannot use --device cuda:4096: "),
        (["--device", "cuda:"], "auto, cpu, cuda or cuda:N"),
        (["--device", "tpu"], "auto, cpu, cuda or cuda:N"),
        (["--precision", "int8"], "float16 or bfloat16"),
        (["--max-bacth", "2"], 'did you mean "--max-batch"'),
        (["--max-batch", "0"], "--max-batch must be"),
        (["--max-memory", "1M"], "--max-memory"),
        (["--ready-file", "/no/such/folder/ready"], "--ready-file"),
        (["a/m.pt", "b/m.pt"], "both be named m"),
        (["no\nsuch.pt"], r"no\x0asuch.pt: No such file"),
        ([REPOSITORY / "docs"], "the folder holds no NAME.pt"),
        (["--op-library", "no-such.so"], "no-such.so: cannot open"),
    ],
    ids=lambda value: str(value[0])[-16:] if isinstance(value, list) else "",
)
@pytest.mark.answers
def test_bad_arguments(arguments, saying):
    assert_refuses_to_start(*arguments, saying=saying)


@pytest.mark.answers
def test_a_broken_model_file(tmp_path):
    (tmp_path / "m.pt").write_bytes(BUILTIN_FILE.read_bytes()[:100_000])
    assert_refuses_to_start(tmp_path / "m.pt", saying="m.pt: it is cut short")


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.answers
def test_a_flipped_bit_in_the_weights_is_noticed(builtin, tmp_path, compression):
    path = tmp_path / "m.pt"
    with zipfile.ZipFile(BUILTIN_FILE) as source, zipfile.ZipFile(path, "w", compression) as copy:
        for name in source.namelist():
            copy.writestr(name, source.read(name))
    with Daemon(path, "--kernels", "off", "--max-batch", 1) as whole:
        assert whole.model()["digest"] == builtin.model()["digest"]
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    assert_refuses_to_start(path, saying="damaged")


@pytest.mark.answers
def test_the_digest_follows_weights_and_manifest_and_nothing_else(tmp_path):
    module = torch.jit.script(nn.Conv2d(1, 1, 1))
    for name in ("first", "saved_again", "manifest", "reformatted", "utf16"):
        save(module, tmp_path / f"{name}.pt")
    (tmp_path / "manifest.json").write_text('{"format":1,"input":{"max_side":9}}')
    (tmp_path / "reformatted.json").write_bytes(
        b'\xef\xbb\xbf{\r\n "format": 1, "input": {"max_side": 9}\r\n}\r\n'
    )
    (tmp_path / "utf16.json").write_text('{"format":1,"input":{"max_side":9}}', "utf-16")
    module.bias.data += 1e-3
    save(module, tmp_path / "retrained.pt")
    with Daemon(*tmp_path.glob("*.pt")) as daemon:
        digests = {path.stem: daemon.model(path.stem)["digest"] for path in tmp_path.glob("*.pt")}
    assert digests.pop("saved_again") == digests["first"]
    assert digests.pop("reformatted") == digests.pop("utf16") == digests["manifest"]
    assert len(set(digests.values())) == 3


@pytest.mark.answers
@pytest.mark.starting
def test_a_models_name_stays_text(builtin, jpeg, tmp_path):
    name = 'a "b"\r\nX: é'
    with Daemon(shutil.copy(BUILTIN_FILE, tmp_path / f"{name}.pt"), "--max-batch", 1) as daemon:
        reply = daemon.post(jpeg, model=name, format="npz")
        assert json.loads(reply.headers["Saccade-Result"])["model"] == name
        assert reply.headers["X"] is None and "\nX:" not in daemon.log()
        assert daemon.model()["digest"] == builtin.model()["digest"]
        assert_error(daemon.post(jpeg, model="a"), 404, "unknown_model")
