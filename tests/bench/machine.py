"""Describes the machine, for the head of a benchmark or a bug report."""

import os
import platform
import shutil
import subprocess
from pathlib import Path

import torch

THREADS = len(os.sched_getaffinity(0))


def processor():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    name = next((line.split(": ")[1] for line in lines if line.startswith("model name")), "unknown")
    return f"processor: {name}, {THREADS} threads"


def main():
    print(processor())
    print(f"system: {platform.platform()}, Python {platform.python_version()}")
    print(f"PyTorch {torch.__version__}, CUDA {torch.version.cuda}")
    if shutil.which("nvidia-smi"):
        fields = "index,name,compute_cap,driver_version,memory.total,memory.used"
        subprocess.run(["nvidia-smi", f"--query-gpu={fields}", "--format=csv"])


if __name__ == "__main__":
    main()
