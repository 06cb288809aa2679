"""saccade against eager PyTorch on one device.

A wrong answer fails the run. A missed target is only reported.
"""

import argparse
import contextlib
import dataclasses
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import torch
from torch import nn

from bench.gpu.models import ResNet50, SuperPoint, save
from bench.gpu.photos import photos, unseen_sizes
from bench.gpu.report import Report
from bench.gpu.rows import Rows
from bench.gpu.scale import SCALES
from bench.gpu.staging import staging
from bench.gpu.workload import Workload
from support.daemon import Daemon


class Bench:
    def __init__(self, folder, scale):
        self.folder, self.scale, self.report = folder, scale, Report(scale)
        superpoint, small = SuperPoint(folder, scale), self.photos(500, 375, 64)
        self.usual = Workload(superpoint, "float32", self.photos(640, 480, 16), 8)
        self.large = Workload(superpoint, "float32", self.photos(4000, 3000, 4), 1)
        unseen = photos(unseen_sizes(*scale.size(640, 480)))
        self.unseen = Workload(superpoint, "float32", unseen, 1, unseen=True)
        self.classes = Workload(ResNet50(folder, scale, small[:32]), "float32", small, 64)

    def photos(self, width, height, count):
        return photos([self.scale.size(width, height)] * max(4, self.scale.count(count)))

    @contextlib.contextmanager
    def serving(self, precision):
        """SuperPoint, from a folder into which a second model can be put."""
        folder = self.folder / precision
        folder.mkdir()
        shutil.copy(self.usual.model.path, folder)
        flags = ("--device", self.scale.device, "--precision", precision, "--allow-control")
        with Daemon(folder, *flags) as daemon:
            rows = Rows(daemon, self.scale, self.report)
            rows.print_log()
            yield rows, folder

    def float32(self):
        with self.report.row("The daemon in float32"), self.serving("float32") as (rows, folder):
            rows.latency("SuperPoint 640x480", self.usual, 2)
            rows.rate("SuperPoint 640x480", self.usual, 64, 2300)
            rows.latency("SuperPoint in unseen sizes", self.unseen, 2.5)
            rows.rate("SuperPoint in unseen sizes", self.unseen, 64, 1700)
            rows.latency("SuperPoint from 12 megapixels", self.large, 30)
            rows.rate("SuperPoint from 12 megapixels", self.large, 64, 300)
            rows.loading("SuperPoint 640x480", self.usual, self.classes.model, folder)
            rows.rate("ResNet-50 from 500x375", self.classes, 256, 7000)

    def float16(self):
        usual, classes = (
            dataclasses.replace(workload, precision="float16")
            for workload in (self.usual, self.classes)
        )
        with self.report.row("The daemon in float16"), self.serving("float16") as (rows, folder):
            rows.rate("SuperPoint 640x480 in float16", usual, 64, 4000)
            rows.loading("SuperPoint 640x480 in float16", usual, classes.model, folder)
            rows.rate("ResNet-50 from 500x375 in float16", classes, 256, 10000)

    def placement(self):
        layers = [nn.Conv2d(2, 8, 3, 2), nn.ReLU(), nn.Conv2d(8, 8, 3, 2), nn.AdaptiveAvgPool2d(1)]
        manifest = {"input": {"warmup": [{"width": 128, "height": 128}]}}
        path = save(torch.jit.script(nn.Sequential(*layers)), self.folder / "tiny.pt", manifest)
        with self.report.row("--device auto"), Daemon(path, "--device", "auto") as daemon:
            print(f"  a tiny CNN on 2x128x128 goes to {daemon.model()['device']}")
            for line in daemon.log().splitlines():
                if "runs on" in line or "none:" in line:
                    print(line)


def main():
    warnings.filterwarnings("ignore", message=r".*torch\.jit\.")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=SCALES, default="cuda")
    scale = SCALES[parser.parse_args().device]
    if not scale.on_gpu:
        print(f"A rehearsal, with each side 1/{scale.shrink} of what the rows say.")
        torch.set_num_threads(1)  # Idle threads would spin on the daemon's cores.
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), scale)
        try:
            bench.float32()
            bench.float16()
            staging(bench.folder, scale, bench.report)
            bench.placement()
        finally:  # Also when gpu-check's time is up.
            bench.report.print_table()
    return int(bench.report.failed)


if __name__ == "__main__":
    sys.exit(main())
