"""Certificates, and a daemon that serves one."""

import http.client
import shlex
import ssl
import subprocess

from support.daemon import PATIENCE_S, Daemon


def certify(folder, name="localhost", days=2):
    """Writes cert.pem, which signs itself, and key.pem. Returns the flags that serve them."""
    folder.mkdir(exist_ok=True)
    cert, key = folder / "cert.pem", folder / "key.pem"
    make = shlex.split("openssl req -new -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj")
    make += [f"/CN={name}", "-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1", "-keyout", key]
    sign = shlex.split("openssl x509 -req -copy_extensions copy -days")
    sign += [str(days), "-signkey", key, "-out", cert]
    request = subprocess.run(make, capture_output=True, check=True).stdout
    subprocess.run(sign, input=request, capture_output=True, check=True)
    return "--tls-cert", cert, "--tls-key", key


class SecureDaemon(Daemon):
    def __init__(self, folder, *arguments, **options):
        flags = certify(folder)
        self.ca_file = flags[1]
        self.tls = ssl.create_default_context(cafile=self.ca_file)
        super().__init__(*arguments, *flags, **options)

    def connect(self):
        return http.client.HTTPSConnection(*self.address, timeout=PATIENCE_S, context=self.tls)
