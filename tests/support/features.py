"""Running extract, merge and colmap, and stopping them at chosen moments."""

import contextlib
import subprocess
import sys
from dataclasses import dataclass

import h5py

from saccade.__main__ import main
from support.daemon import PATIENCE_S, REPOSITORY, environment
from support.pictures import scene


@dataclass
class Ran:
    status: int
    out: str
    err: str

    def assert_refused(self, *words, status=1):
        sentence = self.err.splitlines()[-1]
        assert self.status == status and sentence.startswith("saccade: "), self
        assert "Traceback" not in self.err and all(word in sentence for word in words), self


def run(capsys, *arguments):
    return Ran(main(list(map(str, arguments))), *capsys.readouterr())


def start(prelude, *arguments, **options):
    """In a process of its own, after that code, and unable to import PyTorch."""
    code = (
        "import os, resource, signal, sys\n"
        "sys.modules['torch'] = None\n"
        "sys.dont_write_bytecode = True\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "def kill(*_): os.kill(os.getpid(), signal.SIGKILL)\n"
        "from saccade.__main__ import main\n"
        f"{prelude}\n"
        "sys.exit(main(sys.argv[1:]))"
    )
    return subprocess.Popen(
        [sys.executable, "-c", code, *map(str, arguments)],
        env=environment(PYTHONPATH=str(REPOSITORY / "python"), OPENBLAS_NUM_THREADS="1"),
        text=True,
        **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | options,
    )


def finish(process):
    try:
        out, err = process.communicate(timeout=PATIENCE_S)
    finally:
        process.kill()
    return Ran(process.returncode, out, err)


def disk_full_at(size):
    return f"resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))"


def killed_at_byte(size):
    """SIGKILL within the write that takes any file past that size."""
    return f"signal.signal(signal.SIGXFSZ, kill); {disk_full_at(size)}"


def on_event(event, ending, action):
    """Just before Python opens, renames or removes a file whose name ends so."""
    condition = f"event == {event!r} and str(details[0]).endswith({ending!r})"
    return f"sys.addaudithook(lambda event, details: {condition} and {action})"


@contextlib.contextmanager
def paused_at(image, *arguments, prelude=""):
    """Within it the command is about to read that image. It goes on when `finish` is called."""
    pause = "(os.write(1, b'paused\\n'), os.read(0, 1))"
    with start(f"{prelude}\n{on_event('open', image, pause)}", *arguments) as process:
        try:
            assert process.stdout.readline() == "paused\n", finish(process)
            yield process
        finally:
            process.kill()


def write_photos(folder, names, size=(64, 48)):
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        scene(*size, seed).save(folder / name, "JPEG")
    return folder


def contents(path):
    """Each image's arrays. As for hloc, an image is any group that holds a dataset."""
    images = {}

    def visit(name, item):
        if isinstance(item, h5py.Dataset):
            images.setdefault(item.parent.name.strip("/"), {})[name.split("/")[-1]] = item[()]

    with h5py.File(path, "r", libver="latest") as file:
        file.visititems(visit)
    return images


def listing(folder):
    return sorted(path.name for path in folder.iterdir())
