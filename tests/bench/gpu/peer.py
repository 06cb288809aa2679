"""Eager PyTorch in process, on Pillow's pixels, at the daemon's precision."""

import itertools
import time
from statistics import median

import torch
from torch.utils.data import DataLoader, Dataset

from bench.machine import THREADS

WORKERS = max(1, THREADS - 2)  # One core drives the GPU, and one pins memory.
PREFETCH = 2


class Pixels(Dataset):
    def __init__(self, workload, jpegs):
        self.workload, self.jpegs = workload, jpegs

    def __len__(self):
        return len(self.jpegs) if self.workload.unseen else 10**9

    def __getitem__(self, number):
        return self.workload.model.pixels(self.jpegs[number % len(self.jpegs)])


class Peer:
    def __init__(self, workload, scale):
        self.workload, self.scale = workload, scale
        torch.backends.cudnn.allow_tf32 = False
        # Timing the algorithms pays only for a shape that recurs.
        torch.backends.cudnn.benchmark = not workload.unseen
        self.run = workload.model.eager(scale.device, workload.dtype)

    def answer(self, jpeg):
        return self.run(self.workload.model.pixels(jpeg)[None])[0]

    def latency_ms(self, jpegs):
        times_ms, end_s = [], time.perf_counter() + self.scale.turn_s
        for jpeg in jpegs if self.workload.unseen else itertools.cycle(jpegs):
            start_s = time.perf_counter()
            self.answer(jpeg)
            times_ms.append(1000 * (time.perf_counter() - start_s))
            if time.perf_counter() > end_s:
                break
        return median(times_ms)

    def rate(self, jpegs):
        """Images a second, in batches that a DataLoader's processes decode into pinned memory."""
        workers = self.scale.count(WORKERS)
        loader = DataLoader(
            Pixels(self.workload, jpegs),
            self.scale.count(self.workload.batch),
            num_workers=workers,
            prefetch_factor=PREFETCH,
            pin_memory=self.scale.on_gpu,
            multiprocessing_context="fork",
        )
        batches = iter(loader)
        # Untimed: the first batch, and all that were decoded while cuDNN prepared for it.
        for batch in itertools.islice(batches, 1 + workers * PREFETCH):
            self.run(batch)
        count, start_s = 0, time.perf_counter()
        for batch in batches:
            count += len(self.run(batch))
            if (seconds := time.perf_counter() - start_s) > self.scale.rounds * self.scale.turn_s:
                break
        return count / seconds
