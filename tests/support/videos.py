"""Makes clips with the ffmpeg program, and asks it what they hold."""

import functools
import io
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from support.streams import all_members

H264 = "-c:v libx264 -preset fast -pix_fmt yuv420p -g 12"
RATE = 25


def ffmpeg(*arguments, data=None):
    command = ["ffmpeg", "-v", "error", *map(str, arguments)]
    return subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True).stdout


def source(size="96x64", frames=12):
    return ["-f", "lavfi", "-i", f"testsrc2=s={size}:r={RATE}:d={frames / RATE}"]


@functools.cache
def clip(suffix, options=H264, size="96x64", frames=12, is_piped=False):
    """The suffix of a piped one is its muxer's name."""
    if is_piped:
        return ffmpeg(*source(size, frames), *options.split(), "-f", suffix, "-")
    with tempfile.NamedTemporaryFile(suffix=f".{suffix}") as file:
        ffmpeg("-y", *source(size, frames), *options.split(), file.name)
        return Path(file.name).read_bytes()


def _read(data, command):
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(data)
        return command(file.name)


@functools.cache
def rgb(data, *options):
    """Each frame as ffmpeg itself converts it."""
    output = [
        "-an",
        "-fps_mode",
        "passthrough",
        "-pix_fmt",
        "rgb24",
        "-c:v",
        "ppm",
        "-f",
        "image2pipe",
        "-",
    ]
    rest = io.BytesIO(_read(data, lambda path: ffmpeg(*options, "-i", path, *output)))
    frames = []
    while rest.readline():
        width, height = map(int, rest.readline().split())
        rest.readline()
        frames.append(np.frombuffer(rest.read(3 * width * height), "u1").reshape(height, width, 3))
    return frames


def probe(data, what, fields):
    """ffprobe's account of each "frame" or "packet" of the pictures."""
    command = ["ffprobe", "-v", "error", "-select_streams", "v:0", "-of", "json"]
    command += ["-show_entries", f"{what}={fields}"]
    return json.loads(_read(data, lambda path: subprocess.check_output([*command, path])))[
        what + "s"
    ]


def with_matrix(mp4, a, b, c, d):
    """As a phone marks how it was held."""
    at = mp4.index(b"tkhd") + 44
    matrix = np.array([a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30], ">i4").tobytes()
    return mp4[:at] + matrix + mp4[at + len(matrix) :]


def animation(images, kind, **options):
    file = io.BytesIO()
    first, *rest = map(Image.fromarray, images)
    first.save(file, kind, save_all=True, append_images=rest, **options)
    return file.getvalue()


def seen(daemon, body, **query):
    """The lines of a stream to the model "rgb", each with its pixels, and the last line."""
    reply = daemon.post(body, model="rgb", format="npz", **query)
    assert reply.status == 200, reply.body
    files = all_members(reply.body)
    last = json.loads(files.pop("done.json"))
    lines = {name[:-5]: json.loads(data) for name, data in files.items() if name.endswith(".json")}
    for stem, line in lines.items():
        if "error" not in line:
            (planes,) = np.load(io.BytesIO(files[f"{stem}.npz"])).values()
            line["pixels"] = np.rint(255 * planes).astype("u1").transpose(1, 2, 0)
    return list(lines.values()), last


def assert_frames(lines, frames):
    assert len(lines) == len(frames)
    for line, frame in zip(lines, frames, strict=True):
        np.testing.assert_array_equal(line["pixels"], frame, f"frame {line['index']}")
