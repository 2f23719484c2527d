"""Looks into the ledger's archive, and fills it faster than writes could."""

from harness.postgres import Database


def interleaved_rows(db: Database) -> int:
    """How many rows have a number below one of an earlier row's."""
    query = """
        SELECT count(*) FILTER (WHERE lower(numbers) <= earlier) FROM (
            SELECT numbers, lag(highest) OVER (PARTITION BY owner, name ORDER BY highest) AS earlier
            FROM carpool.archive) AS rows"""
    return int(db.value(query))


def archive_evens(db: Database, producer: str, numbers: range) -> None:
    """Records every second number for a producer that exists, and has none archived among them."""
    fill = """
        INSERT INTO carpool.archive
        SELECT '', %s, max(n), range_agg(int8range(n, n + 1)), count(*)
        FROM generate_series(%s::bigint, %s, 2) AS n GROUP BY n / 128"""
    db.sql(fill, producer, numbers[0], numbers[-1])
    count = """
        UPDATE carpool.producers
        SET archived = greatest(archived, %s), archived_ranges = archived_ranges + %s
        WHERE name = %s"""
    db.sql(count, numbers[-1], len(numbers), producer)
