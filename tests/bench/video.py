"""Times YOLO11n on a 720p clip: as a video, as JPEGs, and in Ultralytics' streaming predict.

A wrong answer ends the run with an error. A missed target is only reported.
"""

import argparse
import contextlib
import json
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean, median

import numpy as np
from PIL import Image

from bench import machine
from bench.stream import pictures
from support.daemon import Daemon
from support.pictures import encode
from support.streams import Duplex, lines, tar
from support.videos import ffmpeg, rgb

FOLDER = Path(sys.prefix, "video")
PEER = [sys.executable, "-m", "bench.peers.ultralytics_video"]
BACK_ENDS = {
    "PyTorch": ["yolo11n.pt"],
    "ONNX Runtime": ["yolo11n.onnx"],
    "OpenVINO": ["yolo11n_openvino_model"],
    "OpenVINO float32": ["yolo11n_openvino_model", "float32"],
}
FRAMES = 96
VIDEO, JPEGS = "saccade, the clip", "saccade, its frames as JPEGs"
SETTLE_S = 0.25  # for the last contender's threads to stop spinning


def prepare():
    """A pan over a photograph, with a sensor's noise, at a camera's 4 Mbit/s."""
    if (FOLDER / "yolo11n.torchscript").exists():
        return
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / "photo.jpg").write_bytes(pictures((1600, 900))[0])
    filters = "crop=1280:720:2*n:n,noise=alls=6:allf=t,format=yuv420p"
    coding = ["-frames:v", FRAMES, "-vf", filters, "-b:v", "4M", "-movflags", "faststart"]
    ffmpeg("-y", "-loop", 1, "-i", FOLDER / "photo.jpg", *coding, FOLDER / "clip.mp4")
    ffmpeg("-y", "-i", FOLDER / "clip.mp4", "-frames:v", 1, FOLDER / "frame.png")
    subprocess.run([*PEER, "export", FOLDER, FOLDER / "frame.png"], check=True)


def send(daemon, body):
    with ThreadPoolExecutor(1) as sender:
        began_s = time.perf_counter()
        with Duplex(daemon) as stream:
            sender.submit(stream.finish, body)
            reply = stream.reply().read()
        seconds = time.perf_counter() - began_s
    *results, last = lines(reply)
    assert last == {"done": True, "items": FRAMES, "failed": 0}, last
    return seconds, [result["outputs"]["scores"] for result in results]


def saccade_ways(daemon):
    clip = (FOLDER / "clip.mp4").read_bytes()
    frames = [Image.fromarray(frame) for frame in rgb(clip)]
    jpegs = tar([encode(frame, "JPEG", quality=90) for frame in frames])
    _, expected = send(daemon, tar([encode(frame, "PPM") for frame in frames]))

    def video():
        seconds, scores = send(daemon, clip)
        for found, wanted in zip(scores, expected, strict=True):  # Batches may round otherwise.
            np.testing.assert_allclose(found[:3], wanted[:3], atol=1e-3)
        return seconds, list(map(len, scores))

    def images():
        seconds, scores = send(daemon, jpegs)
        return seconds, list(map(len, scores))

    return {VIDEO: video, JPEGS: images}


def peer_way(stack, file, *precision):
    command = [*PEER, "predict", FOLDER / file, FOLDER / "clip.mp4", *precision]
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    peer = stack.enter_context(subprocess.Popen(command, text=True, **pipes))

    def run():
        print(file=peer.stdin, flush=True)
        return json.loads(next(line for line in peer.stdout if line.startswith("[")))

    return run


def report(turns):
    rates = {name: [FRAMES / seconds for seconds, _ in found] for name, found in turns.items()}
    print(f"\n{'frames a second':32}{'median':>8}{'least':>8}{'most':>8}{'boxes':>8}")
    for name, found in rates.items():
        boxes = mean(turns[name][-1][1])
        print(f"{name:32}{median(found):8.1f}{min(found):8.1f}{max(found):8.1f}{boxes:8.1f}")
    fastest = max(median(found) for name, found in rates.items() if name not in (VIDEO, JPEGS))
    for name, other, target in ("Ultralytics", fastest, 1.5), ("JPEGs", median(rates[JPEGS]), 1):
        ratio = median(rates[VIDEO]) / other
        verdict = "met" if ratio >= target else "MISSED"
        print(f"{'the clip to ' + name:32}{ratio:8.2f}  at least {target}: {verdict}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="turns for each contender")
    parser.add_argument("--back-ends", nargs="+", choices=BACK_ENDS, default=list(BACK_ENDS))
    parser.add_argument("--daemon", default="", help="saccade's flags: --daemon='--max-batch 16'")
    options = parser.parse_args()
    prepare()
    print(machine.processor())
    with contextlib.ExitStack() as stack:
        daemon = Daemon(FOLDER / "yolo11n.torchscript", *shlex.split(options.daemon))
        ways = saccade_ways(stack.enter_context(daemon))
        for name in options.back_ends:
            ways[f"Ultralytics, {name}"] = peer_way(stack, *BACK_ENDS[name])
        turns = {name: [] for name in ways}
        for turn in range(options.rounds + 1):
            for name in reversed(ways) if turn % 2 else ways:
                time.sleep(SETTLE_S)
                turns[name].append(ways[name]())
                assert len(turns[name][-1][1]) == FRAMES
    report({name: found[1:] for name, found in turns.items()})  # The first turn warms up.


if __name__ == "__main__":
    main()
