"""The daemon, its files, and what is known of its state. All threads share it."""

import functools
import secrets
import threading
from collections import Counter

from soak import items, models
from support.daemon import Daemon
from support.tls import SecureDaemon

CLIENT_TIMEOUT_S = 5
ALLOWED_ORIGIN = "https://app.example"


class History:
    """The states that something has been told to take. One thread changes it."""

    def __init__(self, state):
        self.states, self.confirmed = [state], 0

    def announce(self, state):
        self.states.append(state)

    def confirm(self):
        """The daemon has been seen in the last state, so it may never show an earlier one again."""
        self.confirmed = len(self.states) - 1

    def watch(self):
        """Call it before a request. What it returns gives the states that the reply may show."""
        first = self.confirmed
        return lambda: self.states[first:]


class World:
    """The model named `swapped` takes each filter's file in turn, and `spare` comes and goes."""

    def __init__(self, folder):
        self.filters = [models.Filter(seed) for seed in range(3)]
        self.models = dict(zip(("filter", "spare", "swapped"), self.filters, strict=True))
        self.models["classifier"] = models.Classifier()
        self.models["blender"] = models.Blender()
        self.models["superpoint-slim"] = models.SuperPoint()
        self.histories = {name: History(model) for name, model in self.models.items()}
        self.folder, self.socket_path = folder, folder / "socket"
        self.token = secrets.token_hex(16)
        self.guest_token = History(secrets.token_hex(16))
        self.digests = {}
        self.counts, self.lock = Counter(), threading.Lock()

    def write(self, name, data):
        new = self.folder / "new"
        new.touch(0o600)
        new.write_bytes(data)
        new.replace(self.folder / name)

    def write_tokens(self):
        self.write("tokens", f"{self.token}\n{self.guest_token.states[-1]}\n".encode())

    def start_daemon(self, with_tls):
        (self.folder / "models").mkdir()
        for name, model in self.models.items():
            self.write(f"models/{name}.pt", model.file)
        self.write_tokens()
        settings = {
            "listen": f"unix:{self.socket_path}",
            "token-file": self.folder / "tokens",
            "allow-origin": ALLOWED_ORIGIN,
            "max-body": items.MAX_BODY,
            "max-pixels": items.MAX_PIXELS,
            "client-timeout-s": CLIENT_TIMEOUT_S,
            "spill-folder": self.folder,
            "cache-memory": "8M",  # A large one would fill slowly, and look like a leak.
        }
        flags = [f"--{name}={value}" for name, value in settings.items()]
        kind = functools.partial(SecureDaemon, self.folder) if with_tls else Daemon
        self.daemon = kind(self.folder / "models", "--strict", "--allow-control", *flags)
        return self.daemon

    def get(self, path):
        reply = self.daemon.request("GET", path, headers={"Authorization": f"Bearer {self.token}"})
        assert reply.status == 200, (path, reply.body)
        return reply

    def listing(self):
        return self.get("/models").json()

    def served(self):
        """Each name's digest."""
        return {
            model["name"]: model["digest"]
            for model in self.listing()["models"]
            if "digest" in model
        }

    def learn_digests(self):
        self.digests = {digest: self.models[name] for name, digest in self.served().items()}
        assert len(self.digests) == len(self.models), self.digests

    def count(self, event):
        with self.lock:
            self.counts[event] += 1
