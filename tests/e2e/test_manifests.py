"""The configs in deploy/kubernetes stay valid. tests/deploy/kubernetes tests all the rest."""

import shutil
import subprocess

import pytest
from harness.server import run_to_exit
from harness.support import ROOT

MANIFESTS = ROOT / "deploy/kubernetes"
SCHEMA = (ROOT / "deploy/examples/prices.sql").read_text()


@pytest.fixture
def make_secrets(tmp_path):
    script = shutil.copy(MANIFESTS / "trial/make-secrets.sh", tmp_path)

    def make():
        subprocess.run([script], check=True, capture_output=True)
        return tmp_path / "secrets"

    return make


@pytest.mark.parametrize("variant", ["service", "sidecar"])
def test_the_config_passes_the_check(db, make_secrets, variant):
    config = (MANIFESTS / variant / "carpool.yaml").read_text()
    config = config.replace("/run/secrets/carpool", str(make_secrets()))
    code, output = run_to_exit(config, "", ["--check"], {"DATABASE_URL": db.conninfo})
    assert code == 0, output


def test_trial_secrets_are_private_random_and_never_overwritten(make_secrets):
    secrets = make_secrets()
    token = secrets / "tokens/app.token"
    first = token.read_text()
    assert secrets.stat().st_mode & 0o077 == 0
    make_secrets()
    assert token.read_text() == first
    shutil.rmtree(secrets)
    make_secrets()
    assert token.read_text() != first
