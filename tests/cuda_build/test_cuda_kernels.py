"""What NVRTC made of the kernels, for make cuda-check."""

import re
import subprocess

import pytest
import torch

from support.daemon import BUILD, REPOSITORY

KERNELS = REPOSITORY / "runtime/cuda/kernels"
FILES = [source.stem for source in KERNELS.glob("*.cu")]
BUILT = (80, 90, 100, 120)

# Bytes of spill stores and loads, by NVRTC 13.0, in the worst variant of the trial's 3x3 kernel,
# which was timed on an H200. Its variants with one row spill nothing, nor does its gather kernel.
TRIAL_SPILLS = {80: (20, 20), 89: (20, 20), 90: (16, 20), 100: (36, 48), 120: (36, 48)}
MAY_SPILL = r"tiled_\w+_rows[24]"

# The most that leave a multiprocessor as many blocks as it has of the trial's. The tiled kernels'
# launch bounds see to that.
GATHER_REGISTERS = {"split8": 128, "split4": 168, "split1": 168}


def report_of(file, capability, folder):
    """A card of capability 89 runs the code for 80, so the build has none for it."""
    name = f"{file}.sm_{capability}"
    if capability in BUILT:
        return (BUILD / f"cuda-kernels/{name}.log").read_text()
    options = [f"-arch=sm_{capability}", f"-I{REPOSITORY}"]
    command = [BUILD / "compile_kernels", KERNELS / f"{file}.cu", folder / name, *options]
    subprocess.run(command, check=True)
    return (folder / f"{name}.log").read_text()


@pytest.mark.parametrize("capability", TRIAL_SPILLS)
def test_every_kernel_compiles_with_no_more_spills_than_the_trial(capability, tmp_path):
    report = "".join(report_of(file, capability, tmp_path) for file in FILES)
    assert "warning" not in report, report
    listed = re.findall(r"X\(\w+, (\w+), \d", (KERNELS / "catalog.h").read_text())
    used = re.findall(r"Compiling entry function '(\w+)'.*?Used (\d+) registers", report, re.S)
    assert sorted(name for name, _ in used) == sorted(listed)
    for name, registers in used:
        assert int(registers) <= GATHER_REGISTERS.get(name.split("_")[-1], 255), name

    pattern = r"properties for (\w+)\n.* (\d+) bytes spill stores, (\d+) bytes spill loads"
    spills = re.findall(pattern, report)
    assert {name for name, *_ in spills} >= set(listed)
    for name, stores, loads in spills:
        most_stores, most_loads = TRIAL_SPILLS[capability] if re.match(MAY_SPILL, name) else (0, 0)
        assert int(stores) <= most_stores and int(loads) <= most_loads, name


def test_the_module_holds_every_architectures_code_and_the_oldest_ones_ptx():
    module = (BUILD / "libsaccade_cuda.so").read_bytes()
    for file in FILES:
        for capability in BUILT:
            assert (BUILD / f"cuda-kernels/{file}.sm_{capability}.cubin").read_bytes() in module
        assert (BUILD / f"cuda-kernels/{file}.sm_80.ptx").read_bytes() + b"\0" in module


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_the_checker_for_a_real_gpu_builds_and_fails_without_one():
    subprocess.run(["cmake", "--build", BUILD, "--target", "check_gpu_kernels"], check=True)
    result = subprocess.run([BUILD / "tests/check_gpu_kernels"], capture_output=True, text=True)
    assert result.returncode == 1 and "FAILED with CUDA error" in result.stdout
