"""AOTInductor packages, made with PyTorch's own calls and served with no configuration."""

import hashlib
import inspect
import re
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from checks import SANITIZED, as_input, assert_close, assert_error, rewrite_archive, run_daemon
from support import process
from support.daemon import DEVICE, REPOSITORY, Daemon, npy, npz, wait_until
from support.pictures import scene
from support.simulation import SIMULATED_BINARY
from support.tree import locked

pytestmark = [
    pytest.mark.answers,
    pytest.mark.skipif(DEVICE == "sim", reason="the simulated GPU runs no compiled kernels"),
    pytest.mark.filterwarnings("ignore"),  # The compiler's own.
]


class Compares(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.conv = nn.Conv2d(3, 4, 3)

    def forward(self, left, others):
        change = self.conv(left - others["right"]).relu()
        return {"change": change, "parts": (change.mean([2, 3]), others["count"] + 1)}


EAGER = Compares()


def compile_package(path):
    batch, height = torch.export.Dim("batch", min=1, max=6), torch.export.Dim("h", min=4, max=64)
    axes = {0: batch, 2: height, 3: 8 * torch.export.Dim("w", min=2, max=8)}
    # The first is channels-last, as an example that comes from NumPy's pixels is.
    left = torch.rand(2, 12, 24, 3, device=DEVICE).permute(0, 3, 1, 2)
    others = {"right": left.contiguous(), "count": torch.ones(2, dtype=torch.int16, device=DEVICE)}
    program = torch.export.export(
        Compares().eval().to(DEVICE),
        (left, others),
        dynamic_shapes=(axes, {"right": axes, "count": {0: batch}}),
    )
    compile_program(program, path)


def compile_program(program, path):
    # Probing the processor's vector instructions would take longer than the compiling.
    options = {"cpp.simdlen": 1, "cpp.vec_isa_ok": False, "aot_inductor.precompile_headers": False}
    torch._inductor.aoti_compile_and_package(
        program, package_path=str(path), inductor_configs=options
    )


class Pads(nn.Module):
    """It writes each input into one buffer, and reads it back."""

    def __init__(self):
        super().__init__()
        self.register_buffer("canvas", torch.zeros(1, 3, 160, 160))
        self.register_buffer("rows", torch.arange(16, 144))

    def forward(self, x):
        self.canvas[:, :, self.rows] = x
        return self.canvas.sin().mean(3)


def compile_pads(path):
    compile_program(torch.export.export(Pads(), (torch.rand(1, 3, 128, 160),)), path)


class CallsLibtorch(nn.Module):
    """Its operator has no C wrapper, so the package names it in a file beside its library."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.linear = nn.Linear(4, 4)

    def forward(self, x):
        return torch.linalg.matrix_exp(self.linear(x))


def compile_with_weights_apart(path):
    apart = {
        "aot_inductor.package_constants_in_so": False,
        "aot_inductor.package_constants_on_disk_format": "binary_blob",
    }
    with torch._inductor.config.patch(apart):
        compile_program(torch.export.export(CallsLibtorch(), (torch.rand(1, 4, 4),)), path)


def compiled(module, compile_to):
    """Compiled once for all of the builds that the tests run on."""
    processor = re.search(r"(flags|Features).*", Path("/proc/cpuinfo").read_text())[0]
    sources = "".join(map(inspect.getsource, (module, compile_to, compile_program)))
    key = hashlib.sha256(f"{torch.__version__} {DEVICE} {processor} {sources}".encode()).hexdigest()
    path = REPOSITORY / "build" / "packages" / f"{key[:16]}.pt2"
    path.parent.mkdir(parents=True, exist_ok=True)
    with locked(path.with_suffix(".lock")):
        if not path.exists():
            compile_to(path.with_suffix(".partial.pt2"))
            path.with_suffix(".partial.pt2").rename(path)
    return path


@pytest.fixture(scope="module")
def package():
    return compiled(Compares, compile_package)


OTHER_DEVICE = "cuda" if DEVICE == "cpu" else "cpu"
# Each changes what the package says of itself: a member's ending, its text, and the new text.
REFUSED = {
    "other_device": (
        ".json",
        f'KEY": "{DEVICE}',
        f'KEY": "{OTHER_DEVICE}',
        "was compiled for [at]",
    ),
    "other_processor": (".json", 'MACHINE": "', 'MACHINE": "x86_64-or-s390x', "another processor"),
    "no_source": (".cpp", "check_input_0", "check_other", "does not describe its inputs"),
}


@pytest.fixture(scope="module")
def daemon(package, tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")

    def copy(name):
        return Path(shutil.copy(package, folder / f"{name}.pt2"))

    copy("bare")
    for name, (ending, old, new, _) in REFUSED.items():
        rewrite_archive(copy(name), old.encode(), new.encode(), ending)
    rewrite_archive(copy("fixed_batch"), b"_size[0] < 2", b"_size[0] < 6", ".cpp")
    with zipfile.ZipFile(copy("named"), "a") as archive:
        root = archive.namelist()[0].split("/")[0]
        inputs = '[{"name": "left", "shape": [3, -1, -1]}]'
        archive.writestr(f"{root}/extra/saccade.json", f'{{"format": 1, "inputs": {inputs}}}')
    with Daemon(folder, "--max-batch", 8, "--max-wait-ms", 50) as daemon:
        yield daemon


def check(daemon, model, seed, size=(32, 9)):
    left, right = (np.asarray(scene(*size, seed + i)) for i in range(2))
    reply = daemon.post(npz(left, right=right, count=float(seed)), model=model, format="npz")
    expected = EAGER(as_input(left), {"right": as_input(right), "count": torch.tensor([seed])})
    found = reply.arrays()
    assert list(found) == ["change", "parts.0", "parts.1"]
    assert_close(found["change"], expected["change"][0])
    assert_close(found["parts.0"], expected["parts"][0][0])
    np.testing.assert_array_equal(found["parts.1"], np.int16(seed + 1), strict=True)
    return reply.timing()["batch"]


@pytest.mark.parametrize("model", ["bare", "fixed_batch"])
def test_the_answer_is_eager_pytorchs_alone_and_in_a_batch(daemon, model):
    for size in ((16, 4), (64, 64)):
        assert check(daemon, model, 1, size) == 1
    with ThreadPoolExecutor(3) as clients:
        wait_until(
            lambda: max(clients.map(lambda seed: check(daemon, model, seed), range(3))) > 1,
            "a batch",
        )


def test_an_unloaded_package_leaves_memory_and_a_failed_one_no_files(package, tmp_path):
    for name in ("net", "unlinked"):
        shutil.copy(package, tmp_path / f"{name}.pt2")
    rewrite_archive(tmp_path / "unlinked.pt2", b"libc.so.6", b"libx.so.6", ".so")
    (scratch := tmp_path / ".scratch").mkdir()
    flags = ["--lazy", "--allow-control", "--threads", 1]
    with Daemon(tmp_path, *flags, TMPDIR=str(scratch)) as daemon:
        reply = daemon.request("POST", "/models/load?model=unlinked")
        assert_error(reply, 500, "bad_model", "libx")
        assert "needs the PyTorch that exported it" in reply.json()["error"]
        assert not list(scratch.iterdir())
        for seed in range(4):
            assert daemon.request("POST", "/models/load?model=net").status == 200
            check(daemon, "net", seed)
            assert DEVICE != "cpu" or not list(scratch.iterdir())
            mapped = process.libraries(daemon.process.pid)
            assert daemon.request("POST", "/models/unload?model=net").status == 200
        # The first stays for good: the others share its unique symbols. A sanitized build links the
        # C++ runtime ahead of runtime/os/thread_exit.c, and so keeps them all.
        assert SANITIZED or sum("aotinductor" in path.parts for path in mapped) in (1, 2)


@pytest.mark.cpu_only
def test_a_package_finds_the_files_beside_its_library():
    path = compiled(CallsLibtorch, compile_with_weights_apart)
    with zipfile.ZipFile(path) as archive:
        for ending in (".blob", ".wrapper.json"):
            assert any(name.endswith(ending) for name in archive.namelist())
    item = torch.rand(4, 4)
    with Daemon(path) as daemon:
        assert_close(daemon.infer(npy(item.numpy()))["output0"], CallsLibtorch()(item))


def test_a_package_that_cannot_be_unpacked_says_why(package, tmp_path):
    shutil.copy(package, tmp_path / "net.pt2")
    with zipfile.ZipFile(package) as old, zipfile.ZipFile(tmp_path / "source.pt2", "w") as new:
        for name in old.namelist():
            if not name.endswith(".so"):
                new.writestr(name, old.read(name))
    scratch = tmp_path / ".scratch"
    with Daemon(tmp_path, "--lazy", "--allow-control", TMPDIR=str(scratch)) as daemon:
        assert_error(daemon.request("POST", "/models/load?model=net"), 500, "bad_model", "TMPDIR")
        scratch.mkdir()
        reply = daemon.request("POST", "/models/load?model=source")
        assert_error(reply, 500, "bad_model", "no compiled library")
        assert not list(scratch.iterdir())


def test_a_package_that_links_libtorch_with_no_run_path_loads(package, tmp_path):
    """As torch 2.11 links them. cuda_check.sh runs this on PyPI's, which is on no search path."""
    path = Path(shutil.copy(package, tmp_path / "net.pt2"))
    rewrite_archive(path, b"libtorch_cpu.so", b"libtorch.so\0\0\0\0", ".so")
    with Daemon(path) as daemon:
        check(daemon, "net", 1)
        assert "libtorch.so" in {library.name for library in process.libraries(daemon.process.pid)}


@pytest.mark.cpu_only
def test_only_a_package_that_writes_to_no_buffer_runs_on_several_workers(package, tmp_path):
    files = {"pads": compiled(Pads, compile_pads), "compares": package}
    for name, file in files.items():
        shutil.copy(file, tmp_path / f"{name}.pt2")
    items = torch.rand(40, 3, 128, 160)
    with Daemon(tmp_path, "--threads", 2, "--workers", 2) as daemon, ThreadPoolExecutor(4) as pool:
        assert [daemon.model(name)["workers"] for name in files] == [1, 2]
        replies = pool.map(lambda item: daemon.infer(npy(item.numpy()), model="pads"), items)
        for item, reply in zip(items, replies, strict=True):
            assert_close(reply["output0"], Pads()(item[None])[0])


def test_its_inputs_are_known(daemon):
    model = daemon.model("bare")
    assert (model["format"], model["max_batch"]) == ("aotinductor", 6)
    assert [(given["name"], given["dtype"], given["shape"]) for given in model["inputs"]] == [
        ("input0", "float32", [3, -1, -1]),
        ("right", "float32", [3, -1, -1]),
        ("count", "int16", []),
    ]
    assert daemon.model("named")["inputs"][0]["name"] == "left"
    assert daemon.model("named")["digest"] != model["digest"]


@pytest.mark.parametrize("model", ["bare", "named"])
@pytest.mark.parametrize(
    ("left", "right", "count", "words"),
    [
        ((3, 9, 72), (3, 9, 72), (), "64"),
        ((3, 3, 16), (3, 3, 16), (), "4"),
        ((3, 9, 20), (3, 9, 20), (), "a multiple of 8"),
        ((3, 9, 16), (3, 8, 16), (), "as long as"),
        ((3, 9, 24), (3, 9, 16), (), "as long as"),
        ((2, 9, 16), (3, 9, 16), (), "[3, "),
        ((3, 9, 16), (3, 9, 16), (2,), "takes only []"),
    ],
)
def test_a_shape_that_it_was_not_compiled_for_never_reaches_it(
    daemon, model, left, right, count, words
):
    body = npz(np.zeros(left), np.zeros(right), np.zeros(count))
    assert_error(daemon.post(body, model=model), 400, "wrong_size", words)


@pytest.mark.parametrize("name", REFUSED)
def test_a_package_that_cannot_run_here_is_refused(daemon, name):
    assert re.search(REFUSED[name][3], daemon.post(b"x", model=name).json()["error"])


@pytest.mark.simulated
@pytest.mark.parametrize("asserts", [True, False])
def test_a_package_whose_kernels_can_stop_the_gpu_needs_the_operators_word(
    package, tmp_path, asserts
):
    """It is only dressed as a GPU's, so whatever passes that check fails a later one."""
    path = Path(shutil.copy(package, tmp_path))
    rewrite_archive(path, b'KEY": "cpu', b'KEY": "cuda', ".json")
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        source = next(name for name in archive.namelist() if name.endswith(".cpp"))
        archive.writestr(f"{source}.cubin", b"\0triton_\0" + b"__assertfail\0" * asserts)
    for flags in ((), ("--allow-device-asserts",)):
        result = run_daemon("check", path, "--device", "cuda", *flags, binary=SIMULATED_BINARY)
        is_refused = "one request could stop every model" in result.stdout + result.stderr
        assert result.returncode == 1 and is_refused == (asserts and not flags)
