"""The price example, as it is shipped."""

from harness.support import ROOT

PRICES_SCHEMA = (ROOT / "deploy/examples/prices.sql").read_text()
# It ends inside the pipeline `prices`, so more of its keys, and then other pipelines, may follow.
PRICES_CONFIG = (ROOT / "deploy/examples/prices.yaml").read_text().rstrip()
