"""The parts of test_interplay.py."""
