"""PyPI's libtorch.so, which the daemon does not link, since it would load all of CUDA."""

import subprocess
from pathlib import Path

import torch

from support import process
from support.daemon import Daemon


def test_code_that_links_libtorch_with_no_run_path_loads(tmp_path):
    library, folder = tmp_path / "operators.so", Path(torch.__file__).parent / "lib"
    command = ["cc", "-shared", "-xc", "/dev/null", "-o", library]
    subprocess.run([*command, "-Wl,--no-as-needed", "-L", folder, "-ltorch"], check=True)
    with Daemon("--op-library", library) as daemon:
        names = {path.name for path in process.libraries(daemon.process.pid)}
        assert {library.name, "libtorch.so"} <= names
