"""A carpoold that asks for TLS and a token."""

import dataclasses
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from .process import output_of
from .rig import Rig
from .servers import LOOPBACK, Server, carpoold


@contextmanager
def carpoold_secured(rig: Rig) -> Iterator[Server]:
    cert, key, token = (rig.scratch / name for name in ("server.crt", "server.key", "token"))
    new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", key]
    subject = ["-subj", "/CN=bench", "-addext", f"subjectAltName=IP:{LOOPBACK}"]
    output_of(["openssl", "req", "-x509", *new_key, *subject, "-out", cert])
    token.write_text(secrets.token_hex())
    settings = {
        "tls": {"cert": str(cert), "key": str(key)},
        "access": [{"name": "bench", "token_file": str(token), "read": ["*"], "write": ["*"]}],
    }
    with carpoold(settings=settings)(rig) as server:
        yield dataclasses.replace(server, grpc_flags=("--ca-file", cert, "--token-file", token))
