"""Long or heavy proofs. In tests/e2e, run `python3 -m stress.overload` or `stress.soak`."""
