"""The build against a real CUDA libtorch and toolkit, for make cuda-check."""

import re
import shutil
import subprocess

import pytest
import torch

from support import process
from support.daemon import BINARY, BUILD, REPOSITORY, Daemon
from support.pictures import encode, scene

MODULES = ["libsaccade_cuda.so", "libsaccade_torch_cuda.so"]

no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")


def output_of(*command):
    return subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ).stdout


def cuda_libraries_of(file):
    needed = re.findall(r"\(NEEDED\).*\[(\w+)\.", output_of("readelf", "-d", BUILD / file))
    assert "libc" in needed
    return {name for name in needed if "cuda" in name}


def test_the_linker_kept_cuda_where_it_belongs_and_only_there():
    assert cuda_libraries_of(MODULES[0]) == {"libcudart"}
    assert cuda_libraries_of(MODULES[1]) == {"libtorch_cuda", "libc10_cuda", "libcudart"}
    assert cuda_libraries_of("saccade") == cuda_libraries_of("libsaccade_torch.so") == set()


def test_every_symbol_resolves_and_both_modules_share_one_runtime():
    reports = [output_of("ldd", "-r", BUILD / module) for module in MODULES]
    for report in reports:
        assert "undefined symbol" not in report and "not found" not in report, report
    runtimes = (re.search(r"libcudart\S* => (\S+)", report)[1] for report in reports)
    assert len({(BUILD / path).resolve() for path in runtimes}) == 1


def test_the_simulated_runtime_has_the_real_ones_numbers(tmp_path):
    header = "".join(h.read_text() for h in REPOSITORY.glob("tests/cuda_sim/include/cuda_*.h"))
    numbers = re.findall(r"\b(cuda[A-Z]\w+) (?:= )?(\d+)", header)
    checks = "".join(f'_Static_assert({name} == {value}, "");\n' for name, value in numbers)
    (tmp_path / "numbers.c").write_text(f"#include <cuda_runtime_api.h>\n{checks}")
    real = re.search(r"-- CUDA \d+: (\S+)", (BUILD / "build.log").read_text())[1]
    assert len(numbers) > 15
    assert output_of("cc", "-fsyntax-only", "-I", real, tmp_path / "numbers.c") == ""


@no_gpu
def test_without_a_driver_auto_serves_on_the_cpu_and_never_loads_libtorchs_cuda_half():
    with Daemon("--device", "auto") as daemon:
        assert "gpu      none: there is no NVIDIA driver" in daemon.log()
        assert len(daemon.infer(encode(scene(96, 72)))["keypoints"]) > 10
        names = {path.name for path in process.libraries(daemon.process.pid)}
        assert MODULES[0] in names and "libtorch_cuda.so" not in names


@no_gpu
def test_libtorchs_cuda_half_loads_and_registers_itself(tmp_path):
    """A simulated probe reports a GPU, so that the real libtorch gets as far as the driver."""
    for name in ("saccade", "libsaccade_torch.so", MODULES[1]):
        shutil.copy(BUILD / name, tmp_path)
    sources = [*REPOSITORY.glob("tests/cuda_sim/*.c"), *REPOSITORY.glob("runtime/cuda/*.c")]
    options = ["-shared", "-fPIC", "-D_GNU_SOURCE", "-I.", "-Itests/cuda_sim/include"]
    command = ["cc", *options, *sources, "proto/core/status.c", "-o", tmp_path / MODULES[0]]
    subprocess.run(command, cwd=REPOSITORY, check=True)

    class Misled(Daemon):
        binary = tmp_path / "saccade"

    with Misled("--device", "auto") as daemon:
        assert "libtorch cannot use cuda:0 (Found no NVIDIA driver" in daemon.log()
        assert len(daemon.infer(encode(scene(96, 72)))["keypoints"]) > 10


@no_gpu
def test_without_a_driver_cuda_and_gpu_check_say_so_and_fail():
    for command, saying in (
        ([BINARY, "serve", "--device", "cuda"], "there is no NVIDIA driver; install"),
        ([REPOSITORY / "scripts" / "gpu_check.sh"], "has no NVIDIA GPU"),
    ):
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 1 and saying in result.stderr, result.stderr
