"""Times POST /match on two files of features against PyTorch in process.

Matches that are not PyTorch's end the run with an error.
"""

import argparse
import contextlib
import functools
from statistics import median

import numpy as np
import torch
from torch.nn import functional as F

from bench import machine
from bench.sift import turn
from support.daemon import Daemon, npz, send
from support.streams import tar

RATIO, TARGET = 0.9, 2
SIZES = [(300, 128), (1024, 256), (4096, 128), (4096, 256), (12000, 128)]


def in_pytorch(first, second):
    """As hloc's NearestNeighbor does it."""
    similarities = first @ second.T

    def nearest(axis):
        best, indices = similarities.topk(2, axis)
        closest, next_closest = (2 - 2 * best).unbind(axis)
        return torch.where(closest < RATIO**2 * next_closest, indices.select(axis, 0), -1)

    forth, back = nearest(1), nearest(0)
    (rows,) = torch.where((forth >= 0) & (back[forth] == torch.arange(len(first))))
    return torch.stack([rows, forth[rows]], 1).numpy()


def bare_pytorch(first, second):
    """Mutual nearest neighbours with no ratio test, which is quicker."""
    similarities = first @ second.T
    forth, back = similarities.max(1).indices, similarities.max(0).indices
    return torch.where(back[forth] == torch.arange(len(first)))


def measure(connection, count, width, rounds):
    first = F.normalize(torch.randn(count, width))
    second = F.normalize(first[torch.randperm(count)] + torch.randn(count, width) * 2 / width**0.5)
    points = np.zeros((count, 2), np.float32)
    body = tar(npz(keypoints=points, descriptors=each.numpy()) for each in (first, second))
    calls = [
        functools.partial(send, connection, "POST", f"/match?format=npz&ratio={RATIO}", body),
        functools.partial(in_pytorch, first, second),
        functools.partial(bare_pytorch, first, second),
    ]
    turns = [[turn(call) for call in calls] for _ in range(rounds)]
    (_, reply), (_, expected), _ = turns[0]
    ours, theirs = ({*map(tuple, each.tolist())} for each in (reply.arrays()["matches"], expected))
    assert theirs and len(ours ^ theirs) <= len(theirs) // 1000, "the matches differ"
    return [median(each[i][0] for each in turns) for i in range(len(calls))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="turns for each")
    parser.add_argument("--most", type=int, default=4096, help="descriptors in a set, up to 12000")
    options = parser.parse_args()
    torch.manual_seed(0)
    print(f"{machine.processor()}, PyTorch {torch.__version__}; median milliseconds")
    print(f"{'descriptors':14}{'saccade':>9}{'PyTorch':>9}{'no ratio':>10}  the faster to saccade")
    with Daemon() as daemon, contextlib.closing(daemon.connect()) as connection:
        for count, width in SIZES:
            if count > options.most:
                continue
            ours, *peers = measure(connection, count, width, options.rounds)
            ratio = min(peers) / ours
            verdict = f"  at least {TARGET}: {'met' if ratio >= TARGET else 'MISSED'}"
            row = f"{f'{count} x {width}':14}{ours:9.1f}{peers[0]:9.1f}{peers[1]:10.1f}{ratio:7.2f}"
            print(row + (verdict if count == 4096 else ""))


if __name__ == "__main__":
    main()
