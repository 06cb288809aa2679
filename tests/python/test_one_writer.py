"""Two commands on one output, from nodes whose file system gives them no common lock."""

import errno
import fcntl
import os
import signal
import threading

import pytest

from saccade import lease
from saccade.errors import SaccadeError
from saccade.output_lock import lock_output
from support.daemon import Daemon, wait_until
from support.features import contents, finish, listing, paused_at, run, write_photos

NAMES = [f"{n}.jpg" for n in range(5)]
NO_LOCKS = "import fcntl; fcntl.flock = lambda *_: None"
OTHER_NODE = f"""{NO_LOCKS}
import socket; socket.gethostname = lambda: 'node07'
from saccade import lease; lease._pid_space = lambda: 'another'; lease.HEARTBEAT_S = 0.05"""


@pytest.fixture(scope="module")
def daemon():
    with Daemon("--threads", 1, "--max-batch", 1, "--kernels", "off") as daemon:
        yield daemon


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out" / "features.h5"


@pytest.fixture
def command(daemon, tmp_path, out):
    photos = write_photos(tmp_path / "photos", NAMES)
    return "extract", photos, "--url", daemon.url, "-o", out, "--concurrency", 1


@pytest.fixture(autouse=True)
def no_locks(monkeypatch, request):
    def flock(*_):
        if number := getattr(request, "param", 0):
            raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", flock)


def assert_whole(out):
    assert sorted(contents(out)) == NAMES and listing(out.parent) == [out.name]


@pytest.mark.parametrize("no_locks", [0, errno.ENOSYS, errno.ENOLCK], indirect=True)
def test_a_writer_on_another_node_is_refused_and_the_first_loses_nothing(capsys, command, out):
    with paused_at("3.jpg", *command, prelude=OTHER_NODE) as first:
        for second in command, ("merge", "any.h5", "-o", out):
            run(capsys, *second).assert_refused(
                "another command is writing", f"process {first.pid} on node07"
            )
        assert finish(first).status == 0
    assert_whole(out)


def test_on_one_machine_a_suspended_writer_keeps_the_output_and_a_killed_one_does_not(
    capsys, command, out
):
    with paused_at("3.jpg", *command, prelude=NO_LOCKS) as first:
        first.send_signal(signal.SIGSTOP)
        run(capsys, *command).assert_refused("another command is writing")
        first.kill()
        os.waitid(os.P_PID, first.pid, os.WEXITED | os.WNOWAIT)  # It stays a zombie.
        ran = run(capsys, *command)
    assert (ran.status, ran.err) == (0, "") and "2 from this run" in ran.out
    assert_whole(out)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_silent_writer_on_another_node_is_taken_over(number, capsys, command, out, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRY_S", 0.3)
    with paused_at("3.jpg", *command, prelude=OTHER_NODE) as first:
        first.send_signal(number)
        os.waitid(os.P_PID, first.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
        ran = run(capsys, *command)
        assert ran.status == 0 and "2 from this run" in ran.out
        before = out.read_bytes()
        if number == signal.SIGSTOP:
            first.send_signal(signal.SIGCONT)
            finish(first).assert_refused("another command took over")
    assert out.read_bytes() == before
    assert_whole(out)


def test_of_many_that_find_a_dead_writer_at_once_only_one_takes_over(out, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRY_S", 0.2)
    folder = out.with_name(".features.h5.writer")
    folder.mkdir(parents=True)
    (folder / "node07+another+12+34+abcd").touch()
    outcomes, leave = [], threading.Event()

    def contend():
        try:
            with lock_output(out) as lock:
                outcomes.append(lock)
                leave.wait()
        except SaccadeError as error:
            outcomes.append(str(error))

    threads = [threading.Thread(target=contend) for _ in range(8)]
    try:
        for thread in threads:
            thread.start()
        wait_until(lambda: len(outcomes) == 8, "every outcome")
        [winner] = [found for found in outcomes if "another command is" not in str(found)]
        winner.confirm()
    finally:
        leave.set()
        for thread in threads:
            thread.join()
    assert listing(out.parent) == []


def test_two_training_runs_do_not_share_a_folder(capsys, tmp_path):
    photos = write_photos(tmp_path / "photos", NAMES, (640, 480))
    work = tmp_path / "work"
    with lock_output(work / "checkpoint.pth"):
        ran = run(capsys, "train", "--photos", photos, "--work", work, "-o", tmp_path / "m.pt")
    ran.assert_refused("another command is writing", "its own --work")
