"""Which actions run, how often, and on how many threads."""

import random
import threading
import time
import traceback
from dataclasses import dataclass, field

from soak import changes, manners, multiplexed, protocols, singles, streams
from soak.world import CLIENT_TIMEOUT_S

# Each action, and its cards in a deck that is shuffled and played through.
CLIENTS = {
    singles.good: 12,
    singles.pipelined: 2,
    singles.chunked: 2,
    singles.burst: 3,
    singles.latest: 1,
    singles.deadline: 1,
    singles.bad_file: 4,
    singles.bad_head: 4,
    singles.stranger: 2,
    singles.guest: 3,
    singles.monitor: 1,
    singles.scrape: 1,
    manners.exit_at_once: 1,
    manners.leave_in_head: 1,
    manners.leave_in_body: 2,
    manners.leave_in_work: 4,
    manners.leave_in_reply: 1,
    manners.slow_sender: 1,
    manners.slow_reader: 1,
    manners.half_closed: 2,
    manners.cut_short: 2,
    streams.tar_stream: 2,
    streams.form_stream: 2,
    streams.latest_stream: 1,
    streams.spilled_stream: 1,
    streams.duplex_stream: 1,
    streams.cut_stream: 1,
    streams.abandoned_stream: 2,
    protocols.oip_batch: 4,
    protocols.torchserve: 2,
    protocols.leave_a_bundle: 4,
    protocols.leave_an_inquiry: 1,
    multiplexed.http2_requests: 3,
    multiplexed.grpc_calls: 3,
    multiplexed.grpc_stream: 2,
    multiplexed.leave_calls: 3,
    multiplexed.leave_in_handshake: 1,
}
OPERATOR = {
    changes.swap: 1,
    changes.corrupt_swap: 1,
    changes.unload_and_load: 1,
    changes.rotate_token: 1,
}
STALLERS = {manners.stalled: 1}
ACTIONS = [action.__name__ for action in CLIENTS | OPERATOR | STALLERS]

# An action cannot force these, but a run without them has not tried what it claims to.
OUTCOMES = ["superseded", "deadline_exceeded", "unknown_model"]
OVERTIME_S = 120  # For a slow machine to get through one of everything.


@dataclass
class Lane:
    """Threads that draw from one deck. The seed fixes its actions, but not how they interleave."""

    name: str
    cards: dict
    threads: int = 1
    pause_s: float = 0
    needs_s: float = 0  # It starts nothing with less time left.
    drawn: int = 0
    deck: list = field(default_factory=list)

    def draw(self, seed):
        rng = random.Random(f"{seed} {self.name} {self.drawn}")
        if not self.deck:
            self.deck = [action for action, count in self.cards.items() for _ in range(count)]
            random.Random(f"{seed} deck {self.drawn}").shuffle(self.deck)
        self.drawn += 1
        return self.deck.pop(), self.drawn, rng


class Mix:
    def __init__(self, world, seed, only=None):
        def chosen(cards):
            return {action: n for action, n in cards.items() if action.__name__ in self.required}

        self.world, self.seed = world, seed
        self.required = only or ACTIONS + OUTCOMES
        lanes = [
            Lane("clients", chosen(CLIENTS), threads=6),
            Lane("operator", chosen(OPERATOR), pause_s=0.2),
            Lane("stallers", chosen(STALLERS), needs_s=CLIENT_TIMEOUT_S),
        ]
        self.lanes = [lane for lane in lanes if lane.cards]
        self.faults, self.lock = [], threading.Lock()

    def missing(self):
        return [name for name in self.required if not self.world.counts[name]]

    def goes_on(self, lane, end):
        if self.faults:
            return False
        if any(not self.world.counts[action.__name__] for action in lane.cards):
            return time.monotonic() < end + OVERTIME_S
        overtime = OVERTIME_S if self.missing() and not lane.needs_s else 0
        return time.monotonic() + lane.needs_s < end + overtime

    def play(self, lane, end):
        while self.goes_on(lane, end):
            with self.lock:
                action, number, rng = lane.draw(self.seed)
            try:
                action(self.world, rng)
                self.world.count(action.__name__)
            except Exception:
                where = f"{action.__name__}, action {number} of the {lane.name}"
                self.faults.append(f"{where}:\n{traceback.format_exc()}")
            time.sleep(lane.pause_s)

    def run(self, seconds):
        """Returns once every action has ended. The first fault stops it."""
        end = time.monotonic() + seconds
        threads = [
            threading.Thread(target=self.play, args=(lane, end), daemon=True)
            for lane in self.lanes
            for _ in range(lane.threads)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
