"""Real binaries under seeded faults, and a checker of what their callers were told."""
