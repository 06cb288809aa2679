"""The tarball's Slurm jobs on a one-node Slurm, for a user who has only that and a pip install."""

import contextlib
import os
import re
import shutil
import socket
import ssl
import stat
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import pytest
import torch
from PIL import Image

from saccade.features.records import Shard
from support.daemon import REPOSITORY, Daemon, npy, wait_until
from support.features import contents
from support.gate import Gate
from support.metrics import Metrics
from support.namespaces import run
from support.tree import mounted
from support.unpacked import add_user, installed, poll, replace_file, running
from support.wire import Wire

USER = 64002
NODE = "node1"
CONFIGURATION = f"""
ClusterName=test
SlurmctldHost={NODE}
SlurmUser=root
StateSaveLocation=/run/slurm/state
SlurmdSpoolDir=/run/slurm/spool
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
MailProg=/bin/true
MessageTimeout=60
KillWait=2
NodeName={NODE} CPUs=16 RealMemory=64000
PartitionName=all Nodes={NODE} Default=YES State=UP
"""
SMALL_JOB = ("--cpus-per-task=1", "--mem=4G", "--export=ALL,SACCADE_THREADS=auto")
METRICS = (
    'curl -sS --cacert "$SACCADE_CA_FILE" --oauth2-bearer "$SACCADE_TOKEN" "$SACCADE_URL/metrics"'
)

pytestmark = pytest.mark.usefixtures("inside")


@contextlib.contextmanager
def named(name):
    """This thread's own host name, for the block."""
    with open("/proc/thread-self/ns/uts") as before:
        os.unshare(os.CLONE_NEWUTS)
        try:
            socket.sethostname(name)
            yield
        finally:
            os.setns(before, os.CLONE_NEWUTS)


class User:
    def __init__(self, home):
        self.home = home
        (top,) = home.glob("saccade-*-linux-*")
        self.jobs = top / "share" / "saccade" / "slurm"
        self.variables = {
            "PATH": f"{top}/bin:{home}/venv/bin:/usr/bin:/bin",
            "HOME": str(home),
            "TMPDIR": str(home),
            "SACCADE_THREADS": "1",
            "SACCADE_MAX_BATCH": "1",
            "OPENBLAS_NUM_THREADS": "1",
        }

    def run(self, *command, **options):
        identity = {"user": USER, "group": USER, "extra_groups": ()}
        return run(*command, cwd=self.home, env=self.variables, **identity, **options)

    def submit(self, *arguments):
        return self.run("sbatch", "--parsable", *arguments).stdout.strip()

    def field(self, job, name):
        return re.search(rf"\b{name}=(\S+)", self.run("scontrol", "show", "job", job).stdout)[1]

    def ending(self, job):
        under_way = ("PENDING", "RUNNING", "COMPLETING")
        poll(lambda: self.field(job, "JobState") not in under_way, f"job {job} to end")
        return self.field(job, "JobState"), self.field(job, "ExitCode")

    def output(self, job):
        return (self.home / f"slurm-{job}.out").read_text()

    def start_again(self, job):
        """Slurm holds a requeued job for two minutes. Its new credential needs a later second."""
        poll(lambda: self.field(job, "JobState") == "PENDING", f"job {job} to be requeued")
        self.run("scontrol", "update", f"JobId={job}", "StartTime=now+2")

    def connected(self, job, command):
        script = f'eval "$({self.jobs}/address.sh {job})" && {command}'
        return self.run("sh", "-c", script, check=False)

    def address(self, job):
        result = self.connected(job, 'echo "$SACCADE_URL $SACCADE_TOKEN"')
        assert result.returncode == 0, result.stderr + self.output(job)
        return result.stdout.split()


def install_client(home):
    """By pip, in a venv that borrows NumPy and h5py from the tests' own Python."""
    shutil.copytree(REPOSITORY / "python", home / "source")
    borrowing = ("--system-site-packages", "--without-pip")
    run(home / "python/bin/python", "-m", "venv", *borrowing, home / "venv")
    offline = ("--no-index", "--no-build-isolation", "--no-compile", "--no-cache-dir")
    run(home / "venv/bin/python", "-m", "pip", "install", *offline, f"{home}/source[extract]")
    shutil.rmtree(home / "source")


@pytest.fixture(scope="module")
def user(network, tarball):
    with contextlib.ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="saccade-user-")))
        home.chmod(0o755)
        os.chown(home, USER, USER)
        run("tar", "-xf", tarball, "-C", home)
        (home / "python").mkdir()
        stack.enter_context(mounted("--bind", "-o", "ro", sys.base_prefix, home / "python"))
        install_client(home)

        stack.enter_context(installed())
        stack.enter_context(named(NODE))
        add_user("researcher", USER)
        replace_file("/etc/hosts", f"127.0.0.1 localhost\n{network.address} {NODE}\n")
        replace_file("/etc/slurm/slurm.conf", CONFIGURATION)
        for program in Path("/usr/sbin").glob("slurm*-wlm"):  # as update-alternatives would
            Path(str(program).removesuffix("-wlm")).unlink(missing_ok=True)
            Path(str(program).removesuffix("-wlm")).symlink_to(program)
        for folder in "munge", "slurm/state", "slurm/spool":
            Path("/run", folder).mkdir(parents=True)
        run("/usr/sbin/mungekey", "--keyfile=/run/munge/key")
        munge = ("--foreground", "--key-file=/run/munge/key", "--seed-file=/run/munge/seed")
        with network.entered():
            stack.enter_context(running("/usr/sbin/munged", *munge, log=home / "munged.log"))
            wait_until(Path("/run/munge/munged.pid").exists, "munged")
            for name in "slurmctld", "slurmd":
                stack.enter_context(running(f"/usr/sbin/{name}", "-D", log=home / f"{name}.log"))
            poll(lambda: run("sinfo", "-ho", "%t", check=False).stdout == "idle\n", "the node")
        try:
            yield User(home)
        finally:
            network.run("scancel", "--user=researcher")
            poll(lambda: not network.run("squeue", "-h").stdout, "the jobs to end")
            for output in home.glob("slurm-*.out"):
                print(output.name, output.read_text())


class OnlyPixels(torch.nn.Module):
    """The daemon also tries a model on values far above white, which must not stop at the gate."""

    def forward(self, x):
        return x * (x <= 1)


@pytest.fixture(scope="module")
def gate(user):
    """An embedding model, which waits at the gate on an image whose first pixel is white."""
    made = Gate(user.home)
    made.path.chmod(0o666)
    layers = (OnlyPixels(), made.model(), torch.nn.AdaptiveAvgPool2d(4), torch.nn.Flatten())
    torch.jit.script(torch.nn.Sequential(*layers).eval()).save(user.home / "model.pt")
    (user.home / "model.json").write_text('{"format": 1, "head": {"type": "embedding"}}')
    yield made
    made.open()


def test_a_serving_job_is_private_and_drains_before_its_time_limit(user, gate):
    serve = (user.jobs / "serve.sbatch", "model.pt")
    job, other = user.submit(*serve), user.submit(*SMALL_JOB, *serve)
    (url, token), (other_url, other_token) = user.address(job), user.address(other)
    assert urlsplit(url).hostname == NODE and url != other_url and token != other_token
    folder = user.home / f"saccade-{job}.0"
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert stat.S_IMODE((folder / "token").stat().st_mode) == 0o600
    assert url.startswith("https://") and stat.S_IMODE((folder / "key.pem").stat().st_mode) == 0o600
    assert token not in user.output(job)
    metrics = Metrics(user.connected(other, METRICS).stdout)
    assert metrics.total("saccade_threads_limit") == 1
    assert metrics.total("saccade_memory_limit_bytes") == 3 << 30
    listing = "python3 -c 'import saccade; print(saccade.Client().models()[0][\"name\"])'"
    assert user.connected(job, listing).stdout == "model\n"
    Image.new("RGB", (8, 8), "gray").save(user.home / "photo.jpg")
    recipe = (REPOSITORY / "deploy/slurm/README.md").read_text()
    documented = re.search(r"^\$ (.*curl .*)", recipe, re.M)[1]
    assert '"embedding"' in user.connected(job, documented).stdout

    daemon = SimpleNamespace(address=(NODE, urlsplit(url).port))
    body = npy(np.full((3, 8, 8), 0.5, np.float32))

    def head(token):
        lines = ("POST /infer?format=npz HTTP/1.1", f"Host: {NODE}", f"Content-Length: {len(body)}")
        return "\r\n".join((*lines, f"Authorization: Bearer {token}", "", "")).encode()

    tls = ssl.create_default_context(cafile=folder / "cert.pem")
    with Wire(daemon, tls) as wire:
        wire.send(head(other_token) + body)
        assert wire.reply().status == 401
    with Wire(daemon, tls) as wire:
        wire.send(head(token) + body[:-1])
        # It is now within two minutes of its limit, which Slurm notices within half a minute.
        run("scontrol", "update", f"JobId={job}", "TimeLimit=2")
        poll(lambda: not (folder / "ready").exists(), "the drain")
        wire.send(body[-1:])
        assert np.allclose(wire.reply().arrays()["embedding"], np.full(48, 48**-0.5))
    assert user.ending(job) == ("COMPLETED", "0:0")
    assert "has ended" in user.connected(job, "true").stderr

    user.run("scontrol", "requeue", other)
    user.start_again(other)
    assert user.address(other)[1] != other_token
    user.run("scancel", "--batch", "--signal=KILL", other)
    user.ending(other)
    assert (user.home / f"saccade-{other}.1" / "ready").exists()
    result = user.connected(other, "true")
    assert result.returncode == 1 and "has ended" in result.stderr


def write_images(folder):
    """Returns how many are in the first of two shards. The last of those stops at the gate."""
    names = [f"day {n // 10}/{n:02}.png" for n in range(30)]
    first = [name for name in names if Shard(0, 2).holds(name)]
    for seed, name in enumerate(names):
        pixels = np.random.default_rng(seed).integers(0, 255, (16, 24, 3), np.uint8)
        pixels[0, 0] = 255 * (name == first[-1])
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / name)
    return len(first)


def test_an_array_job_survives_requeueing_and_merges_to_a_plain_runs_file(user, gate):
    in_first = write_images(user.home / "my photos")
    extract = (user.jobs / "extract.sbatch", "my photos", "shards", 2, "--serve", "model.pt")
    options = ("--concurrency", 1, "--dtype", "float32")
    gate.close()
    array = user.submit("--array=0-1", *extract, *options)
    merge = (user.jobs / "merge.sbatch", "shards", "merged.h5")
    merging = user.submit(f"--dependency=afterany:{array}", *merge)
    task = f"{array}_0"

    gate.wait_for_arrival()
    gate.close()  # which forgets that arrival
    user.run("scontrol", "requeue", task)
    user.start_again(task)
    # This time it gets the signal that its header asks for before the time limit.
    gate.wait_for_arrival()
    warning = re.search(r"^#SBATCH --signal=B:(\w+)@", extract[0].read_text(), re.M)[1]
    user.run("scancel", "--batch", f"--signal={warning}", task)
    user.start_again(task)
    gate.open()

    assert user.ending(merging) == ("COMPLETED", "0:0"), user.output(merging)
    assert [user.field(f"{array}_{n}", "Restarts") for n in (0, 1)] == ["2", "0"]
    assert f"holds {in_first} images, 1 from this run" in user.output(task)
    with Daemon(user.home / "model.pt", *Gate.FLAGS) as daemon:
        plainly = ("extract", "my photos", "--url", daemon.url, "-o", "plain.h5", *options)
        user.run("python3", "-m", "saccade", *plainly)
    merged, plain = (contents(user.home / name) for name in ("merged.h5", "plain.h5"))
    assert len(plain) == 30
    np.testing.assert_equal(merged, plain)

    (user.home / "shards" / "features-1-of-2.h5").unlink()
    merging = user.submit(*merge[:2], "short.h5")
    assert user.ending(merging)[0] == "FAILED" and "shard 1/2" in user.output(merging)
