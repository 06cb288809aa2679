"""The simulated runtime must be able to fail. Each test puts one mistake into a copy of a file that
ships, builds the daemon with it, and expects that mistake to be named."""

import contextlib
import http.client
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from gpu_models import pixels, save_affine
from support.daemon import BUILD, PATIENCE_S, REPOSITORY, npy, wait_until
from support.pictures import encode, scene
from support.simulation import SIMULATED_BINARY, SimulatedDaemon

pytestmark = [pytest.mark.simulated, pytest.mark.unsanitized]

DEVICE, STAGING, EXECUTOR = (
    "runtime/cuda/device.c",
    "runtime/device/staging.c",
    "model/execute/executor.c",
)
RECORD = "TRY(device->event_record(device, slot->copied, ring->stream, error));"

# The file, its right text, the wrong text, and what the runtime says.
MISTAKES = {
    "slot reused": (
        STAGING,
        "TRY(free_until(staging, ring, ring->freed + 1));",
        "ring->freed++;",
        "slot was reused before its event",
    ),
    "event never recorded": (STAGING, RECORD, "", "never recorded"),
    "pageable memory": (
        STAGING,
        "on_device, slot->memory, piece.bytes",
        "on_device, piece.rows.items[0], piece.bytes",
        "pageable memory",
    ),
    "device synchronised": (
        DEVICE,
        "return check_work(cudaEventSynchronize(",
        "cudaDeviceSynchronize(); return check_work(cudaEventSynchronize(",
        "device was synchronised while serving",
    ),
    "stream synchronised": (
        DEVICE,
        "return check_work(cudaMemcpyAsync(",
        "cudaStreamSynchronize(device->streams[stream]); return check_work(cudaMemcpyAsync(",
        "stream was synchronised while serving",
    ),
    "compute before the copy in": (
        STAGING,
        "if (is_sound(staging)) hold_stream(staging, STREAM_COMPUTE);",
        "",
        "no event between them",
    ),
    "outputs freed before the copy out": (
        EXECUTOR,
        "outputs->list[i].value.tensor.data, error));",
        "outputs->list[i].value.tensor.data, error));"
        "executor->engine->release(&inflight->outputs);",
        "no event between them",
    ),
    "spinning wait": (DEVICE, "cudaEventBlockingSync", "0", "would spin"),
    "blocking stream": (DEVICE, "cudaStreamNonBlocking", "0", "the default one"),
    "none": (STAGING, RECORD, RECORD, None),
}


def ninja_command(target):
    command = ["ninja", "-t", "commands", "-s", target]
    return subprocess.run(command, cwd=BUILD, capture_output=True, text=True, check=True).stdout


def build_with(folder, file, right, wrong):
    """Repeats the build's own commands, with the one file changed."""
    text = (REPOSITORY / file).read_text()
    assert text.count(right) == 1, f"{file} has changed; update this mistake"
    (folder / "wrong.c").write_text(text.replace(right, wrong))
    shutil.copy(SIMULATED_BINARY, folder)
    for module in SIMULATED_BINARY.parent.glob("libsaccade_*.so"):
        shutil.copy(module, folder)

    product = "libsaccade_cuda.so" if file == DEVICE else "saccade"
    link = ninja_command(f"sim/{product}" if file == DEVICE else product)
    link = re.sub(r"-o \S+", f"-o {folder / product} {folder}/wrong.o", link)
    link = re.sub(r"\S+/cuda/device\.c\.o", "", link)
    includes = f"-I{REPOSITORY} -I{REPOSITORY}/tests/cuda_sim/include"
    compile_it = (
        f"cc -std=c11 -fPIC -D_GNU_SOURCE {includes} -c {folder}/wrong.c -o {folder}/wrong.o"
    )
    subprocess.run(f"{compile_it} && {link}", shell=True, cwd=BUILD, check=True)
    return folder / "saccade"


@pytest.mark.parametrize("name", MISTAKES)
def test_the_runtime_catches(tmp_path, name):
    *change, saying = MISTAKES[name]

    class Faulty(SimulatedDaemon):
        binary = build_with(tmp_path, *change)
        expected_status = 97 if saying else 0

    flags = ("--pinned-memory", "1M", "--max-batch", 1)
    with Faulty(save_affine(tmp_path), *flags, wait=False) as daemon:
        wait_until(daemon.has_started, "start-up")
        if daemon.process.poll() is None:
            daemon.wait_until_ready()
            with (
                contextlib.suppress(ConnectionError, http.client.HTTPException),
                ThreadPoolExecutor(3) as clients,
            ):
                list(clients.map(daemon.infer, [npy(pixels(0, 1001))] * 3))
        if saying:
            daemon.process.wait(PATIENCE_S)
            assert re.search(f"simulated CUDA: .*{saying}", daemon.log())


def test_the_simulated_decoder_leaks_unless_the_scan_is_checked(tmp_path):
    """test_gpu_jpeg.py shows that nothing gets out of the daemon as it ships."""
    check = "passes(picture->jpeg.file)"

    class Trusting(SimulatedDaemon):
        binary = build_with(tmp_path, "model/schedule/codec_threads.c", check, "true")

    private, other = (encode(scene(64, 64, seed), "JPEG") for seed in (1, 2))
    with Trusting(save_affine(tmp_path), "--max-batch", 1) as daemon:
        first = daemon.infer(private)["output0"]
        second = daemon.infer(other[:700] + b"\xff\xd9")["output0"]
    assert (first[:, 32:] == second[:, 32:]).all()
