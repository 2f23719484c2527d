"""The manifests on a real API server. Run by tests/deploy/kubernetes, in a network of its own."""

import contextlib
import json
import re
import shutil
import signal
import socket
import subprocess
import time

import pytest
from api_server import ApiServer, RefusedError
from harness.support import ROOT, binary, wait_until
from pods import Pod

BASES, TRIAL = "bases", "carpool-trial"
TEMPLATES = [(namespace, name) for namespace in (BASES, TRIAL) for name in ("carpool", "app")]
TEMPLATES += [(TRIAL, "postgres")]
PRICE = '{"product_id": 1, "version": 1, "price": 17.90}'


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False)


def output_of(*command):
    done = run(*command)
    assert done.returncode == 0, done.stderr
    return done.stdout


def render(deploy, name):
    return output_of("kustomize", "build", deploy / "kubernetes" / name)


def template_of(api, namespace, name):
    return api.get(namespace, "deployment", name)["spec"]["template"]


def copy_of_deploy(folder):
    without_secrets = shutil.ignore_patterns("secrets")
    return shutil.copytree(ROOT / "deploy", folder / "deploy", ignore=without_secrets)


@pytest.fixture(scope="module")
def deploy(tmp_path_factory):
    """A copy of deploy/, with secrets."""
    copy = copy_of_deploy(tmp_path_factory.mktemp("copy"))
    output_of(copy / "kubernetes/trial/make-secrets.sh")
    return copy


@pytest.fixture(scope="module")
def api(deploy, tmp_path_factory):
    """Holds the trial, and the two bases in a namespace of their own."""
    interfaces = [name for _, name in socket.if_nameindex()]
    assert not any(name.startswith(("e", "w")) for name in interfaces), (
        "run tests/deploy/kubernetes"
    )
    with contextlib.ExitStack() as cleanup:
        api = ApiServer(tmp_path_factory.mktemp("api"), cleanup)
        api.kubectl("create", "namespace", BASES)
        api.kubectl("label", "namespace", BASES, "pod-security.kubernetes.io/enforce=restricted")
        api.apply(BASES, render(deploy, "service"))
        api.apply(BASES, render(deploy, "sidecar"))
        api.apply(TRIAL, render(deploy, "trial"))
        for namespace in (BASES, TRIAL):
            api.kubectl("create", "serviceaccount", "default", "-n", namespace)
        yield api


@pytest.fixture
def pod(api, tmp_path):
    def admit(name):
        (tmp_path / name).mkdir()
        return Pod(api, api.admit(TRIAL, template_of(api, TRIAL, name)), tmp_path / name)

    return admit


@pytest.fixture
def postgres(pod):
    with pod("postgres").container("postgres") as container:
        yield container


@pytest.mark.parametrize(("namespace", "name"), TEMPLATES)
def test_restricted_pod_security_admits_each_pod(api, namespace, name):
    spec = api.admit(namespace, template_of(api, namespace, name))["spec"]
    for container in spec.get("initContainers", []) + spec["containers"]:
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["resources"]["limits"]["memory"]


@pytest.mark.parametrize(("namespace", "name"), TEMPLATES)
@pytest.mark.parametrize(
    "setting", ["runAsNonRoot", "seccompProfile", "allowPrivilegeEscalation", "capabilities"]
)
def test_a_pod_that_lacks_a_setting_is_refused(api, namespace, name, setting):
    template = template_of(api, namespace, name)
    spec = template["spec"]
    for holder in (spec, (spec.get("initContainers") or spec["containers"])[0]):
        holder["securityContext"].pop(setting, None)
    with pytest.raises(RefusedError, match=f'violates PodSecurity "restricted.*{setting}'):
        api.admit(namespace, template)


def test_a_misspelt_field_is_refused(api, deploy):
    manifests = render(deploy, "service").replace("readinessProbe", "readynessProbe")
    with pytest.raises(RefusedError, match="readynessProbe"):
        api.apply(BASES, manifests)


def test_no_secret_comes_with_the_manifests(api, tmp_path):
    assert api.get(BASES, "secrets")["items"] == []
    trial = run("kustomize", "build", copy_of_deploy(tmp_path) / "kubernetes/trial")
    assert trial.returncode != 0
    assert "secrets/" in trial.stderr


def test_the_overlay_in_the_manual_replaces_the_image_and_the_config(deploy, tmp_path):
    manual = (ROOT / "docs/deployment.md").read_text()
    [overlay] = re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)
    shutil.copytree(deploy, tmp_path / "carpool/deploy")
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/kustomization.yaml").write_text(overlay)
    (tmp_path / "shop/carpool.yaml").write_text("max_connections: 7\n")
    manifests = output_of("kustomize", "build", tmp_path / "shop")
    assert "image: registry.example.com/carpool:" in manifests
    assert "max_connections: 7" in manifests


@pytest.mark.parametrize("name", ["carpool", "postgres"])
def test_selectors_and_port_names_find_their_pod(api, name):
    template = template_of(api, TRIAL, name)
    service = api.get(TRIAL, "service", name)["spec"]
    policy = api.get(TRIAL, "networkpolicy", name)["spec"]
    assert service["selector"] == template["metadata"]["labels"]
    assert policy["podSelector"]["matchLabels"] == template["metadata"]["labels"]
    ports = {port["name"] for port in template["spec"]["containers"][0]["ports"]}
    assert {port["targetPort"] for port in service["ports"]} == ports
    assert {port["port"] for port in policy["ingress"][0]["ports"]} == ports


def test_the_budget_and_the_autoscaler_find_the_deployment(api):
    target = api.get(TRIAL, "hpa", "carpool")["spec"]["scaleTargetRef"]
    deployment = api.get(TRIAL, target["kind"], target["name"])["spec"]
    assert api.get(TRIAL, "pdb", "carpool")["spec"]["selector"] == deployment["selector"]


def call_service(deploy, *arguments, with_token=True):
    secrets = deploy / "kubernetes/trial/secrets"
    flags = ["--grpc", "localhost:5051", "--tls", "--ca-file", secrets / "ca.crt"]
    flags += ["--token-file", secrets / "tokens/app.token"] if with_token else []
    return run(binary("carpool"), *flags, *arguments)


def test_the_service_serves_its_token_over_tls_and_drains(deploy, pod, postgres):
    replica = pod("carpool")
    with replica.container("carpool") as carpool:
        assert carpool.passes("readinessProbe")
        assert "DENIED" in call_service(deploy, "put", "prices", PRICE, with_token=False).stderr
        assert call_service(deploy, "get", "prices", "1").stdout == "null\n"
        written = call_service(deploy, "put", "--producer", "trial", "prices", PRICE)
        assert written.returncode == 0, written.stderr
        assert "Read-only file system" in carpool.execute("touch", "/file").stderr
        assert carpool.execute("id", "-u").stdout == "10001\n"

        carpool.send_signal(signal.SIGTERM)
        signalled = time.monotonic()
        wait_until(lambda: not carpool.passes("readinessProbe"), "readiness to fall")
        assert carpool.passes("livenessProbe")
        assert '"price":17.90' in call_service(deploy, "get", "prices", "1").stdout
        assert carpool.process.wait(replica.spec["terminationGracePeriodSeconds"]) == 0
        probe = carpool.spec["readinessProbe"]
        assert time.monotonic() - signalled > probe["periodSeconds"] * probe["failureThreshold"]
    assert all(json.loads(line) for line in carpool.log.splitlines())


def test_an_outage_fails_only_the_readiness_probe(pod, postgres):
    with pod("carpool").container("carpool") as carpool:
        assert carpool.passes("readinessProbe")
        postgres.send_signal(signal.SIGINT)
        wait_until(lambda: not carpool.passes("readinessProbe"), "readiness to fall")
        assert carpool.passes("livenessProbe")
        carpool.send_signal(signal.SIGTERM)  # with the second signal, skips the drain delay


def test_the_application_reaches_its_sidecar_as_another_user(pod, postgres):
    both = pod("app")
    with both.container("carpool") as carpool, both.container("app") as app:
        cli = ["carpool", "--shm", "/run/carpool/carpool.sock"]
        assert app.execute("id", "-u").stdout != carpool.execute("id", "-u").stdout
        assert app.execute(*cli, "put", "prices", PRICE).returncode == 0
        assert '"price":17.90' in app.execute(*cli, "get", "prices", "1").stdout
        postgres.send_signal(signal.SIGINT)
        postgres.process.wait()
        assert carpool.passes("livenessProbe")
    assert carpool.process.returncode == 0


def test_compose_gives_carpoold_what_the_trial_does(api, deploy):
    compose = ["docker-compose", "--file", deploy / "compose.yaml", "config", "--format", "json"]
    services = json.loads(output_of(*compose))["services"]
    [container] = template_of(api, TRIAL, "carpool")["spec"]["containers"]
    carpool = services["carpool"]
    assert carpool["image"] == container["image"]
    assert carpool["command"] == container["args"][:2]
    assert {port["host_ip"] for port in carpool["ports"]} == {"127.0.0.1"}
    mounted = tuple(mount["mountPath"] for mount in container["volumeMounts"])
    assert all(volume["target"].startswith(mounted) for volume in carpool["volumes"])
    for volume in carpool["volumes"] + services["postgres"]["volumes"]:
        assert volume["type"] == "volume" or (deploy / volume["source"]).exists()
    assert "ports" not in services["postgres"]
