"""Certificates for tests, good and bad, made by the openssl command."""

import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

LOOPBACK = "DNS:localhost,IP:127.0.0.1"
NEW_KEY = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")


def openssl(*arguments: object) -> None:
    subprocess.run(["openssl", *map(str, arguments)], check=True, capture_output=True)


@dataclass(frozen=True)
class Pair:
    """The PEM files of a certificate and its key."""

    cert: Path
    key: Path


class Authority:
    """Signs certificates that serve a server and a client alike."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder = folder
        self.cert, self._key = folder / f"{name}.crt", folder / f"{name}.key"
        files = ("-keyout", self._key, "-out", self.cert)
        openssl("req", "-x509", *NEW_KEY, "-subj", f"/CN={name}", "-days", 2, *files)

    def issue(self, name: str, hosts: str = LOOPBACK, days: int = 2) -> Pair:
        """`name` is the common name and that of the files. With -1 days it has expired."""
        cert, key, request = (self._folder / f"{name}.{end}" for end in ("crt", "key", "csr"))
        subject = ("-subj", f"/CN={name}", "-addext", f"subjectAltName={hosts}")
        openssl("req", *NEW_KEY, *subject, "-keyout", key, "-out", request)
        signer = ("-CA", self.cert, "-CAkey", self._key, "-copy_extensions", "copy")
        openssl("x509", "-req", "-in", request, *signer, "-days", days, "-out", cert)
        return Pair(cert, key)


class Certificates:
    """`ca` has signed all of them but `foreign`. Each is made at first use."""

    def __init__(self, folder: Path) -> None:
        self.authority = Authority(folder, "ca")
        self.foreign_authority = Authority(folder, "foreign-ca")
        self.ca = self.authority.cert
        self.foreign_ca = self.foreign_authority.cert

    @cached_property
    def server(self) -> Pair:
        return self.authority.issue("server")

    @cached_property
    def client(self) -> Pair:
        return self.authority.issue("client")

    @cached_property
    def expired(self) -> Pair:
        return self.authority.issue("expired", days=-1)

    @cached_property
    def wrong_host(self) -> Pair:
        return self.authority.issue("wrong-host", hosts="DNS:elsewhere.invalid")

    @cached_property
    def foreign(self) -> Pair:
        return self.foreign_authority.issue("foreign")
