"""A real kube-apiserver with its etcd, on loopback. Nothing acts on the objects that it stores."""

import contextlib
import json
import secrets
import subprocess
from pathlib import Path
from typing import Any

from harness.support import free_port, wait_until

Object = dict[str, Any]


class RefusedError(Exception):
    """kubectl failed, or the server warned."""


class ApiServer:
    def __init__(self, folder: Path, cleanup: contextlib.ExitStack) -> None:
        self._folder = folder
        self._cleanup = cleanup
        self._port = free_port()
        self._token = secrets.token_hex()
        self._start_api(self._start_etcd())
        wait_until(self._is_ready, f"kube-apiserver, whose log is in {folder}", 300)

    def _start(self, program: str, flags: dict[str, object]) -> None:
        command = [program, *(f"--{name}={value}" for name, value in flags.items())]
        with (self._folder / f"{program}.log").open("wb") as log:
            process = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log)
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)

    def _start_etcd(self) -> str:
        url = f"http://127.0.0.1:{free_port()}"
        flags: dict[str, object] = {
            "listen-client-urls": url,
            "advertise-client-urls": url,
            "listen-peer-urls": f"http://127.0.0.1:{free_port()}",
            "unsafe-no-fsync": "true",
        }
        self._start("etcd", flags)
        return url

    def _start_api(self, etcd_url: str) -> None:
        (self._folder / "tokens.csv").write_text(f"{self._token},admin,1,system:masters\n")
        subprocess.run(["openssl", "genrsa", "-out", "accounts.key"], cwd=self._folder, check=True)
        flags: dict[str, object] = {
            "etcd-servers": etcd_url,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "secure-port": self._port,
            "cert-dir": ".",
            "token-auth-file": "tokens.csv",
            "authorization-mode": "RBAC",
            "service-account-issuer": "https://localhost",
            "service-account-key-file": "accounts.key",
            "service-account-signing-key-file": "accounts.key",
            "service-cluster-ip-range": "10.96.0.0/24",
        }
        self._start("kube-apiserver", flags)

    def _is_ready(self) -> bool:
        try:
            return self.kubectl("get", "--raw=/readyz") == "ok"
        except RefusedError:
            return False

    def kubectl(self, *arguments: str, stdin: str = "") -> str:
        command = [
            "kubectl",
            "--kubeconfig=/dev/null",
            f"--server=https://127.0.0.1:{self._port}",
            f"--certificate-authority={self._folder}/apiserver.crt",
            f"--token={self._token}",
            f"--cache-dir={self._folder}/cache",
            "--warnings-as-errors",
            *arguments,
        ]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise RefusedError(done.stderr)
        return done.stdout

    def get(self, namespace: str, kind: str, name: str = "") -> Object:
        """One object or, without a name, a list with `items`."""
        wanted = f"{kind}/{name}" if name else kind
        found: Object = json.loads(self.kubectl("get", wanted, "-n", namespace, "-o", "json"))
        return found

    def apply(self, namespace: str, manifests: str) -> None:
        self.kubectl("apply", "--validate=strict", "-n", namespace, "-f", "-", stdin=manifests)

    def admit(self, namespace: str, template: Object) -> Object:
        """The pod that a template becomes. Pod Security refuses only pods, never a Deployment."""
        metadata = template["metadata"] | {"generateName": "pod-"}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}
        create = ["create", "--dry-run=server", "-n", namespace, "-o", "json", "-f", "-"]
        admitted: Object = json.loads(self.kubectl(*create, stdin=json.dumps(pod)))
        return admitted
