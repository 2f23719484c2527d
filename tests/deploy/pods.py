"""Stands in for a kubelet: runs this machine's programs as an admitted pod's containers say.

A container gets its command, variables, user, groups, volumes and read-only root through
bubblewrap. It gets no image, limits or seccomp profile, and all pods share one network.
"""

import base64
import http.client
import os
import signal
import ssl
import subprocess
from pathlib import Path

from api_server import ApiServer, Object
from harness.postgres import program
from harness.support import PATIENCE_S, binary, wait_until

# What the official PostgreSQL image's entry point does with a new data folder.
POSTGRES_ENTRY_POINT = """
echo "$POSTGRES_PASSWORD" >/var/run/postgresql/password
initdb -U postgres --pwfile=/var/run/postgresql/password --auth-host=scram-sha-256 -E UTF8 -N
pg_ctl start -o '-c listen_addresses='
for file in /docker-entrypoint-initdb.d/*.sql; do psql -U postgres -v ON_ERROR_STOP=1 -f $file; done
pg_ctl stop
exec "$@"
"""


class Pod:
    def __init__(self, api: ApiServer, pod: Object, folder: Path) -> None:
        self._api = api
        self._namespace: str = pod["metadata"]["namespace"]
        self.spec: Object = pod["spec"]
        self.folder = folder
        for volume in self.spec["volumes"]:
            self._make_volume(volume)

    def _data(self, kind: str, name: str) -> dict[str, str]:
        data: dict[str, str] = self._api.get(self._namespace, kind, name)["data"]
        if kind == "secret":
            return {key: base64.b64decode(value).decode() for key, value in data.items()}
        return data

    def _files(self, volume: Object) -> tuple[dict[str, str], int]:
        if source := volume.get("configMap"):
            files = self._data("configmap", source["name"])
        elif source := volume.get("secret"):
            files = self._data("secret", source["secretName"])
        else:
            assert "emptyDir" in volume, volume
            return {}, 0
        if "items" in source:
            wanted = [i for i in source["items"] if i["key"] in files or not source.get("optional")]
            files = {item["path"]: files[item["key"]] for item in wanted}
        return files, source["defaultMode"]

    def _make_volume(self, volume: Object) -> None:
        folder = self.folder / volume["name"]
        folder.mkdir()
        os.chown(folder, 0, self.spec["securityContext"]["fsGroup"])
        folder.chmod(0o2777)
        files, mode = self._files(volume)
        for name, text in files.items():
            (folder / name).write_text(text)
            (folder / name).chmod(mode)

    def environment(self, container: Object) -> dict[str, str]:
        variables = {"PATH": f"/usr/local/bin:{program('postgres').parent}:/usr/bin"}
        for source in container.get("envFrom", []):
            variables |= self._data("secret", source["secretRef"]["name"])
        for variable in container.get("env", []):
            if secret := variable.get("valueFrom", {}).get("secretKeyRef"):
                variables[variable["name"]] = self._data("secret", secret["name"])[secret["key"]]
            else:
                variables[variable["name"]] = variable["value"]
        return variables

    def mounts(self, container: Object, user: int) -> list[str]:
        services = self._api.get(self._namespace, "services")["items"]
        names = " ".join(service["metadata"]["name"] for service in services)
        etc = self.folder / f"etc-{container['name']}"
        etc.mkdir(exist_ok=True)
        (etc / "hosts").write_text(f"127.0.0.1 localhost {names}\n")
        (etc / "passwd").write_text(f"user:x:{user}:{user}::/:/bin/sh\n")
        read_only = {path: path for path in ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives")}
        read_only |= {"/etc/hosts": f"{etc}/hosts", "/etc/passwd": f"{etc}/passwd"}
        read_only |= {"/usr/local/bin": str(Path(binary("carpoold")).parent)}
        mounts = [("--ro-bind-try", source, path) for path, source in read_only.items()]
        for mount in container["volumeMounts"]:
            how = "--ro-bind" if mount.get("readOnly") else "--bind"
            mounts.append((how, str(self.folder / mount["name"]), mount["mountPath"]))
        # Left to itself, bubblewrap would make the folders above a mount for root alone.
        return [
            word
            for how, source, path in mounts
            for word in ("--perms", "0755", "--dir", str(Path(path).parent), how, source, path)
        ]

    def container(self, name: str) -> "Container":
        specs = self.spec.get("initContainers", []) + self.spec["containers"]
        return Container(self, next(spec for spec in specs if spec["name"] == name))


class Container:
    """As a context manager it runs the container's command, until its first probe has passed."""

    def __init__(self, pod: Pod, spec: Object) -> None:
        self.spec = spec
        self._log_path = pod.folder / f"{spec['name']}.log"
        self._environment = pod.environment(spec)
        security = pod.spec["securityContext"] | spec["securityContext"]
        self._sandbox = ["bwrap", *pod.mounts(spec, security["runAsUser"]), "--chdir", "/"]
        self._sandbox += ["--proc", "/proc", "--dev", "/dev", "--chmod", "1777", "/dev/shm"]
        if security["readOnlyRootFilesystem"]:
            self._sandbox += ["--remount-ro", "/"]
        self._sandbox += ["setpriv", "--no-new-privs", "--bounding-set=-all", "--inh-caps=-all"]
        self._sandbox += [f"--reuid={security['runAsUser']}", f"--regid={security['runAsGroup']}"]
        self._sandbox += [f"--groups={security['fsGroup']}", "env", "--default-signal", "-i"]
        self._sandbox += [f"{name}={value}" for name, value in self._environment.items()]

    @property
    def log(self) -> str:
        return self._log_path.read_text()

    def execute(self, *command: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [*self._sandbox, *command], capture_output=True, text=True, timeout=PATIENCE_S
        )

    def passes(self, probe_name: str) -> bool:
        probe = self.spec[probe_name]
        if "exec" in probe:
            return self.execute(*probe["exec"]["command"]).returncode == 0
        get = probe["httpGet"]
        assert get["scheme"] == "HTTPS"
        [port] = (p["containerPort"] for p in self.spec["ports"] if p["name"] == get["port"])
        # Like a kubelet, it has no token and trusts any certificate.
        unverified = ssl.create_default_context()
        unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
        connection = http.client.HTTPSConnection("127.0.0.1", port, timeout=5, context=unverified)
        try:
            connection.request("GET", get["path"])
            return 200 <= connection.getresponse().status < 400
        except OSError:
            return False
        finally:
            connection.close()

    def _has_started(self) -> bool:
        assert self.process.poll() is None, self.log
        return self.passes("startupProbe" if "startupProbe" in self.spec else "readinessProbe")

    def send_signal(self, number: int) -> None:
        """To the container's program, which is bubblewrap's child."""
        pid = self.process.pid
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            os.kill(int(child), number)

    def __enter__(self) -> "Container":
        entry_point = self.spec.get("command", ["sh", "-ec", POSTGRES_ENTRY_POINT, "-"])
        command = [*self._sandbox, *entry_point, *self.spec.get("args", [])]
        with self._log_path.open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            wait_until(self._has_started, f"{self.spec['name']} to start")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        if self.process.poll() is None:
            self.send_signal(signal.SIGINT)
        self.process.wait(PATIENCE_S)
