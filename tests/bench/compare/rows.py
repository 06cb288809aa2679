"""The benchmark's rows: who does what work, and the targets."""

import dataclasses
import functools
from statistics import median

from bench.compare import in_process, load, servers, transports, zoo
from bench.compare.in_process import ENGINES
from bench.compare.results import RATE, Figure, take_turns
from bench.compare.workloads import SIZES, FromZoo, photo
from bench.machine import THREADS
from bench.peers.engines import ONNX_RUNTIME, OPENVINO, TORCHSCRIPT

OURS, KERNELS_OFF, AS_JSON = "saccade", "saccade, kernels off", "saccade, JSON"
AS_HTTP_1, WITHOUT_TLS = "saccade, HTTP/1.1", "saccade, without TLS"
FASTAPI, FASTAPI_TORCH = "FastAPI", "FastAPI with TorchScript"
PEERS = [servers.FastApi, servers.LitServe, servers.TorchServe]
PEERS += [servers.Triton] if servers.Triton.home() else []
PEER_NAMES = [peer.name for peer in PEERS]


class Stage:
    """Where one row is measured. Its servers live as long as `stack`."""

    def __init__(self, row, workloads, stack, flags, rounds, formats):
        self.row, self.workloads, self.stack, self.flags = row, workloads, stack, flags
        self.chosen_rounds, self.formats = rounds, formats
        self.servers = {}

    def start(self, name, server):
        self.servers[name] = self.stack.enter_context(server)
        return server

    def start_saccade(self, workload):
        self.start(OURS, servers.Saccade(workload, self.flags))
        self.start(KERNELS_OFF, servers.Saccade(workload, [*self.flags, "--kernels", "off"]))

    def start_peers(self, workload, workers, max_batch=1):
        settings = in_process.fastest_settings(workload, workers)
        settings.max_batch = max_batch
        for peer in PEERS:
            self.start(peer.name, peer(workload, settings))

    def each_server(self, turn, *arguments, names=None):
        names = names or self.servers
        return {name: functools.partial(turn, self.servers[name], *arguments) for name in names}

    def warm_up(self, turn, *arguments):
        for take_turn in self.each_server(turn, *arguments).values():
            take_turn()
        for server in self.servers.values():
            server.memory_mb.clear()

    def measure(self, work, unit, contenders, rounds=5, percentile=None):
        figures = take_turns(contenders, self.chosen_rounds or rounds, percentile)
        measure = self.row.add(work, unit, figures)
        if KERNELS_OFF in figures:
            self.row.compare([KERNELS_OFF], 1)
        return measure

    def measure_latency(self, work, others, rounds=5):
        return self.measure(work, "ms", self.each_server(load.one_client) | others, rounds)

    def measure_tail(self, work, peers, count, rounds=3):
        """At half the rate of the slowest server in the row's first measure."""
        first = self.row.measures[0]
        values = [first.figures[name].value for name in (OURS, *peers)]
        capacity = min(values) if first.unit == RATE else 1000 / max(values)
        rate = float(f"{capacity / 2:.2g}")
        turns = self.each_server(load.paced, rate, count, names=[OURS, *peers])
        total = count * (self.chosen_rounds or rounds)
        work = f"{work}: 99th percentile of {total} requests, at {rate:g} a second"
        self.measure(work, "ms", turns, rounds, percentile=99)
        self.row.compare(peers)

    def note_memory(self, work):
        readings = {name: server.memory_mb for name, server in self.servers.items()}
        figures = {name: Figure(median(each), each) for name, each in readings.items()}
        self.row.add(f"{work}: memory", "MB", figures)

    def note_servers(self):
        for name, server in self.servers.items():
            self.row.settings[name] = server.describe()
            if seen := server.stages_ms:
                self.row.stages_ms[name] = {key: median(s[key] for s in seen) for key in seen[0]}


def in_format(suffix):
    return f"{OURS}, {zoo.FORMATS[suffix]}"


def from_zoo(name, stage):
    model = zoo.MODELS[name]
    for suffix in stage.formats:
        workload = FromZoo(name, suffix)
        stage.start(in_format(suffix), servers.Saccade(workload, stage.flags))
    stage.measure_latency(model.title, in_process.bare_networks(workload))
    for ours in stage.servers:
        stage.row.compare(ENGINES, model.target, ours)
        if model.target_to_onnx_runtime:
            stage.row.compare([ONNX_RUNTIME], model.target_to_onnx_runtime, ours)


def superpoint(stage):
    workload = stage.workloads.magic_leap
    stage.start_saccade(workload)
    stage.start(AS_JSON, servers.Saccade(workload, stage.flags, "json"))
    stage.start_peers(workload, workers=1)
    others = in_process.bare_networks(workload) | in_process.eager(workload)
    others |= in_process.optimised(workload)
    latency = stage.measure_latency("SuperPoint, 640x480", others, rounds=7)
    stage.row.compare([ONNX_RUNTIME], 4)
    stage.row.compare([OPENVINO], 3)
    stage.row.compare(PEER_NAMES)
    stage.row.compare([AS_JSON])
    stage.measure_tail("SuperPoint", [latency.best(PEER_NAMES)], count=8)


def pautrat(stage):
    workload = stage.workloads.pautrat
    stage.start_saccade(workload)
    others = in_process.bare_networks(workload)
    stage.measure_latency("SuperPoint, Pautrat's layout", others, rounds=7)
    stage.row.compare(ENGINES, 3)


def sizes(stage):
    workload = stage.workloads.magic_leap
    server, turns = stage.start(OURS, servers.Saccade(workload, stage.flags)), {}

    def per_megapixel(resized, megapixels):
        return [time_ms / megapixels for time_ms in load.one_client(server, resized)]

    for width, height in SIZES:
        resized = dataclasses.replace(workload, body=photo(width, height))
        turn = functools.partial(per_megapixel, resized, width * height / 1e6)
        turns[f"{OURS} at {width}x{height}"] = turn
        turn()
    stage.measure("SuperPoint, for each megapixel", "ms", turns)
    usual, *others = turns
    for name in others:
        stage.row.compare([usual], 1 / 1.15, ours=name)


def superpoint_8(stage):
    workload, work = stage.workloads.magic_leap, "SuperPoint, 8 clients"
    stage.start(OURS, servers.Saccade(workload, stage.flags))
    stage.start_peers(workload, workers=THREADS)
    stage.warm_up(load.many_clients, 8, 2 * THREADS)
    stage.measure(work, RATE, stage.each_server(load.many_clients, 8, 6 * THREADS), 3)
    stage.row.compare(PEER_NAMES, 3)
    stage.note_memory(work)
    stage.row.compare(PEER_NAMES)


def resnet18_servers(stage):
    workload = stage.workloads.resnet18
    stage.start_saccade(workload)
    stage.start_peers(workload, workers=1)
    others = in_process.bare_networks(workload) | in_process.eager(workload)
    stage.measure_latency("ResNet-18", others | in_process.optimised(workload))
    stage.row.compare(ENGINES, 1.1)
    stage.row.compare(PEER_NAMES)
    stage.measure_tail("ResNet-18", PEER_NAMES, count=34)


def resnet18_16(stage):
    workload, count = stage.workloads.resnet18, 24 * THREADS
    stage.start_saccade(workload)
    stage.warm_up(load.many_clients, 16, count)
    turns = stage.each_server(load.many_clients, 16, count)
    for engine in ENGINES:
        best = in_process.best_throughput(workload, engine, 16)
        stage.row.settings[engine] = f"{best.settings}; batches of {len(best.batch)}"
        turns[engine] = functools.partial(best, count)
    stage.measure("ResNet-18, 16 clients", RATE, turns)
    stage.row.compare(ENGINES, 1.4)


def alike(stage):
    workload = stage.workloads.alike
    stage.start_saccade(workload)
    same_file = in_process.as_saved(workload) | in_process.optimised(workload)
    stage.measure_latency("ALIKE-T, 640x480", same_file | in_process.bare_networks(workload))
    stage.row.compare(same_file, 2)
    stage.row.compare(ENGINES)


def small_cnn(stage):
    workload = stage.workloads.small_cnn
    stage.start_saccade(workload)
    stage.start_peers(workload, workers=THREADS, max_batch=8)
    torchscript = in_process.settings_for(workload, TORCHSCRIPT, workers=THREADS)
    stage.start(FASTAPI_TORCH, servers.FastApi(workload, torchscript))
    stage.warm_up(load.wrk, 16)
    stage.measure("A 21 MFLOP CNN, 16 connections", RATE, stage.each_server(load.wrk, 16))
    stage.row.compare(PEER_NAMES, 2.2)
    stage.row.compare([FASTAPI_TORCH])
    stage.note_memory("A 21 MFLOP CNN")
    stage.row.compare(PEER_NAMES)
    stage.measure_tail("A 21 MFLOP CNN", PEER_NAMES, count=150)


def nothing(stage):
    workload = stage.workloads.nothing
    ours = stage.start(OURS, servers.Saccade(workload, stage.flags))
    with ours.connect() as connection:
        reply = connection.exchange(ours.request(workload.body)).kept()
    teams = {"nginx, one worker": 1, "nginx, a worker for each core": THREADS}
    for name, workers in teams.items():
        stage.start(name, servers.Nginx(workload, workers, reply.body))
    stage.measure("A model that does nothing", RATE, stage.each_server(load.wrk, 16))
    stage.row.compare(teams, 0.5)


def grpc(stage):
    workload = stage.workloads.small_cnn
    ours = stage.start(OURS, transports.GrpcSaccade(workload, stage.flags))
    contenders = {OURS: (ours, "grpc"), AS_HTTP_1: (ours, "http")}
    if servers.Triton.home():
        settings = in_process.fastest_settings(workload, THREADS)
        settings.max_batch = 8
        triton = stage.start(servers.Triton.name, transports.GrpcTriton(workload, settings))
        contenders[triton.name] = triton, "grpc"
    turns = {}
    for name, (server, protocol) in contenders.items():  # Each gets the client's faster mode.
        modes = [functools.partial(transports.analyzer, server, protocol, 16, a) for a in (0, 1)]
        turns[name] = max(modes, key=lambda turn: turn())
    stage.measure("A 21 MFLOP CNN over gRPC, 16 requests at once", RATE, turns, rounds=3)
    stage.row.compare([AS_HTTP_1], 0.9)
    if servers.Triton.home():
        stage.row.compare([servers.Triton.name], 2)


def http2(stage):
    works = {
        "A 21 MFLOP CNN": stage.workloads.small_cnn,
        "A model that does nothing": stage.workloads.nothing,
    }
    for work, workload in works.items():
        with servers.Saccade(workload, stage.flags) as server:
            turns = {
                OURS: functools.partial(transports.h2load, server, "-c1", "-m16"),
                AS_HTTP_1: functools.partial(transports.h2load, server, "-c16", "--h1"),
            }
            stage.measure(f"{work}, 16 streams of HTTP/2", RATE, turns)
        stage.row.compare([AS_HTTP_1])


def tls(stage):
    workload = stage.workloads.magic_leap
    stage.start(OURS, transports.SecureSaccade(workload, stage.flags))
    stage.start(WITHOUT_TLS, servers.Saccade(workload, stage.flags))
    stage.measure_latency("SuperPoint over TLS", {}, rounds=15)
    stage.row.compare([WITHOUT_TLS], 1 / 1.05)


def ready(stage):
    workload = stage.workloads.built_in
    settings = in_process.settings_for(workload, ONNX_RUNTIME)  # It starts sooner than OpenVINO.
    everyone = {OURS: servers.Saccade(workload, stage.flags, built_in=True)}
    everyone |= {peer.name: peer(workload, settings) for peer in PEERS}
    torchscript = in_process.settings_for(workload, TORCHSCRIPT)
    everyone[FASTAPI_TORCH] = servers.FastApi(workload, torchscript)

    def start_and_stop(name):
        with everyone[name] as server:
            stage.row.settings[name] = server.describe()
            return [1000 * server.first_answer_s]

    turns = {name: functools.partial(start_and_stop, name) for name in everyone}
    for name in (OURS, FASTAPI, FASTAPI_TORCH):  # Puts their files in the page cache.
        turns[name]()
    stage.measure("The built-in model, from start to first answer", "ms", turns, rounds=3)
    stage.row.compare([FASTAPI], 2)
    stage.row.compare([FASTAPI_TORCH], 2)


ROWS = {
    **{name: functools.partial(from_zoo, name) for name in zoo.MODELS},
    "superpoint": superpoint,
    "pautrat": pautrat,
    "sizes": sizes,
    "superpoint-8": superpoint_8,
    "resnet18-servers": resnet18_servers,
    "resnet18-16": resnet18_16,
    "alike": alike,
    "small-cnn": small_cnn,
    "nothing": nothing,
    "grpc": grpc,
    "http2": http2,
    "tls": tls,
    "ready": ready,
}
