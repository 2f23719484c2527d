"""Real processes for the end-to-end tests: PostgreSQL, carpoold, PgBouncer and a faulty network."""
