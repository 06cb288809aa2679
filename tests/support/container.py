"""Runs an image as `docker run` would, with runc, which is what Docker itself calls."""

import http.client
import json
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from support.daemon import PATIENCE_S, send, wait_until
from support.namespaces import run

PERIOD_US = 100_000


class Container:
    """Its root is read-only, and it has no capabilities. `volumes` go from inside to outside."""

    def __init__(self, image, network, *arguments, user=None, volumes=None, limits=None, **env):
        self.image, self.network = image, network
        self.headers = {}  # which `request` adds to its own
        # Not loopback, since a published port's connections do not come to that.
        self.address = (network.address, int(next(iter(image.config["ExposedPorts"]))[:-4]))
        self.folder = tempfile.TemporaryDirectory(prefix="saccade-container-")
        self.bundle = Path(self.folder.name)
        self.name = self.bundle.name
        self.runc = ("runc", "--root", self.bundle / "state")

        run("runc", "spec", "--bundle", self.bundle)
        spec = json.loads((self.bundle / "config.json").read_text())
        spec["root"] = {"path": str(image.root), "readonly": True}
        spec["process"] = self._process(arguments, user, env)
        for inside, outside in (volumes or {}).items():
            bind = {"type": "bind", "source": str(outside), "options": ["bind"]}
            spec["mounts"].append({"destination": inside, **bind})
        for namespace in spec["linux"]["namespaces"]:
            if namespace["type"] == "network":
                namespace["path"] = network.path
        # A relative path keeps it within the limits that this process has.
        spec["linux"]["cgroupsPath"] = self.name
        if limits:
            cpus, memory = limits
            spec["linux"]["resources"]["cpu"] = {
                "quota": int(cpus * PERIOD_US),
                "period": PERIOD_US,
            }
            spec["linux"]["resources"]["memory"] = {"limit": memory}
        (self.bundle / "config.json").write_text(json.dumps(spec))

        with (self.bundle / "log").open("w") as log:
            command = [*self.runc, "run", "--bundle", self.bundle, self.name]
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def _process(self, arguments, user, env):
        config = self.image.config
        uid, gid = map(int, (user or config["User"]).split(":"))
        variables = dict(each.split("=", 1) for each in config["Env"]) | env
        return {
            "args": [*config["Entrypoint"], *(arguments or config["Cmd"])],
            "env": [f"{name}={value}" for name, value in variables.items()],
            "cwd": config["WorkingDir"],
            "user": {"uid": uid, "gid": gid},
            "capabilities": {},
            "noNewPrivileges": True,
        }

    def log(self):
        return (self.bundle / "log").read_text()

    def wait_for_log(self, text):
        wait_until(lambda: self.process.poll() is not None or text in self.log(), text)
        assert text in self.log(), self.log()

    def wait_until_ready(self):
        self.wait_for_log("  try  ")

    def exec(self, *command, **options):
        return run(*self.runc, "exec", self.name, *command, **options)

    def check_health(self):
        kind, *command = self.image.config["Healthcheck"]["Test"]
        assert kind == "CMD"
        return self.exec(*command, "--timeout-s", PATIENCE_S, check=False)

    def signal(self, name):
        run(*self.runc, "kill", self.name, name)

    def connect(self):
        connection = http.client.HTTPConnection(*self.address, timeout=PATIENCE_S)
        with self.network.entered():
            connection.connect()
        return connection

    def request(self, method, path, body=None, headers=None):
        with closing(self.connect()) as connection:
            return send(connection, method, path, body, self.headers | (headers or {}))

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        with self.folder:
            print(self.log())  # pytest shows it after a failure.
            run(*self.runc, "delete", "--force", self.name, check=False)
            self.process.wait(PATIENCE_S)
