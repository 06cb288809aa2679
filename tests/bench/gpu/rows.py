"""The rows that send photographs. Each checks answers before it is timed, and again under load."""

import shutil
import time
from statistics import mean, median

from bench.gpu.load import for_at_most, generate
from bench.gpu.peer import Peer
from bench.gpu.report import MS, RATE, figure, print_client, print_stages

CHECKED = 2  # photographs before each row. A right answer takes the CPU up to a second.
UNSEEN_ALONE, UNSEEN_TOGETHER = 40, 480  # sizes in a turn


class Rows:
    def __init__(self, daemon, scale, report):
        self.daemon, self.scale, self.report = daemon, scale, report
        self.logged = 0

    def print_log(self):
        log = self.daemon.log()
        print(log[self.logged :], end="")
        self.logged = len(log)

    def checked_peer(self, workload):
        peer, jpegs = Peer(workload, self.scale), workload.take(CHECKED)[:CHECKED]
        ours, theirs = [], []
        for jpeg in jpegs:
            reply = self.daemon.request("POST", workload.path, jpeg)
            assert reply.status == 200, reply.body
            ours.append(workload.check_reply(reply.body, jpeg))
            theirs.append(workload.check(peer.answer(jpeg), jpeg))
        sent_kb, received_kb = mean(map(len, workload.jpegs)) / 1000, len(reply.body) / 1000
        print(f"  requests of {figure(sent_kb)} kB, replies of {figure(received_kb)} kB")
        for name, errors in (("saccade", ours), ("PyTorch", theirs)):
            print(f"  {name} against float32 on the CPU:", workload.model.error.format(max(errors)))
        return peer

    def turn(self, workload, jpegs, clients, meanwhile=None):
        meanwhile = meanwhile or for_at_most(self.scale.turn_s)
        port = self.daemon.address[1]
        turn = generate(port, workload.path, jpegs, clients, meanwhile, workload.unseen)
        assert turn.replies
        for reply, jpeg in turn.replies:
            workload.check_reply(reply, jpeg)
        return turn

    def sets(self, workload, unseen_count):
        """The photographs for each turn, of which the first is untimed."""
        count = max(4, self.scale.count(unseen_count))
        return [workload.take(count) for _ in range(1 + self.scale.rounds)]

    def conclude(self, turns, *result):
        self.report.result(*result)
        print_stages(turns)
        print_client(turns)
        self.print_log()

    def latency(self, title, workload, target_ms):
        with self.report.row(f"{title}, one client"):
            peer = self.checked_peer(workload)
            pairs = [
                (self.turn(workload, jpegs, 1), peer.latency_ms(jpegs))
                for jpegs in self.sets(workload, UNSEEN_ALONE)
            ]
            turns, theirs = zip(*pairs[1:], strict=True)
            ours = [median(turn.latencies_ms) for turn in turns]
            self.conclude(turns, MS, ours, theirs, target_ms)

    def rate(self, title, workload, clients, target):
        clients = self.scale.count(clients)
        with self.report.row(f"{title}, {clients} clients"):
            peer, sets = self.checked_peer(workload), self.sets(workload, UNSEEN_TOGETHER)
            turns = [self.turn(workload, jpegs, clients) for jpegs in sets][1:]
            theirs = peer.rate([jpeg for jpegs in sets for jpeg in jpegs])
            self.conclude(turns, RATE, [turn.rate for turn in turns], [theirs], target)

    def loading(self, title, workload, second, folder):
        """One client's longest wait while the daemon loads a second model into its folder."""
        span_s = []

        def load(_generator):
            time.sleep(self.scale.turn_s)
            shutil.copy(second.path, folder)
            span_s.append(time.monotonic())
            reply = self.daemon.request("POST", f"/models/load?model={second.name}")
            span_s.append(time.monotonic())
            assert reply.status == 200, reply.body

        with self.report.row(f"{title}, longest request while {second.name} loads"):
            turn = self.turn(workload, workload.jpegs, 1, load)
            start_s, end_s = span_s
            before = turn.latencies_ms[turn.ends_s <= start_s]
            during = turn.latencies_ms[(turn.ends_s > start_s) & (turn.starts_s < end_s)]
            self.report.result(MS, [during.max()])
            print(f"  loading took {figure(end_s - start_s)} s")
            for name, times in (("before", before), ("meanwhile", during)):
                if len(times):
                    middle, longest = figure(median(times)), figure(times.max())
                    print(f"  {name}: {len(times):,} requests, median {middle}, longest {longest}")
            self.print_log()
