"""What every form of installation must do, whatever started it."""

import functools
import subprocess
import tempfile
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import torch

from support import keypoints
from support.daemon import BUILTIN_FILE, Daemon, environment
from support.pictures import decode, encode, scene

OPTIONAL_FORMATS = ("AVIF", "GIF", "HEIF", "JPEG2000", "JXL", "TIFF", "WEBP")
PICTURE = scene(192, 144)

pillow_heif.register_heif_opener()


class Installed(Daemon):
    """`command` ends with the installed program. `root` is where its / is."""

    def __init__(self, *command, root=Path("/")):
        self.folder = tempfile.TemporaryDirectory(dir=root / "tmp")
        folder = Path(self.folder.name)
        folder.chmod(0o777)
        self.ready_file, self.log_file = folder / "ready", folder / "log"
        command += ("serve", "--listen", "127.0.0.1:0", "--workers", 1, "--max-batch", 1)
        command += ("--ready-file", "/" / self.ready_file.relative_to(root))
        with self.log_file.open("wb") as log:
            self.process = subprocess.Popen(
                list(map(str, command)), stdout=log, stderr=log, cwd="/", env=environment()
            )
        self.wait_until_ready()


@functools.cache
def expected_keypoints():
    network = torch.jit.load(BUILTIN_FILE)
    with torch.no_grad():
        return keypoints.extract(network(keypoints.gray_tensor(PICTURE)), "half_pixel")


def assert_right_answer(daemon):
    found = keypoints.agreement(daemon.infer(encode(PICTURE)), expected_keypoints())
    assert found.holds(), found


def assert_decodes(daemon, kind):
    """A drawing of one keypoint is, but for that dot, the picture as the daemon decoded it."""
    is_jxl = kind == "JXL"  # Pillow has none, so this one is lossless.
    known = encode(PICTURE, "PNG" if is_jxl else kind)
    body = imagecodecs.jpegxl_encode(np.asarray(PICTURE), lossless=True) if is_jxl else known
    reply = daemon.post(body, format="png", max_keypoints=1)
    assert reply.status == 200, reply.body
    ours, theirs = (np.asarray(decode(data).convert("RGB"), float) for data in (reply.body, known))
    assert np.abs(ours - theirs).mean() < 2, kind  # Decoders upsample colour in their own ways.


def assert_serves(daemon):
    assert_right_answer(daemon)
    for kind in ("JPEG", *OPTIONAL_FORMATS):
        assert_decodes(daemon, kind)
