"""The emulator must pass kernels that are right on a GPU, and must be able to fail. Each mistake
goes into a copy of a file that ships, and the checker is built with that."""

import re
import subprocess

import pytest

from support.daemon import BUILD, REPOSITORY

CHECKER = "tests/check_gpu_kernels_emulated"
TRIAL = BUILD / "tests/check_gpu_trial"

WRONG_VALUES = "FAILED chains in"
BARRIER = "wait_for_copies();\n        __syncthreads();"

# The file, its right text, the wrong text, and what the checker says.
MISTAKES = {
    "missing barrier": (
        "tiled",
        BARRIER,
        "wait_for_copies(); if (!block) __syncthreads();",
        WRONG_VALUES,
    ),
    "wait after the barrier": (
        "tiled",
        BARRIER,
        "__syncthreads(); wait_for_copies();",
        WRONG_VALUES,
    ),
    "missing barrier between shares": ("gather", "__syncthreads();", "", WRONG_VALUES),
    "wrong fragment index": ("gather", "[part][i % 2 + 2]", "[part][3 - i % 2]", WRONG_VALUES),
    "read past the map": (
        "depthwise",
        "if (pixel >= p.pixels) return;",
        "",
        "outside a buffer",
    ),
    "misaligned vector": ("depthwise", "p.input + source", "p.input + 1 + source", "misaligned"),
    "none": ("depthwise", "p.input + source", "p.input + source", None),
}


def ninja_command(target):
    command = ["ninja", "-t", "commands", "-s", target]
    return subprocess.run(command, cwd=BUILD, capture_output=True, text=True, check=True).stdout


def build_with(folder, file, right, wrong):
    """Repeats the build's own commands, with the one file changed."""
    text = (REPOSITORY / f"runtime/cuda/kernels/{file}.cu").read_text()
    assert text.count(right) == 1, f"{file}.cu has changed; update this mistake"
    (folder / "wrong.cu").write_text(text.replace(right, wrong))
    link = ninja_command(CHECKER)
    shipped = re.search(rf"\S+/{file}\.cu\.o", link)[0]
    link = re.sub(r"-o \S+", f"-o {folder}/checker", link.replace(shipped, f"{folder}/wrong.o"))
    compiler = ninja_command(shipped).partition(" -MD ")[0]
    compile_it = f"{compiler} -O0 -x c++ -c {folder}/wrong.cu -o {folder}/wrong.o"
    subprocess.run(f"{compile_it} && {link}", shell=True, cwd=BUILD, check=True)
    return folder / "checker"


@pytest.mark.parametrize("name", MISTAKES)
def test_the_checker_catches(tmp_path, name):
    *change, saying = MISTAKES[name]
    command = [build_with(tmp_path, *change), "--seed", "1", "--cases", "6", "--only", "chain"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == (1 if saying else 0), result.stdout
    assert (saying or "passed") in result.stdout


@pytest.mark.skipif(not TRIAL.exists(), reason="../shared/gpu is absent")
def test_the_trial_kernels_pass_unchanged():
    result = subprocess.run([TRIAL], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
