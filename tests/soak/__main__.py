import argparse
import sys
import tempfile
import textwrap
from pathlib import Path

import torch

from soak import levels
from soak.mix import ACTIONS, Mix
from soak.world import World

WARMING_SHARE = 1 / 3  # Of the time, before the early quiet point.


def soak(world, options):
    """Returns the faults."""
    pid = world.daemon.process.pid
    world.learn_digests()
    mix = Mix(world, options.seed, options.only)
    mix.run(options.seconds * WARMING_SHARE)
    if mix.faults:
        return mix.faults
    early = levels.when_quiet(pid)
    mix.run(options.seconds * (1 - WARMING_SHARE))
    if mix.faults:
        return mix.faults
    late = levels.when_quiet(pid, early)
    rows = zip(early._fields, early, late, strict=True)
    print("early to late:", ", ".join(f"{name} {a} to {b}" for name, a, b in rows))
    faults = [f"{name} grew" for name in late.grown_since(early)]
    faults += [f"{model} is still held" for model in world.listing()["retiring"]]
    return faults + [f"{name} never happened" for name in mix.missing()]


def print_tally(counts):
    for title, is_action in (("actions", True), ("replies", False)):
        rows = [(name, n) for name, n in counts.most_common() if (name in ACTIONS) == is_action]
        text = ", ".join(f"{name}={n}" for name, n in rows)
        print(textwrap.fill(f"{title}: {text}", 100, subsequent_indent="  "))


def main():
    parser = argparse.ArgumentParser("soak", description=sys.modules["soak"].__doc__)
    parser.add_argument("--seconds", type=float, default=600, help="of traffic")
    parser.add_argument("--seed", type=int, default=1, help="an even one turns TLS on")
    parser.add_argument(
        "--only", nargs="+", choices=ACTIONS, metavar="ACTION", help="to narrow down a fault"
    )
    options = parser.parse_args()
    print(f"soak: {options.seconds:g} s, seed {options.seed}", flush=True)
    torch.set_num_threads(1)

    faults = []
    with tempfile.TemporaryDirectory() as folder:
        world = World(Path(folder))
        try:
            with world.start_daemon(with_tls=options.seed % 2 == 0) as daemon:
                faults += soak(world, options)
                if faults:
                    print("The daemon's log ends:", *daemon.log().splitlines()[-15:], sep="\n  ")
        except AssertionError as failure:  # The start or the exit, with the whole log.
            faults.append(f"the daemon failed:\n{str(failure)[-12000:]}")
    print_tally(world.counts)
    for fault in faults:
        print("FAULT:", fault)
    print(f"soak: {'FAILED' if faults else 'passed'}, seed {options.seed}")
    return 1 if faults else 0


sys.exit(main())
