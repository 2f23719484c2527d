"""A command job that a test can hold up, and whose effects it can count."""

from doors.door import Door, Ticket

from harness.postgres import Database

EFFECTS = "CREATE TABLE effects (serial bigserial PRIMARY KEY, tag text CHECK (tag <> 'bad'));"


def work(name: str, jobs: str = "") -> str:
    """One entry of `pipelines`. Its job adds a row to `effects`, then waits at its gate."""
    return f"""
  {name}:
    params: {{tag: text, gate: bigint}}
    key: none
    command: >
      WITH added AS (INSERT INTO effects (tag) SELECT tag FROM batch RETURNING tag)
      SELECT n, added.tag FROM batch, added WHERE pg_advisory_xact_lock_shared(gate) IS NOT NULL
    jobs: {{{jobs}}}
"""


def submit(door: Door, pipeline: str, job: str, gate: int = 0) -> Ticket:
    ticket = door.submit_job(pipeline, job, {"tag": f"{pipeline}/{job}", "gate": gate})
    assert ticket.status == "OK", ticket
    return ticket


def effects(db: Database, pipeline: str) -> list[str]:
    """The jobs that have taken effect, in the order in which they started."""
    query = "SELECT split_part(tag, '/', 2) FROM effects WHERE tag LIKE %s ORDER BY serial"
    return [job for (job,) in db.sql(query, f"{pipeline}/%")]


def ending(door: Door, pipeline: str, job: str) -> Ticket:
    ticket = door.watch_job(pipeline, job, 30)
    assert ticket.state not in ("", "queued", "running"), ticket
    return ticket
