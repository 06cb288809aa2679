"""Files that are too large or are no files, wherever the daemon reads one."""

import io
import os
import re
import shutil
import socket
import subprocess
import zipfile
from contextlib import chdir
from pathlib import Path

import pytest

from changing_models import QUICK, ChangingDaemon, answering, put
from checks import assert_refuses_to_start
from support.daemon import PATIENCE_S, Daemon, environment

pytestmark = pytest.mark.cpu_only

CONFIG = """backend: "pytorch"
input { name: "x" data_type: TYPE_FP32 dims: [1, 8, 8] }
output { name: "output0" data_type: TYPE_FP32 dims: [1, 8, 8] label_filename: "labels.txt" }"""


def make_socket(path):
    with chdir(path.parent), socket.socket(socket.AF_UNIX) as made:
        made.bind(path.name)


def link_to_pipe(path):
    os.mkfifo(path.with_name(f".{path.name}"))
    path.symlink_to(f".{path.name}")


ODD = {
    "pipe": (os.mkfifo, "it is a named pipe"),
    "link": (link_to_pipe, "it is a named pipe"),
    "socket": (make_socket, "it is a socket"),
    "device": (lambda path: path.symlink_to("/dev/zero"), "it is a device"),
    "loop": (lambda path: path.symlink_to(path.name), "levels of symbolic links"),
}


def sparse(path, start, size):
    path.write_bytes(start)
    os.truncate(path, size)


def zipped_again(**members):
    """A good model, with every member deflated, and with these added."""
    file = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(answering(2))) as old,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new,
    ):
        for name in old.namelist():
            if name.partition("/")[2] not in members:
                new.writestr(name, old.read(name))
        for added, data in members.items():
            new.writestr(f"{name.partition('/')[0]}/{added}", data)
    return file.getvalue()


def bytes_read(daemon):
    return int(re.search(r"rchar: (\d+)", Path(f"/proc/{daemon.process.pid}/io").read_text())[1])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return put(tmp_path_factory.mktemp("odd") / "net.pt", 1).parent


@pytest.fixture(scope="module")
def daemon(folder):
    with ChangingDaemon(folder, "--max-memory", "32M") as running:
        yield running


@pytest.mark.parametrize("kind", ODD)
def test_what_is_no_file_fails_its_own_model_only(daemon, folder, kind):
    make, words = ODD[kind]
    make(folder / f"{kind}-model.pt")
    make(put(folder / f"{kind}-manifest.pt", 1).with_suffix(".json"))
    for part in ("config", "labels"):
        put(folder / f"{kind}-{part}/1/model.pt", 1)
    make(folder / f"{kind}-config/config.pbtxt")
    (folder / f"{kind}-labels/config.pbtxt").write_text(CONFIG)
    make(folder / f"{kind}-labels/labels.txt")
    put(folder / "net.pt", len(words))
    daemon.reload()
    failures = daemon.failures()
    for part in ("model", "manifest", "config"):
        assert words in failures[f"{kind}-{part}"]
    assert ("lies outside" if kind == "device" else words) in failures[f"{kind}-labels"]
    assert daemon.ask("net") == len(words)


def test_a_pipe_or_a_folder_is_no_rival_of_a_model(daemon, folder):
    put(folder / "rival.torchscript", 3)
    os.mkfifo(folder / "rival.pt2")
    (folder / "rival.pt").mkdir()
    daemon.reload()
    assert daemon.ask("rival") == 3 and "rival.pt is left out; it is a folder" in daemon.log()


@pytest.mark.parametrize(
    ("name", "start", "size", "words"),
    [
        ("net.pt", b"", 2 << 30, "not a model in a format"),
        ("net.pt", b"\x80\x02", 2 << 30, "only weights, as a pickle"),
        ("net.pt", b"PK\3\4", 2 << 30, "more memory than --max-memory"),
        ("net.pt", b"PK\3\4", 17 << 30, "limit of 16 GiB"),
        ("net.json", b"{", 2 << 30, "limit of 16 MiB"),
    ],
)
def test_a_large_file_is_refused_unread_and_the_old_model_serves_on(
    daemon, folder, name, start, size, words
):
    put(folder / "net.pt", 1)
    daemon.reload()
    before = bytes_read(daemon)
    sparse(folder / name, start, size)
    try:
        daemon.reload()
    finally:
        (folder / name).unlink()
    assert words in daemon.failures()["net"] and daemon.ask("net") == 1
    assert bytes_read(daemon) - before < 8 << 20


@pytest.mark.parametrize(
    ("member", "mebibytes", "words"),
    [
        ("data/9", 128, "would inflate to over 100 times"),
        ("data/9", 40, "more memory than --max-memory"),
        ("code/large.py", 33, "its code is larger than the limit of 32 MiB"),
        ("extra/saccade.json", 17, "its manifest is larger than the limit of 16 MiB"),
    ],
)
def test_a_small_archive_may_not_inflate_hugely(daemon, folder, member, mebibytes, words):
    put(folder / "zipped.pt", zipped_again(**{member: bytes(mebibytes << 20)}))
    daemon.reload()
    assert words in daemon.failures()["zipped"]


def test_an_unchanged_model_needs_no_memory_to_be_checked(daemon, folder):
    """Its file is many of the pieces that are hashed at a time."""
    put(folder / "zipped.pt", zipped_again(**{"extra/padding": os.urandom(3 << 20)}))
    daemon.reload()
    assert daemon.ask("zipped") == 2
    loads = daemon.log().count("zipped: loaded")
    daemon.reload()
    assert daemon.log().count("zipped: loaded") == loads and "zipped" not in daemon.failures()


@pytest.mark.parametrize(("outputs", "lines"), [(1, (1 << 20) + 1), (2, (1 << 19) + 1)])
def test_labels_have_a_limit_on_their_lines(daemon, folder, outputs, lines):
    second = CONFIG.splitlines()[-1].replace("output0", "output1")
    put(folder / "many/1/model.pt", 1)
    (folder / "many/config.pbtxt").write_text(CONFIG + second * (outputs - 1))
    (folder / "many/labels.txt").write_text("\n" * lines)
    daemon.reload()
    shutil.rmtree(folder / "many")
    assert "more than 1048576 lines" in daemon.failures()["many"]


@pytest.mark.starting
def test_settings_have_a_limit_on_their_values(tmp_path):
    (path := tmp_path / "settings.json").write_text('{"listen": [' + "0," * (1 << 20) + "0]}")
    assert_refuses_to_start("--config", path, saying="limit of 1048576 values")


@pytest.mark.parametrize("flag", ["--config", "--token-file", "--op-library"])
@pytest.mark.starting
def test_no_setting_waits_for_a_named_pipe(tmp_path, flag):
    os.mkfifo(tmp_path / "pipe")
    assert_refuses_to_start(flag, tmp_path / "pipe", saying="it is a named pipe")


def run(*arguments, **options):
    options |= {"capture_output": True, "timeout": PATIENCE_S, "env": environment()}
    result = subprocess.run([Daemon.binary, *map(str, arguments)], **options)
    return result.returncode, (result.stdout + result.stderr).decode()


@pytest.mark.parametrize("command", ["check", "doctor", "probe"])
@pytest.mark.starting
def test_nor_does_any_other_command(tmp_path, command):
    os.mkfifo(pipe := tmp_path / "pipe.pt")
    where = ("--listen", "127.0.0.1:0", "--ready-file") if command == "probe" else ()
    status, text = run(command, *where, pipe)
    assert status == 1 and "it is a named pipe" in text


@pytest.mark.starting
def test_a_model_may_come_through_standard_input_within_the_limit():
    flags = ("/dev/stdin", *QUICK, "--max-memory", "32M")
    assert run("check", *flags, input=answering(1))[0] == 0
    status, text = run("check", *flags, input=b"PK\3\4" + bytes(40 << 20))
    assert status == 1 and "more memory than --max-memory" in text
